// Memory over a long life, and faults of the device.

import { expect } from "@playwright/test";
import { test } from "./setup.js";

/** What the page's objects take, once its garbage is gone. */
async function heapBytes(page) {
  const inspector = await page.context().newCDPSession(page);
  await inspector.send("HeapProfiler.collectGarbage");
  return (await inspector.send("Runtime.getHeapUsage")).usedSize;
}

/** Calls the page's `step` twice, and holds what the second call leaves to what the first left. */
async function expectFlat(page, first: number, second: number) {
  const after = async (count) => ({
    ...(await page.evaluate((count) => step(count), count)),
    heap: await heapBytes(page),
  });
  const [early, late] = [await after(first), await after(second)];
  expect(late.pipelines).toBe(early.pipelines);
  expect(late.bytes).toBeLessThanOrEqual(early.bytes + (32 << 10));
  expect(late.wasm).toBeLessThanOrEqual(early.wasm + (256 << 10));
  expect(late.heap).toBeLessThanOrEqual(early.heap + (512 << 10));
}

test("memory stays flat over 10,000 runs of 500 shapes", async ({ page }) => {
  await page.evaluate(async () => {
    const [memory, gpu] = [watchMemory(), await Gpu.open()];
    const model = await gpu.compile({ x: { shape: ["n"] } }, (_, { x }) => ({ y: x.mul(2).add(1) }));
    globalThis.step = async (runs) => {
      for (let run = 0; run < runs; run++) {
        const length = (((run >> 2) * 37) % 500) + 1;
        const { y } = await model.run({ x: new Float32Array(length).fill(run) });
        if (y.data.length !== length || y.data.some((own) => own !== 2 * run + 1)) throw new Error(`run ${run}`);
      }
      return { ...gpu.usage(), wasm: memory() };
    };
  });
  await expectFlat(page, 4000, 6000);
});

test("memory stays flat over 200 loads and drops", async ({ page }) => {
  await page.evaluate(async () => {
    const [memory, gpu, file] = [watchMemory(), await Gpu.open(), await asFile("/models/dense.onnx")];
    globalThis.step = async (loads) => {
      for (let load = 0; load < loads; load++) {
        const model = await gpu.load(file);
        if (!((await errorOf(model, "dense")) < 2e-5)) throw new Error(`load ${load}`);
        model.dispose();
      }
      return { ...gpu.usage(), wasm: memory() };
    };
  });
  await expectFlat(page, 40, 160);
});

test("a model over the budget is refused with both sizes, and a smaller one runs", async ({ page }) => {
  const { failure, bytes, y } = await page.evaluate(async () => {
    const gpu = await Gpu.open({ memoryBudget: 1000 });
    const large = await gpu.load("/models/dense.onnx");
    const [failure, { bytes }] = [await failureOf(() => errorOf(large, "dense")), gpu.usage()];
    const small = await gpu.compile({ x: { shape: [1] } }, (_, { x }) => ({ y: x.add(1) }));
    return { failure, bytes, y: (await small.run({ x: [1] })).y.data[0] };
  });
  expect(failure).toMatch(/^OverBudget: .*dense.onnx needs \d+ bytes .* the budget is 1000$/);
  expect([bytes, y]).toEqual([0, 2]);
});

test("a shader that the browser rejects is an error, and the model runs once it is taken", async ({ page }) => {
  const [failure, error] = await page.evaluate(async () => {
    const [model, { createShaderModule }] = [await (await Gpu.open()).load("/models/dense.onnx"), GPUDevice.prototype];
    GPUDevice.prototype.createShaderModule = function ({ code }) {
      return createShaderModule.call(this, { code: `${code} }` });
    };
    const failure = await failureOf(() => errorOf(model, "dense"));
    GPUDevice.prototype.createShaderModule = createShaderModule;
    return [failure, await errorOf(model, "dense")];
  });
  expect(failure).toMatch(/^Shader: the .* shader did not compile/);
  expect(error).toBeLessThan(2e-5);
});
