// Each engine's way from nothing to a function that runs the model. These run in the page, so they import by URL.

export type Inputs = Record<string, { data: number[]; shape: number[] }>;
export type Start = (model: string, inputs: Inputs) => Promise<() => Promise<Float32Array>>;

const tilewright: Start = async (path, inputs) => {
  const url = "/dist/index.js";
  const { Gpu }: typeof import("tilewright") = await import(url);
  const model = await (await Gpu.open()).load(path);
  return async () => Object.values(await model.run(inputs))[0]?.data as Float32Array;
};

const onnxruntime: Start = async (path, inputs) => {
  const url = "/node_modules/onnxruntime-web/dist/ort.webgpu.bundle.min.mjs";
  const { InferenceSession, Tensor }: typeof import("onnxruntime-web") = await import(url);
  const session = await InferenceSession.create(path, { executionProviders: ["webgpu"] });
  const feeds = Object.entries(inputs).map(([name, { data, shape }]) => [name, new Tensor("int64", data, shape)]);
  return async () => Object.values(await session.run(Object.fromEntries(feeds)))[0]?.data as Float32Array;
};

export const ENGINES = { tilewright, "onnxruntime-web": onnxruntime };
