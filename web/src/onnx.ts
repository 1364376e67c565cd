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
  problem: string | null;
}

/** Reads an ONNX file, with no GPU. */
export async function inspect(source: Source, options: FetchOptions = {}): Promise<ModelInfo> {
  const { onnx, info } = await openOnnx(source, options);
  core.free(onnx);
  return info;
}

/** @internal */
export async function openOnnx(
  source: Source,
  options: FetchOptions,
): Promise<{ onnx: Onnx; info: ModelInfo; files: Files }> {
  const place = locate(source, options, () => true);
  const files = new Files(place, options, (path) => path === place.file || /\.onnx$/i.test(path));
  files.prefetch([place.file ?? "onnx/model.onnx"]);
  await core.start();
  // Describing it checks it, which may read weights too.
  const open = () => {
    const onnx = Onnx.open(files, place.file);
    return { onnx, info: onnx.described(), files, free: () => onnx.free() };
  };
  return files.open(() => core.now(open));
}
