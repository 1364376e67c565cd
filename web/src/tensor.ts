// Tensors on the host, and their way to and from bytes.

import { TilewrightError } from "./errors.js";

/** The array that holds each dtype. f16 and bf16 are held as f32, and bools as 0 and 1. */
export interface Arrays {
  f64: Float64Array;
  f32: Float32Array;
  f16: Float32Array;
  bf16: Float32Array;
  i8: Int8Array;
  u8: Uint8Array;
  i32: Int32Array;
  u32: Uint32Array;
  i64: BigInt64Array;
  bool: Uint8Array;
}

export type DType = keyof Arrays;

/** A tensor on the host, in row-major order. It is a plain object, so a worker can post it. */
export type Tensor<D extends DType = DType> = { [Own in D]: { dtype: Own; shape: number[]; data: Arrays[Own] } }[D];

/** A typed array, or a flat list of numbers, bigints or booleans. */
export type Data = ArrayLike<number> | ArrayLike<bigint> | ArrayLike<boolean>;

/**
 * Elements, with or without their shape. They are converted to the dtype that a model takes, unless that would
 * change an integer. The shape can be left out where the model fixes every size but one.
 */
export type TensorLike = Data | { data: Data; shape?: readonly number[]; dtype?: DType };

/** An input or output of a model. A size is a number, or a name or null where each run may have its own. */
export interface TensorInfo {
  readonly name: string;
  readonly dtype: DType | null;
  readonly shape: readonly (number | string | null)[] | null;
}

/** @internal What crosses to wasm. */
export interface Encoded {
  dtype: DType;
  shape: number[];
  bytes: Uint8Array<ArrayBuffer>;
}

const ARRAYS = {
  f64: Float64Array,
  f32: Float32Array,
  f16: Float32Array,
  bf16: Float32Array,
  i8: Int8Array,
  u8: Uint8Array,
  i32: Int32Array,
  u32: Uint32Array,
  i64: BigInt64Array,
  bool: Uint8Array,
};
const DTYPES = Object.keys(ARRAYS) as DType[];

/** @internal */
export function decode({ dtype, shape, bytes }: Encoded): Tensor {
  return { dtype, shape, data: new ARRAYS[dtype](bytes.buffer) } as Tensor;
}

/** @internal `what` names it in messages. */
export function encode(what: string, given: TensorLike, wanted?: TensorInfo): Encoded {
  const refuse = (reason: string): never => {
    throw new TilewrightError("Input", `${what}: ${reason}`);
  };
  const tensor = isData(given) ? { data: given } : given;
  if (!isData(tensor?.data)) refuse("it must be a typed array, a flat list, or { data, shape }");
  // onnxruntime-web's word for the shape, which would otherwise be dropped in silence.
  if ("dims" in tensor && !tensor.shape) refuse("give its dims as shape");

  const dtype = wanted?.dtype ?? tensor.dtype ?? dtypeOf(tensor.data);
  if (!DTYPES.includes(dtype)) refuse(`${dtype} is not one of the dtypes ${DTYPES.join(", ")}`);
  const { length } = tensor.data;
  const shape = tensor.shape ?? shapeFor(length, wanted?.shape ?? [null], refuse);
  const elements = elementsOf(what, shape);
  if (elements !== length)
    refuse(`the shape [${shape.join(", ")}] has ${elements} elements, but the data has ${length}`);
  const { buffer, byteOffset, byteLength } = converted(tensor.data, dtype, refuse);
  return { dtype, shape: [...shape], bytes: new Uint8Array(buffer as ArrayBuffer, byteOffset, byteLength) };
}

/** @internal */
export function zeros(what: string, shape: readonly number[], dtype: DType): Encoded {
  return encode(what, { data: new ARRAYS[dtype](elementsOf(what, shape)), shape, dtype });
}

/** @internal */
export function elementsOf(what: string, shape: readonly number[]): number {
  const isShape = Array.isArray(shape) && shape.every((size) => typeof size === "number" && size === size >>> 0);
  const elements = isShape ? shape.reduce((product, size) => product * size, 1) : Number.NaN;
  if (elements < 2 ** 31) return elements;
  throw new TilewrightError("Input", `${what}: [${shape}] is ${isShape ? "too large" : "not a shape"}`);
}

function isData(given: unknown): given is Data {
  return Array.isArray(given) || (ArrayBuffer.isView(given) && "length" in given);
}

function dtypeOf(data: Data): DType {
  if (typeof data[0] === "boolean") return "bool";
  if (typeof data[0] === "bigint") return "i64";
  if (data instanceof Uint8ClampedArray) return "u8";
  // JavaScript's own numbers are doubles, so that says nothing of what is wanted, and f64 is slow.
  if (data instanceof Float64Array) return "f32";
  return DTYPES.find((dtype) => data instanceof ARRAYS[dtype]) ?? "f32";
}

function shapeFor(length: number, sizes: NonNullable<TensorInfo["shape"]>, refuse: (why: string) => never): number[] {
  const fixed = sizes.filter((size) => typeof size === "number");
  const shown = `[${sizes.map((size) => size ?? "?").join(", ")}]`;
  if (fixed.length < sizes.length - 1) refuse(`it is ${shown}, so give it as { data, shape }`);
  const rest = length && length / fixed.reduce((product, size) => product * size, 1);
  if (!Number.isInteger(rest)) refuse(`it is ${shown}, which ${length} elements do not fill`);
  return sizes.map((size) => (typeof size === "number" ? size : rest));
}

function converted(data: Data, dtype: DType, refuse: (why: string) => never): ArrayBufferView {
  if (data instanceof ARRAYS[dtype] && dtype !== "bool") return data;
  if (data instanceof Uint16Array && dtype.endsWith("f16")) refuse(`give ${dtype} as floats, not as their bits`);
  const array = new ARRAYS[dtype](data.length);
  for (let at = 0; at < data.length; at++) {
    const element = data[at];
    const isNumeric = typeof element === "number" || typeof element === "bigint" || typeof element === "boolean";
    const number = isNumeric ? Number(element) : refuse(`element ${at} is not a number`);
    let fits = true;
    if (array instanceof BigInt64Array) {
      const whole = typeof element === "bigint" || Number.isSafeInteger(number) ? BigInt(element as bigint) : undefined;
      array[at] = whole ?? 0n;
      fits = array[at] === whole;
    } else {
      array[at] = dtype === "bool" ? Number(number !== 0) : number;
      fits = array instanceof Float32Array || array instanceof Float64Array || array[at] === number;
    }
    if (!fits) refuse(`element ${at} is ${element}, which is not exact as ${dtype}`);
  }
  return array;
}
