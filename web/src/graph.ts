// What a graph is written with. `builder.ts` carries each call to the crate.

import type { Data, DType, TensorLike } from "./tensor.js";

/** An input of a graph. A size that is not a number may differ from run to run. */
export interface InputInfo {
  /** By default, f32. */
  dtype?: DType;
  shape: readonly (number | string | null)[];
}

/** Gives a graph's outputs by name. It is called again for each new set of input shapes. */
export type Build<In extends string, Out extends string> = (g: Graph, inputs: Record<In, Value>) => Record<Out, Value>;

/** The graph that is being built. */
export interface Graph {
  /** A weight. One object is uploaded once, so make it outside the function that builds the graph. */
  constant(tensor: TensorLike): Value;
  /** A weight that is mostly zeros. As with a constant, make it outside the function that builds the graph. */
  sparse(matrix: SparseLike): SparseMatrix;
  /** The stream of a seed, which is a whole number or one i64 of the graph. Each run moves it on. */
  random(seed: number | bigint | Value): Random;
  /** It is periodic, as for a spectrum, unless that is false. */
  taper(kind: "hann" | "hamming" | "blackman", length: number, options?: { periodic?: boolean }): Value;
  /** The matrix `[frame / 2 + 1, bands]`, which takes the spectrum of a frame of samples to its mel bands. */
  melFilters(frame: number, options: MelOptions): Value;
  /** The i32 numbers from 0 up to `length`. */
  arange(length: number): Value;
  /** Joins values end to end along an axis. */
  concat(axis: number, values: readonly Value[]): Value;
  /** A tensor that stays on the GPU between runs, as this run finds it. It starts as zeros. */
  state(name: string, dtype: DType, shape: readonly number[]): Value;
  /** Makes `value` what the next run finds in a state. */
  assign(name: string, value: Value): void;
}

/** Triplets, compressed rows or a dense matrix. Entries may come in any order, and those at one place are added up. */
export type SparseLike =
  | { shape: readonly number[]; rows: Data; columns: Data; values: Data }
  | { shape: readonly number[]; starts: Data; columns: Data; values: Data }
  | { shape: readonly number[]; data: Data };

export interface SparseMatrix {
  /** Times a vector, or times each matrix of `[.., columns, n]`. */
  matmul(x: Value): Value;
}

/** Each call draws new numbers. A seed gives the same bits and uniform values as it does in the crate. */
export interface Random {
  /** As u32. */
  bits(shape: readonly number[]): Value;
  /** From 0 up to 1. */
  uniform(shape: readonly number[]): Value;
  normal(shape: readonly number[]): Value;
  /** A bool for each chance. */
  bernoulli(chances: Value): Value;
  /** An index into the last axis for each row, as often as the softmax says. */
  categorical(logits: Value): Value;
}

/** The defaults are librosa's, which Whisper uses. */
export interface MelOptions {
  bands: number;
  sampleRate: number;
  /** In Hz. By default, 0 and half of the sample rate. */
  low?: number;
  high?: number;
  /** HTK's scale, in place of Slaney's. */
  htk?: boolean;
  /** Whether each triangle has an area of 1, as it does by default, or else a height of 1. */
  normalized?: boolean;
}

/** A number takes the dtype of the value beside it. */
export type Operand = Value | number | bigint | boolean;
/** A negative axis counts from the last. */
export type Axes = number | readonly number[];
/** One size for all axes of a window, or one for each. */
export type Sizes = number | readonly number[];
export type Border = "zeros" | "edge" | "reflect" | "wrap";
export type Interpolation = "nearest" | "linear" | "cubic";

/** How a convolution or a pool moves over its input. */
export interface WindowOptions {
  stride?: Sizes;
  dilation?: Sizes;
  /** How far a window may hang over each end. */
  padding?: Sizes;
  /** How far it may hang over the far end, where that differs. */
  paddingAfter?: Sizes;
}

export interface AttentionOptions {
  /** In place of `1 / sqrt(depth)`. */
  scale?: number;
  /** Bools that say which keys a query sees, or floats to add to its scores. */
  mask?: Value;
  /** Hides from each query the keys after its own. The last query's own key is the last one. */
  causal?: boolean;
  /** Makes it causal, with one integer that says which key is the first query's own. */
  position?: Value;
  /** Makes it causal, and lets a query see only this many keys. */
  window?: number;
}

// biome-ignore format: a table
type Unary =
  | "abs" | "neg" | "not" | "ceil" | "floor" | "round" | "sqrt" | "rsqrt" | "exp" | "expm1" | "log" | "log1p"
  | "sin" | "cos" | "atan" | "erf" | "tanh" | "sigmoid" | "relu" | "gelu" | "geluTanh" | "silu" | "mish"
  | "softplus" | "hardSwish";
