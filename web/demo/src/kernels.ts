// The benchmark's cases, each with a plain way to work out any one element of its result.

import type { DType, Graph, Value } from "tilewright";

export interface Kernel {
  name: string;
  unit: "GFLOP/s" | "GB/s";
  /** The operations, or the bytes read and written, of one run. */
  amount: number;
  dtype: DType;
  shape: number[];
  build(g: Graph, x: Value): Value;
  expected(index: number): number;
}

/** Stands in for random data, of which any element can be had at once. Each value is exact in f16. */
export function sample(index: number): number {
  const mixed = Math.imul(index ^ 0x5bd1e995, 0x9e3779b1);
  return (Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b) >> 23) / 256;
}

export function samples(shape: number[], dtype: DType) {
  const data = new Float32Array(shape.reduce((product, size) => product * size)).map((_, index) => sample(index));
  return { dtype, shape, data };
}

function sum(count: number, term: (index: number) => number): number {
  let total = 0;
  for (let index = 0; index < count; index++) total += term(index);
  return total;
}

function split(index: number, size: number): [number, number] {
  return [Math.floor(index / size), index % size];
}

function matmul(dtype: DType, n: number): Kernel {
  return {
    ...{ name: `matmul ${dtype} ${n}³`, unit: "GFLOP/s", amount: 2 * n ** 3, dtype, shape: [n, n] },
    build: (g, x) => x.matmul(g.constant(samples([n, n], dtype))),
    expected: (index) => sum(n, (k) => sample(index - (index % n) + k) * sample(k * n + (index % n))),
  };
}

/** Of an image with its channels last, and with as many filters as channels. */
function conv(side: number, channels: number): Kernel {
  const [amount, shape] = [18 * (side * channels) ** 2, [1, side, side, channels]];
  return {
    ...{ name: `conv 3×3 ${side}²×${channels}`, unit: "GFLOP/s", amount, dtype: "f32", shape },
    build: (g, x) => {
      const weight = g.constant(samples([channels, channels, 3, 3], "f32"));
      return x.permute([0, 3, 1, 2]).conv(weight, { padding: 1 }).permute([0, 2, 3, 1]);
    },
    expected: (index) => {
      const [pixel, filter] = split(index, channels);
      return sum(9 * channels, (term) => {
        const [[channel, tap], [row, column]] = [split(term, 9), split(pixel, side)];
        const [y, x] = [row + Math.floor(tap / 3) - 1, column + (tap % 3) - 1];
        const isInside = Math.min(x, y) >= 0 && Math.max(x, y) < side;
        return isInside ? sample((y * side + x) * channels + channel) * sample(9 * channels * filter + term) : 0;
      });
    },
  };
}

/** One tensor is the queries, the keys and the values. */
function attention(heads: number, length: number, depth: number): Kernel {
  const [amount, shape] = [4 * heads * length ** 2 * depth, [1, heads, length, depth]];
  return {
    ...{ name: `attention ${heads}×${length}×${depth}`, unit: "GFLOP/s", amount, dtype: "f32", shape },
    build: (_, x) => x.attention(x, x),
    expected: (index) => {
      const [query, column] = split(index, depth);
      const at = (key: number, part: number) => sample((query - (query % length) + key) * depth + part);
      const score = (key: number) => sum(depth, (part) => at(query % length, part) * at(key, part)) / Math.sqrt(depth);
      const weights = Array.from({ length }, (_, key) => Math.exp(score(key)));
      return (
        weights.reduce((total, weight, key) => total + weight * at(key, column), 0) / weights.reduce((a, b) => a + b)
      );
    },
  };
}

/** The mean of a function over the row that an element is in. */
type Mean = (of: (x: number) => number) => number;

function byRow(name: string, n: number, build: (x: Value) => Value, plain: (x: number, mean: Mean) => number): Kernel {
  return {
    ...{ name: `${name} ${n}²`, unit: "GB/s", amount: 8 * n * n, dtype: "f32", shape: [n, n] },
    build: (_, x) => build(x),
    expected: (index) => plain(sample(index), (of) => sum(n, (at) => of(sample(index - (index % n) + at))) / n),
  };
}

/** A software adapter gets small ones. */
export function kernels(isSoftware: boolean): Kernel[] {
  const n = isSoftware ? 256 : 2048;
  const layerNorm = (x: number, mean: Mean) => {
    const centre = mean((own) => own);
    return (x - centre) / Math.sqrt(mean((own) => (own - centre) ** 2) + 1e-5);
  };
  return [
    matmul("f32", n),
    matmul("f16", n),
    isSoftware ? conv(16, 64) : conv(224, 128),
    attention(isSoftware ? 1 : 8, n, 64),
    byRow(
      "silu",
      2 * n,
      (x) => x.silu(),
      (x) => x / (1 + Math.exp(-x)),
    ),
    byRow(
      "softmax",
      2 * n,
      (x) => x.softmax(-1),
      (x, mean) => Math.exp(x) / (2 * n * mean(Math.exp)),
    ),
    byRow("layer norm", 2 * n, (x) => x.layerNorm(1e-5), layerNorm),
  ];
}
