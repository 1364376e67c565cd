import { Onnx } from "#core";
import { core } from "./core.js";
import { type ModelInfo, openOnnx } from "./loading/onnx.js";
import type { FetchOptions, Source } from "./loading/options.js";

/** Reads an ONNX file, with no GPU. */
export async function inspect(source: Source, options: FetchOptions = {}): Promise<ModelInfo> {
  const { onnx, info } = await openOnnx(core, Onnx.open, source, options);
  core.free(onnx);
  return info;
}