// biome-ignore format: a table
type Binary =
  | "add" | "sub" | "mul" | "div" | "rem" | "pow" | "minimum" | "maximum" | "and" | "or" | "xor" | "shl" | "shr"
  | "equal" | "notEqual" | "less" | "lessEqual" | "greater" | "greaterEqual";
type Reduction = "sum" | "product" | "mean" | "max" | "min" | "argmax" | "argmin";

/**
 * A tensor that a run will compute. The methods are those of the crate's `Value`, in camel case.
 *
 * Operands broadcast as numpy's do. A reduction removes its axes, and by default takes them all.
 */
export interface Value
  extends Record<Unary, () => Value>,
    Record<Binary, (other: Operand) => Value>,
    Record<Reduction, (axes?: Axes) => Value> {
  readonly dtype: DType;
  readonly shape: readonly number[];

  cast(dtype: DType): Value;
  clamp(low: Operand, high: Operand): Value;
  /** Chooses by these bools. */
  select(ifTrue: Operand, ifFalse: Operand): Value;
  leakyRelu(slope: number): Value;
  elu(alpha: number): Value;

  matmul(other: Value): Value;
  /** These queries, the keys and the values are `[.., heads, places, depth]`. */
  attention(keys: Value, values: Value, options?: AttentionOptions): Value;
  /** Convolves `[batch, channels, positions..]` with `[filters, channels / groups, taps..]`. */
  conv(weight: Value, window?: WindowOptions): Value;
  /** The weight is `[channels, filters / groups, taps..]`. */
  convTranspose(weight: Value, groups: number, window?: WindowOptions): Value;
  /** The stride is 1 unless it is given, here and in the other pools. */
  maxPool(size: Sizes, window?: WindowOptions): Value;
  averagePool(size: Sizes, window?: WindowOptions): Value;
  sumPool(size: Sizes, window?: WindowOptions): Value;

  softmax(axis: number): Value;
  logSoftmax(axis: number): Value;
  /** Along the last axis. A scale and a bias that are written after it cost no dispatch. */
  layerNorm(epsilon: number): Value;
  rmsNorm(epsilon: number): Value;
  instanceNorm(epsilon: number): Value;
  groupNorm(groups: number, epsilon: number): Value;
  batchNorm(scale: Value, bias: Value, mean: Value, variance: Value, epsilon: number): Value;
  cumsum(axis: number): Value;
  argsort(axis: number): Value;
  topK(axis: number, k: number): [values: Value, indices: Value];
  /** These are the inputs' products, `[steps, batch, 4 * hidden]`, with PyTorch's order of gates. */
  lstm(weight: Value, hidden: Value, memory: Value): [steps: Value, hidden: Value, memory: Value];
  /** These are the inputs' products, `[steps, batch, 3 * hidden]`, with PyTorch's order of gates. */
  gru(weight: Value, bias: Value, hidden: Value): [steps: Value, hidden: Value];

  /** Complex numbers lie on a last axis of 2, which `axes` do not count. */
  fft(axes: Axes): Value;
  ifft(axes: Axes): Value;
  /** Of real numbers. It gives the first `n / 2 + 1` bins on the innermost of `axes`. */
  rfft(axes: Axes): Value;
  irfft(axes: Axes, length: number): Value;
  /** From real `[.., samples]` to `[.., frames, bins, 2]`. A frame is as long as `window`. */
  stft(window: Value, hop: number): Value;

  /** The same value, through which no gradient flows. Only `tilewright/train` has it. */
  stopGradient(): Value;
  /**
   * The loss of each row of logits, by its integer label. A negative label gives 0. Only `tilewright/train` has it.
   */
  crossEntropy(labels: Value): Value;

  /** One size may be -1, for whatever is left. */
  reshape(shape: readonly number[]): Value;
  broadcastTo(shape: readonly number[]): Value;
  permute(order: readonly number[]): Value;
  transpose(a: number, b: number): Value;
  unsqueeze(axis: number): Value;
  squeeze(axis: number): Value;
  /** As an array's `slice`, on one axis. */
  slice(axis: number, start: number, end?: number): Value;
  /** A negative step goes backwards from the last element. */
  stepBy(axis: number, step: number): Value;
  pad(axis: number, before: number, after: number, border?: Border): Value;
  resize(axis: number, size: number, interpolation: Interpolation): Value;
  gridSample(grid: Value, interpolation: Interpolation, border: Border, alignCorners: boolean): Value;

  /** As numpy's `take`. An index that is out of range fails the run. */
  gather(axis: number, indices: Value): Value;
  /** As numpy's `take_along_axis`. */
  gatherAlong(axis: number, indices: Value): Value;
  scatter(axis: number, indices: Value, updates: Value): Value;
  scatterAdd(axis: number, indices: Value, updates: Value): Value;
  /** With `block` written over it from `position`, which is one integer, on. */
  update(axis: number, position: Value, block: Value): Value;
}
