// Times the package on Dawn under Node, which can reach a real GPU with no display. It prints one JSON line a figure.
//
// usage: node dawn.ts [MODEL.onnx f32|f16]
// Beside a model lie its input, as .npy, and its answer, as .safetensors. With no model, it times a large matmul.

import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { Gpu } from "tilewright";
import { create, globals } from "webgpu";

type Precision = "f32" | "f16";

/** As `tilewright bench` allows. */
const TOLERANCE = { f32: 1e-4, f16: 2e-2 };
const SIDE = 4096;

function report(work: string, value: number, unit: string): void {
  console.log(JSON.stringify({ peer: "tilewright on dawn", work, value: Number(value.toPrecision(4)), unit }));
}

async function milliseconds(work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  const timed = async () => {
    const start = performance.now();
    await work();
    return performance.now() - start;
  };
  for (let spent = 0; spent < 1500; ) spent += await timed();
  while (times.length < 15) times.push(await timed());
  return times.sort((a, b) => a - b)[7] as number;
}

function check(got: ArrayLike<unknown>, wanted: Float32Array, precision: Precision): void {
  const error = wanted.reduce((sum, x, at) => sum + (x - Number(got[at])) ** 2, 0);
  const share = Math.sqrt(error / wanted.reduce((sum, x) => sum + x * x, 0));
  if (!(share <= TOLERANCE[precision])) throw new Error(`the result is off by ${share} of its size`);
}

/** The bytes of a file after its header, whose length is at `at`. */
function afterHeader(path: string, at: number, start: number): [string, ArrayBuffer] {
  const bytes = readFileSync(path);
  const end = start + bytes.readUInt16LE(at);
  return [bytes.toString("latin1", start, end), new Uint8Array(bytes.subarray(end)).buffer];
}

async function timeModel(gpu: Gpu, path: string, precision: Precision): Promise<void> {
  const [header, input] = afterHeader(path.replace(/onnx$/, "npy"), 8, 10);
  const shape = JSON.parse(`[${/\((.*)\)/.exec(header)?.[1]}]`) as number[];
  const x = { shape, data: header.includes("<i8") ? new BigInt64Array(input) : new Float32Array(input) };
  const [work, start] = [`${basename(path, ".onnx").replace("-", " ")} ${precision}`, performance.now()];
  const model = await gpu.load(path, { precision });
  const [answer] = Object.values(await model.run({ x }));
  report(`${work} first answer`, performance.now() - start, "ms");
  check(answer?.data ?? [], new Float32Array(afterHeader(path.replace(/onnx$/, "safetensors"), 0, 8)[1]), precision);
  report(work, await milliseconds(() => model.run({ x })), "ms");
}

async function timeMatmul(gpu: Gpu, dtype: Precision): Promise<void> {
  const random = () => Float32Array.from({ length: SIDE * SIDE }, () => Math.random() - 0.5);
  const [a, b, shape] = [random(), random(), [SIDE, SIDE]];
  const model = await gpu.compile({ x: { shape, dtype } }, (g, { x }) => ({
    y: x.matmul(g.constant({ data: b, shape, dtype })),
  }));
  const x = await gpu.upload({ data: a, shape, dtype });
  const sum = (column: number) =>
    a.subarray(0, SIDE).reduce((all, own, k) => all + own * Number(b[k * SIDE + column]), 0);
  check(
    (await model.run({ x })).y?.data ?? [],
    Float32Array.from({ length: SIDE }, (_, column) => sum(column)),
    dtype,
  );
  const runs = 20;
  const time = await milliseconds(async () => {
    for (let run = 0; run < runs; run++) (await model.runOnDevice({ x })).y?.dispose();
    await gpu.wait();
  });
  report(`matmul ${dtype} ${SIDE}x${SIDE}x${SIDE}`, (2 * SIDE ** 3 * runs) / time / 1e9, "TFLOP/s");
}

// Under Vulkan, Dawn hides NVIDIA's f16, which Chromium has under D3D12.
Object.assign(globalThis, globals);
const navigator = { gpu: create(["enable-dawn-features=vulkan_enable_f16_on_nvidia"]) };
Object.defineProperty(globalThis, "navigator", { value: navigator });
const [gpu, [path, precision]] = [await Gpu.open(), process.argv.slice(2)];
if (path) await timeModel(gpu, path, precision as Precision);
else for (const dtype of ["f32", "f16"] as const) await timeMatmul(gpu, dtype);
process.exit();
