// How long a small model takes to answer in Firefox, where a wait would otherwise take 100 ms.

import { expect } from "@playwright/test";
import { test } from "../tests/setup.js";

const FLOOR_MS = 15;

test("a small model answers quickly", async ({ page }) => {
  const { error, run, wait } = await page.evaluate(async () => {
    const { Gpu, errorOf, fetched } = globalThis as Helpers;
    const [gpu, { x }] = [await Gpu.open(), await fetched("/models/dense.json")];
    const model = await gpu.load("/models/dense.onnx");
    const median = async (work: () => Promise<unknown>) => {
      const times = [];
      for (let round = 0; round < 51; round++) {
        const start = performance.now();
        await work();
        times.push(performance.now() - start);
      }
      return times.sort((a, b) => a - b)[25];
    };
    const onDevice = async () => {
      (await model.runOnDevice({ x })).y?.dispose();
      await gpu.wait();
    };
    return {
      error: await errorOf(model, "dense"),
      run: await median(() => model.run({ x })),
      wait: await median(onDevice),
    };
  });
  expect(error).toBeLessThan(2e-5);
  console.log(`a run: ${run} ms; a run on the device and a wait: ${wait} ms`);
  expect(Math.max(Number(run), Number(wait))).toBeLessThan(FLOOR_MS);
});

type Helpers = typeof globalThis &
  typeof import("tilewright") & {
    errorOf(model: unknown, name: string): Promise<number>;
    fetched(path: string): Promise<{ x: import("tilewright").TensorLike }>;
  };
