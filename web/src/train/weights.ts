import { readWeights as read } from "#train";
import { readMedia } from "../loading/media.js";
import type { FileSource } from "../loading/options.js";
import type { Tensor } from "../tensor.js";
import { tensorsOf, train } from "./module.js";

/** All the tensors of a safetensors file, by their names. */
export async function readWeights(source: FileSource): Promise<Record<string, Tensor>> {
  const [[blob]] = await Promise.all([readMedia(source, undefined), train.start()]);
  const bytes = new Uint8Array(await blob.arrayBuffer());
  return tensorsOf(train.now(() => read(bytes)));
}
