// Opens an ONNX file in a wasm module.

import type { Runtime } from "../runtime.js";
import type { TensorInfo } from "../tensor.js";
import { Files } from "./files.js";
import type { FetchOptions, Source } from "./options.js";
import { locate } from "./sources.js";

/** What an ONNX file holds. */
export interface ModelInfo {
  inputs: TensorInfo[];
  outputs: TensorInfo[];
  /** How many nodes have each operator. */
  operators: Record<string, number>;
  /** Why it cannot be loaded, if it cannot. */
  problem: string | null;
}

/** @internal */
export async function openOnnx<Onnx extends { described(): ModelInfo; free(): void }>(
  runtime: Runtime<unknown>,
  open: (files: Files, path: string | undefined) => Onnx,
  source: Source,
  options: FetchOptions,
): Promise<{ onnx: Onnx; info: ModelInfo; files: Files }> {
  const place = locate(source, options, () => true);
  const files = new Files(place, options, (path) => path === place.file || /\.onnx$/i.test(path));
  files.prefetch([place.file ?? "onnx/model.onnx"]);
  await runtime.start();
  // Describing it checks it, which may read weights too.
  const described = () => {
    const onnx = open(files, place.file);
    return { onnx, info: onnx.described(), files, free: () => onnx.free() };
  };
  return files.open(() => runtime.now(described));
}
