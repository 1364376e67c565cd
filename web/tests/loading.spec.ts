import { expect } from "@playwright/test";
import { ROOT, test } from "./setup.js";

test("a model loads from a URL, a File or bytes", async ({ page }) => {
  const errors = await page.evaluate(async () => {
    const [gpu, path] = [await Gpu.open(), "/models/dense.onnx"];
    const file = await asFile(path);
    const shifted = new Uint8Array(await new Blob(["abc", file]).arrayBuffer()).subarray(3);
    const sources = [
      path,
      new URL(path, location),
      URL.createObjectURL(file),
      file,
      [file],
      await file.arrayBuffer(),
      shifted,
    ];
    return Promise.all(sources.map(async (source) => errorOf(await gpu.load(source), "dense")));
  });
  expect(Math.max(...errors)).toBeLessThan(2e-5);
});

test("external data loads by URL or as Files", async ({ page }) => {
  const { errors, missing } = await page.evaluate(async () => {
    const [gpu, model, data] = [
      await Gpu.open(),
      await asFile("/models/external.onnx"),
      await asFile("/models/external.bin"),
    ];
    const models = [
      await gpu.load("/models/external.onnx"),
      await gpu.load([data, model]),
      await gpu.load(model, { externalData: [data] }),
      await gpu.load(model, { externalData: { "external.bin": "/models/external.bin" } }),
    ];
    const errors = await Promise.all(models.map((own) => errorOf(own, "external")));
    return { errors, missing: await failureOf(() => gpu.load(model)) };
  });
  expect(Math.max(...errors)).toBeLessThan(2e-5);
  expect(missing).toMatch(/^(File|InvalidModel): .*external\.bin/);
});

test("400 MB of weights pass through little wasm memory", async ({ page }) => {
  const { error, memory, tasks } = await page.evaluate(async () => {
    const [memory, tasks] = [watchMemory(), {}];
    const onProgress = ({ task, done, total }) => Object.assign(tasks, { [task]: done === total && total });
    const model = await (await Gpu.open()).load("/models/large.onnx", { onProgress, cache: false });
    return { error: await errorOf(model, "large"), memory: memory(), tasks };
  });
  expect(error).toBeLessThan(2e-5);
  expect(memory).toBeLessThan(100e6);
  expect(tasks.downloading).toBeGreaterThan(400e6);
  expect(tasks.uploading).toBeGreaterThan(400e6);
  expect(tasks.compiling).toBeGreaterThan(0);
});

test("a download is cached until the file changes, and serves when offline", async ({ page }) => {
  const load = async () =>
    page.evaluate(async () => errorOf(await (await Gpu.open()).load("/models/dense.onnx"), "dense"));
  const methods: string[] = [];
  page.on("request", (request) => request.url().endsWith(".onnx") && methods.push(request.method()));
  await load();
  await expect.poll(() => page.evaluate(async () => !!(await caches.match("/models/dense.onnx")))).toBe(true);
  expect(await load()).toBeLessThan(2e-5);
  expect(methods.splice(0)).toEqual(["GET", "HEAD"]);

  await page.route("**/dense.onnx", (route) => route.abort(), { times: 1 });
  expect(await load()).toBeLessThan(2e-5);
  expect(methods.splice(0)).toEqual(["HEAD"]);

  await page.route("**/dense.onnx", (route) => route.fulfill({ status: 503 }), { times: 1 });
  expect(await load()).toBeLessThan(2e-5);
  expect(methods.splice(0)).toEqual(["HEAD"]);

  const changed = { headers: { etag: "new" }, path: `${ROOT}/models/lookup.onnx` };
  await page.route("**/dense.onnx", (route) => route.fulfill(changed));
  expect(await page.evaluate(async () => (await inspect("/models/dense.onnx")).operators)).toEqual({ Gather: 1 });
});

