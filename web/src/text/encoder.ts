// What the jobs of a text encoder share.

import type { Device } from "#text";
import type { Gpu } from "../gpu.js";
import type { Files } from "../loading/files.js";
import type { LoadOptions, Source } from "../loading/options.js";
import { filesOf, stringOf, text } from "./module.js";

/** @internal */
export interface Loaded<Native> {
  call<T>(work: (native: Native) => Promise<T>): Promise<T>;
  free(): void;
}

/** @internal Loads an export, or else safetensors. `more` are further files that it will ask for. */
export async function openEncoder<Native extends { free(): void }>(
  open: (device: Device, files: Files, options: object) => Native,
  gpu: Gpu,
  source: Source,
  options: LoadOptions,
  more: string[] = [],
): Promise<Loaded<Native>> {
  const [files, file] = filesOf(source, options, true);
  files.prefetch([file ?? "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json", ...more]);
  const device = await gpu.deviceFor(text);
  await files.prefetched();
  const native = await files.open(() => text.now(() => open(device, files, { ...options, file })));
  return { call: (work) => files.use(() => text.call(() => work(native))), free: () => text.free(native) };
}

/** @internal */
export function textsOf(texts: string | readonly string[]): string[] {
  return (Array.isArray(texts) ? texts : [texts]).map((own) => stringOf("a text", own));
}
