import { expect } from "@playwright/test";
import { test } from "./setup.js";

test("an f16 model runs, with or without optional features", { tag: "@everywhere" }, async ({ page }) => {
  for (const portable of [false, true]) {
    const error = await page.evaluate(
      async (portable) => errorOf(await (await Gpu.open({ portable })).load("/models/half.onnx"), "half"),
      portable,
    );
    expect(error).toBeLessThan(2e-3);
  }
});

test("a quantised model runs", { tag: "@everywhere" }, async ({ page }) => {
  const error = await page.evaluate(async () =>
    errorOf(await (await Gpu.open()).load("/models/quantized.onnx"), "quantized"),
  );
  expect(error).toBeLessThan(1e-4);
});

test("the device has the adapter's own limits, and its subgroups are used", { tag: "@chromium" }, async ({ page }) => {
  const { limits, sources } = await page.evaluate(async () => {
    const [{ createShaderModule }, sources, limits] = [GPUDevice.prototype, [], []];
    GPUDevice.prototype.createShaderModule = function (descriptor) {
      if (descriptor.label === "normalize") {
        sources.push(descriptor.code);
        limits.push(this.limits.maxStorageBufferBindingSize);
      }
      return createShaderModule.call(this, descriptor);
    };
    for (const portable of [false, true]) {
      await (
        await (await Gpu.open({ portable })).compile({ x: { shape: [64] } }, (_, { x }) => ({ y: x.softmax(0) }))
      ).warmUp();
    }
    return { sources, limits: [...limits, (await navigator.gpu.requestAdapter()).limits.maxStorageBufferBindingSize] };
  });
  expect(limits.slice(0, 2)).toEqual([limits[2], 128 << 20]);
  expect(sources.map((source) => source.includes("subgroupShuffleXor"))).toEqual([true, false]);
});

test("int64 takes a BigInt64Array or plain numbers, and nothing inexact", async ({ page }) => {
  const { error, rows, failures } = await page.evaluate(async () => {
    const model = await (await Gpu.open()).load("/models/lookup.onnx");
    const row = async (x) => [...(await model.run({ x })).y.data];
    return {
      error: await errorOf(model, "lookup"),
      rows: await Promise.all([[7], BigInt64Array.of(7n), Int32Array.of(7), [7n]].map(row)),
      failures: await Promise.all([[0.5], [2n ** 63n], [5000]].map((x) => failureOf(() => row(x)))),
    };
  });
  expect(error).toBe(0);
  for (const row of rows) expect(row).toEqual(rows[0]);
  expect(failures[0]).toBe('Input: input "x": element 0 is 0.5, which is not exact as i64');
  expect(failures[1]).toMatch(/^Input: .* not exact as i64/);
  expect(failures[2]).toMatch(/^Data: .*Gather/);
});

test("wrong inputs get the native messages, and the model still runs", async ({ page }) => {
  const { failures, error } = await page.evaluate(async () => {
    const model = await (await Gpu.open()).load("/models/dense.onnx");
    const given = [
      {},
      { z: [1] },
      { x: { data: new Float32Array(6), shape: [2, 3] } },
      { x: { data: [1], shape: [1, 64] } },
    ];
    return {
      failures: await Promise.all(given.map((inputs) => failureOf(() => model.run(inputs)))),
      error: await errorOf(model, "dense"),
    };
  });
  expect(failures[0]).toMatch(/^Input: input "x": it is missing/);
  expect(failures[1]).toMatch(/^Input: input "[xz]": /);
  expect(failures[2]).toMatch(/^Input: input "x": .*64.*\[2, 3\]/);
  expect(failures[3]).toBe('Input: input "x": the shape [1, 64] has 64 elements, but the data has 1');
  expect(error).toBeLessThan(2e-5);
});

test("overlapping runs are queued, each with its inputs as they were", async ({ page }) => {
  const totals = await page.evaluate(async () => {
    const model = await (await Gpu.open()).compile({ x: { shape: [1] } }, (g, { x }) => {
      const total = g.state("total", "f32", [1]).add(x);
      g.assign("total", total);
      return { total };
    });
    const x = new Float32Array(1);
    const run = async (value) => (await model.run({ x: x.fill(value) })).total.data[0];
    const calls = [run(1), run(2), run(3), model.resetState(), run(4)];
    model.dispose();
    return Promise.all(calls);
  });
  expect(totals).toEqual([1, 3, 6, undefined, 4]);
});

test("a graph is built again for each shape, and uploads its constants once", async ({ page }) => {
  const { results, builds, outputs } = await page.evaluate(async () => {
    let builds = 0;
    const weight = { data: [1, 2, 3, 4], shape: [2, 2] };
    const model = await (await Gpu.open()).compile({ x: { shape: ["batch", 2] } }, (g, { x }) => {
      builds++;
      const y = x.matmul(g.constant(weight)).sub(1).relu();
      return { y: y.reshape([-1]), best: y.topK(-1, 1)[1] };
    });
    await model.warmUp({ x: [1, 2] });
    const results = [];
    for (const x of [
      [1, 0],
      [0, 1, -1, 0],
      [1, 1],
    ])
      results.push(await model.run({ x }));
    return { builds, outputs: model.outputs, results: results.map(({ y, best }) => [[...y.data], best.data.join()]) };
  });
  expect(results).toEqual([
    [[0, 1], "1"],
    [[2, 3, 0, 0], "1,0"],
    [[3, 5], "1"],
  ]);
  expect(builds).toBe(2);
  expect(outputs.map(({ name, dtype }) => `${name} ${dtype}`)).toEqual(["y f32", "best i64"]);
});