test("a shape may come from a constant that is too large to be read with the file", async ({ page }) => {
  const error = await page.evaluate(async () => errorOf(await (await Gpu.open()).load("/models/sized.onnx"), "sized"));
  expect(error).toBe(0);
});

test("an option that is not understood is refused", async ({ page }) => {
  const failure = await page.evaluate(() =>
    failureOf(async () => (await Gpu.open()).load("/models/dense.onnx", { precision: "fp16" })),
  );
  expect(failure).toBe("Input: the option precision must be one of f32, f16");
});

test("a full or absent cache does not fail a load", async ({ page }) => {
  const errors = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    Cache.prototype.put = () => Promise.reject(new DOMException("full", "QuotaExceededError"));
    const full = await errorOf(await gpu.load("/models/dense.onnx"), "dense");
    Object.defineProperty(globalThis, "caches", { value: undefined });
    return [full, await errorOf(await gpu.load("/models/dense.onnx"), "dense")];
  });
  expect(Math.max(...errors)).toBeLessThan(2e-5);
});

test("an aborted download rejects, and leaves nothing in the cache", async ({ page }) => {
  const outcome = await page.evaluate(async () => {
    const [gpu, stop] = [await Gpu.open(), new AbortController()];
    const failure = await failureOf(() =>
      gpu.load("/models/large.onnx", { signal: stop.signal, onProgress: () => stop.abort() }),
    );
    return [failure.split(":")[0], !!(await caches.match("/models/large.onnx"))];
  });
  expect(outcome).toEqual(["AbortError", false]);
});

test("files that cannot be loaded get errors that name the cause", async ({ page }) => {
  const failures = await page.evaluate(async () => {
    const [gpu, whole] = [await Gpu.open(), await asFile("/models/dense.onnx")];
    const sources = [
      "/models/none.onnx",
      "/tests/page.html",
      new File([whole.slice(0, 99999)], "cut.onnx"),
      "/models/unknown.onnx",
      7,
    ];
    return Promise.all(sources.map((source) => failureOf(() => gpu.load(source))));
  });
  expect(failures[0]).toMatch(/^Download: downloading .*none\.onnx: status 404/);
  expect(failures[1]).toMatch(/page\.html.*web page/);
  expect(failures[2]).toMatch(/cut\.onnx.*cut short/);
  expect(failures[3]).toMatch(/^Unsupported: .*Mystery/);
  expect(failures[4]).toMatch(/^Input: a model is given as/);
});

test("isSupported answers before the wasm downloads, and its URL can be set", async ({ page }) => {
  const fetched: string[] = [];
  page.on("request", (request) => request.url().includes(".wasm") && fetched.push(request.url().replace(/.*\//, "")));
  expect(await page.evaluate(() => isSupported())).toBe(true);
  expect(fetched).toEqual([]);
  const [failure, info] = await page.evaluate(async () => {
    configure({ wasm: "/none.wasm" });
    const failure = await failureOf(() => inspect("/models/dense.onnx"));
    configure({ wasm: "/dist/core.wasm?v=2" });
    return [failure, await inspect("/models/dense.onnx")];
  });
  expect(failure).toMatch(/^Download: \/none\.wasm did not load: status 404/);
  expect(fetched).toEqual(["none.wasm", "core.wasm?v=2"]);
  expect(info).toEqual({
    inputs: [{ name: "x", dtype: "f32", shape: ["batch", 64] }],
    outputs: [{ name: "y", dtype: "f32", shape: ["batch", 600] }],
    operators: { Add: 1, MatMul: 1, Tanh: 1 },
    problem: null,
  });
});

test("a browser without WebGPU is told so", async ({ page }) => {
  const outcome = await page.evaluate(async () => {
    delete Navigator.prototype.gpu;
    return [await isSupported(), await failureOf(() => Gpu.open())];
  });
  expect(outcome).toEqual([false, "NoAdapter: no GPU adapter: this browser does not have WebGPU"]);
});
