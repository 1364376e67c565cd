// Each method of a value reaches the operation of its name, with its arguments in order.

import { expect } from "@playwright/test";
import { test } from "./setup.js";

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const softplus = (x) => Math.log1p(Math.exp(x));
const X = [-0.75, 0.25, 2.75];
const each = (own) => X.map(own);
const SAME_AS_MATH = [
  "abs",
  "atan",
  "ceil",
  "cos",
  "exp",
  "expm1",
  "floor",
  "log",
  "log1p",
  "round",
  "sin",
  "sqrt",
  "tanh",
];

// `x` is X, `i` is [6, 3, 1], `m` is [[1, 2, 4], [8, 5, 3]], and `row` is [1, 2, 4, 8] as one channel.
// biome-ignore format: a table
const CASES: Record<string, number[]> = {
  ...Object.fromEntries(SAME_AS_MATH.map((name) => [`x.add(1).${name}()`, each((x) => Math[name](x + 1))])),
  "x.abs()": [0.75, 0.25, 2.75],
  "x.neg()": [0.75, -0.25, -2.75],
  "x.relu()": [0, 0.25, 2.75],
  "x.erf()": [-0.711156, 0.276326, 0.999899],
  "x.gelu()": [-0.169971, 0.149677, 2.741806],
  "x.geluTanh()": each((x) => 0.5 * x * (1 + Math.tanh(0.7978846 * (x + 0.044715 * x ** 3)))),
  "x.hardSwish()": each((x) => (x * (x + 3)) / 6),
  "x.sigmoid()": each(sigmoid),
  "x.silu()": each((x) => x * sigmoid(x)),
  "x.softplus()": each(softplus),
  "x.mish()": each((x) => x * Math.tanh(softplus(x))),
  "x.add(1).rsqrt()": each((x) => (x + 1) ** -0.5),
  "x.leakyRelu(0.5)": [-0.375, 0.25, 2.75],
  "x.elu(2)": [2 * Math.expm1(-0.75), 0.25, 2.75],
  "x.clamp(0, 1)": [0, 0.25, 1],
  "x.sub(1).mul(2).div(4).pow(2)": each((x) => ((x - 1) / 2) ** 2),
  "x.minimum(1).maximum(0)": [0, 0.25, 1],
  "x.cast('i32')": [0, 0, 2],
  "x.less(0).not().select(x, 9)": [9, 0.25, 2.75],
  "i.rem(4)": [2, 3, 1],
  "i.and(5)": [4, 1, 1],
  "i.or(5)": [7, 7, 5],
  "i.xor(5)": [3, 6, 4],
  "i.shl(2).shr(1)": [12, 6, 2],
  "i.equal(3)": [0, 1, 0],
  "i.notEqual(3)": [1, 0, 1],
  "i.lessEqual(3)": [0, 1, 1],
  "i.greater(3)": [1, 0, 0],
  "i.greaterEqual(3)": [1, 1, 0],
  "m.sum()": [23],
  "m.product(0)": [8, 10, 12],
  "m.mean([0])": [4.5, 3.5, 3.5],
  "m.max(-1)": [4, 8],
  "m.min(-1)": [1, 3],
  "m.argmax(1)": [2, 0],
  "m.argmin(1)": [0, 2],
  "m.cumsum(1)": [1, 3, 7, 8, 13, 16],
  "m.argsort(1)": [0, 1, 2, 2, 1, 0],
  "m.topK(1, 2)[0]": [4, 2, 8, 5],
  "m.softmax(0).slice(0, 0, 1)": [-7, -3, 1].map(sigmoid),
  "m.logSoftmax(0).slice(0, 1)": [7, 3, -1].map((x) => Math.log(sigmoid(x))),
  "c([1, 3]).layerNorm(3)": [-0.5, 0.5],
  "c([1, 7]).rmsNorm(75)": [0.1, 0.7],
  "c([1, 3, 0, 2], 1, 2, 2).instanceNorm(3)": [-0.5, 0.5, -0.5, 0.5],
  "c([0, 0, 2, 2], 1, 2, 2).groupNorm(1, 3)": [-0.5, -0.5, 0.5, 0.5],
  "row.batchNorm(c([6]), c([10]), c([2]), c([5]), 4)": [8, 10, 14, 22],
  "m.matmul(c([1, 0, 2], 3, 1))": [9, 14],
  "row.conv(c([1, 10], 1, 1, 2), { stride: 2, padding: 1, paddingAfter: 0 })": [10, 42],
  "row.convTranspose(c([1, 10], 1, 1, 2), 1, { dilation: 2 })": [1, 2, 14, 28, 40, 80],
  "row.maxPool(2)": [2, 4, 8],
  "row.averagePool(2, { stride: 2 })": [1.5, 6],
  "row.sumPool([3])": [7, 14],
  "row.pad(2, 2, 1, 'reflect')": [4, 2, 1, 2, 4, 8, 4],
  "row.resize(2, 2, 'linear')": [1.5, 6],
  "m.reshape([1, 1, 2, 3]).gridSample(c([-0.5, 1], 1, 1, 1, 2), 'linear', 'edge', true)": [6.5],
  "m.gather(1, c([2n]))": [4, 3],
  "m.gatherAlong(1, c([2n, 0n], 2, 1))": [4, 8],
  "x.scatter(0, c([1n]), c([5]))": [-0.75, 5, 2.75],
  "x.scatterAdd(0, c([1n]), c([5]))": [-0.75, 5.25, 2.75],
  "x.update(0, c([1n]), c([5, 6]))": [-0.75, 5, 6],
  "m.permute([1, 0])": [1, 8, 2, 5, 4, 3],
  "m.transpose(0, 1).stepBy(0, -2)": [4, 3, 1, 8],
  "i.unsqueeze(1).broadcastTo([3, 2]).unsqueeze(0).squeeze(0)": [6, 6, 3, 3, 1, 1],
  "c([1, 0, 2, 1], 2, 2).fft(0)": [3, 1, -1, -1],
  "c([3, 1, -1, -1], 2, 2).ifft(-1)": [1, 0, 2, 1],
  "row.rfft(2)": [15, 0, -3, 6, -5, 0],
  "row.rfft([1, 2]).irfft([1, 2], 4)": [1, 2, 4, 8],
  "row.stft(c([1, 10]), 2)": [21, 0, -19, 0, 84, 0, -76, 0],
  "g.taper('hann', 4)": [0, 0.5, 1, 0.5],
  "g.taper('hamming', 3, { periodic: false })": [0.08, 1, 0.08],
  "g.melFilters(4, { bands: 1, sampleRate: 800, low: 100, normalized: false })": [0, 2 / 3, 0],
  "g.random(0).bits([2])": [0x6627e8d5, 0xe169c58d],
  "g.random(c([0n])).uniform([1])": [0x6627e8 / 2 ** 24],
  "g.random(0n).normal([1])": [Math.sqrt(-2 * Math.log(0x6627e8d5 / 2 ** 32)) * Math.cos((Math.PI * 0xe169c58d) / 2 ** 31)],
  "g.random(0).bernoulli(c([0.5, 0.5]))": [1, 0],
  "g.random(0).categorical(c([-99, 0, -99]))": [1],
  "g.sparse({ shape: [3, 2], rows: [2, 0, 2], columns: [1, 0, 1], values: [1, 2, 3] }).matmul(c([1, 10]))": [2, 0, 40],
  "g.sparse({ shape: [2, 2], starts: [0, 0, 1], columns: [0], values: [2] }).matmul(m)": [0, 0, 0, 2, 4, 8],
  "g.sparse({ shape: [1, 3], data: [0, 4, 0] }).matmul(x)": [1],
  "g.concat(0, [g.arange(2), g.arange(1)])": [0, 1, 0],
  "c([1, 1], 1, 2, 1).attention(c([0, 1], 1, 2, 1), c([0, 4], 1, 2, 1), { causal: true, scale: 2 })": [0, 4 * sigmoid(2)],
  "c([1], 1, 1, 1).attention(c([0, 1], 1, 2, 1), c([3, 4], 1, 2, 1), { mask: c([true, false]) })": [3],
  "c([1], 1, 1, 1).attention(m.reshape([1, 6, 1]), m.reshape([1, 6, 1]), { position: c([2n]), window: 1 })": [4],
  "c([0, 0, 0, 0], 1, 1, 4).lstm(c([0, 0, 0, 0], 4, 1), c([1], 1, 1), c([6], 1, 1))[2]": [3],
  "c([0, 0, 0], 1, 1, 3).gru(c([0, 0, 0], 3, 1), c([0, 0, 0]), c([6], 1, 1))[1]": [3],
};

test("each method of a value is its operation", async ({ page }) => {
  const results = await page.evaluate(
    async ([X, cases]) => {
      const model = await (await Gpu.open()).compile({}, (g) => {
        const c = (data, ...shape) => g.constant({ data, shape: shape.length > 0 ? shape : undefined });
        const given = { g, c, x: c(X), i: c(Int32Array.of(6, 3, 1)), m: c([1, 2, 4, 8, 5, 3], 2, 3) };
        Object.assign(given, { row: c([1, 2, 4, 8], 1, 1, 4) });
        const built = (text) => new Function(...Object.keys(given), `return ${text}`)(...Object.values(given));
        return Object.fromEntries(cases.map((text) => [text, built(text)]));
      });
      return Object.entries(await model.run({})).map(([text, { data }]) => [text, Array.from(data, Number)]);
    },
    [X, Object.keys(CASES)],
  );
  const close = Object.entries(CASES).map(([text, all]) => [text, all.map((own) => expect.closeTo(own, 4))]);
  expect(Object.fromEntries(results)).toEqual(Object.fromEntries(close));
});