test("constants that are made for each shape do not pile up", async ({ page }) => {
  const { memory, last } = await page.evaluate(async () => {
    const [memory, x] = [watchMemory(), []];
    const model = await (await Gpu.open()).compile({ x: { shape: ["n"] } }, (g, { x }) => {
      const own = g.constant(new Float32Array(1 << 20).fill(x.shape[0]));
      return { y: x.add(own.slice(0, 0, x.shape[0])) };
    });
    while (x.push(1) < 100) await model.run({ x });
    return { last: (await model.run({ x })).y.data[0], memory: memory() };
  });
  expect(last).toBe(101);
  expect(memory).toBeLessThan(300e6);
});

test("a mistake in a graph is thrown with its operation and shapes", async ({ page }) => {
  const failures = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    const builds = [(x) => x.matmul(x), (x) => x.softmax("last"), (x) => x.wobble(), () => JSON.parse("{")];
    return Promise.all(
      builds.map((build) => failureOf(() => gpu.compile({ x: { shape: [2, 3] } }, (_, { x }) => ({ y: build(x) })))),
    );
  });
  expect(failures[0]).toMatch(/^Graph: matmul: .*\[2, 3\]/);
  expect(failures[1]).toBe('Graph: softmax: it takes a whole number in range, not "last"');
  expect(failures[2]).toBe("Graph: wobble: there is no such operation");
  expect(failures[3]).toMatch(/^SyntaxError/);
});

test("tensors stay on the GPU between runs, and are freed", { tag: "@everywhere" }, async ({ page }) => {
  const outcome = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    const model = await gpu.compile({ x: { dtype: "i32", shape: [2] } }, (_, { x }) => ({ y: x.mul(2) }));
    let x = await gpu.upload(Int32Array.of(1, -3));
    for (let step = 0; step < 10; step++) {
      const { y } = await model.runOnDevice({ x });
      x.dispose();
      x = y;
    }
    const [values, held] = [[...(await x.read()).data], gpu.usage().bytes];
    // This is what `using` calls.
    for (const handle of [x, model, x]) handle[Symbol.dispose]();
    return { values, isHeld: held > 0, left: gpu.usage().bytes, failure: await failureOf(() => x.read()) };
  });
  expect(outcome).toEqual({
    values: [1024, -3072],
    isHeld: true,
    left: 0,
    failure: "Disposed: the tensor has been disposed of",
  });
});

test("a model whose GPU is gone fails, and a new GPU works", async ({ page }) => {
  const [failure, error] = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    const model = await gpu.load("/models/dense.onnx");
    await errorOf(model, "dense");
    gpu.dispose();
    return [
      await failureOf(() => errorOf(model, "dense")),
      await errorOf(await (await Gpu.open()).load("/models/dense.onnx"), "dense"),
    ];
  });
  expect(failure).toMatch(/^DeviceLost: /);
  expect(error).toBeLessThan(2e-5);
});

test("a crash of the wasm fails each call with its own error", async ({ page }) => {
  const failures = await page.evaluate(async () => {
    const model = await (await Gpu.open()).load("/models/dense.onnx");
    addEventListener("error", (event) => event.preventDefault());
    GPUQueue.prototype.submit = () => {
      throw new WebAssembly.RuntimeError("unreachable");
    };
    const run = () => failureOf(() => errorOf(model, "dense"));
    return [await run(), await run(), await failureOf(() => model.dispose())];
  });
  const crash = expect.stringMatching(/^Internal: tilewright has crashed/);
  expect(failures).toEqual([crash, crash, "no failure"]);
});

test("a wait asks for finished work, which Firefox looks for only ten times a second", async ({ page }) => {
  const submissions = await page.evaluate(async () => {
    const model = await (await Gpu.open()).load("/models/dense.onnx");
    await errorOf(model, "dense");
    // This device answers only at the third empty submission.
    const [{ submit }, { mapAsync }, asked] = [GPUQueue.prototype, GPUBuffer.prototype, Promise.withResolvers()];
    let empty = 0;
    GPUQueue.prototype.submit = function (buffers) {
      if (buffers.length === 0 && ++empty === 3) asked.resolve();
      return submit.call(this, buffers);
    };
    GPUBuffer.prototype.mapAsync = function (...given) {
      return Promise.all([mapAsync.apply(this, given), asked.promise]).then(() => {});
    };
    await errorOf(model, "dense");
    const during = empty;
    await new Promise((resolve) => setTimeout(resolve, 50));
    return [during >= 3, empty - during];
  });
  expect(submissions).toEqual([true, 0]);
});

test("it runs in a worker", async ({ page }) => {
  const error = await page.evaluate(() => {
    const worker = new Worker("/tests/worker.js", { type: "module" });
    return new Promise((resolve, reject) =>
      Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }),
    );
  });
  expect(error).toBeLessThan(2e-5);
});
