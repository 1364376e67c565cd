import { Onnx } from "#core";
import { core } from "./core.js";
import { Files } from "./loading/files.js";
import type { FetchOptions, Source } from "./loading/options.js";
import { locate } from "./loading/sources.js";
import type { TensorInfo } from "./tensor.js";

/** What an ONNX file holds. */
export interface ModelInfo {
  inputs: TensorInfo[];
  outputs: TensorInfo[];
  /** How many nodes have each operator. */
  operators: Record<string, number>;
  /** Why it cannot be loaded, if it cannot. */
  refusal: string | null;
}

/** Reads an ONNX file, with no GPU. */
export async function inspect(source: Source, options: FetchOptions = {}): Promise<ModelInfo> {
  const [onnx] = await openOnnx(source, options);
  try {
    return onnx.described();
  } finally {
    onnx.free();
  }
}

/** @internal */
export async function openOnnx(source: Source, options: FetchOptions): Promise<[Onnx, Files]> {
  const place = locate(source, options, () => true);
  const files = new Files(place, options, (path) => path === place.file || /\.onnx$/i.test(path));
  files.prefetch([place.file ?? "onnx/model.onnx"]);
  await core.start();
  return [await files.open(() => core.now(() => Onnx.open(files, place.file))), files];
}
