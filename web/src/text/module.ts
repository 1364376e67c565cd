// The wasm of the text models, and what all of them do to load.

import * as bindings from "#text";
import { TilewrightError } from "../errors.js";
import { Files } from "../loading/files.js";
import type { FetchOptions, Source } from "../loading/options.js";
import { locate, WEIGHTS } from "../loading/sources.js";
import { Runtime } from "../runtime.js";
import { settings } from "../settings.js";

export const text = new Runtime(bindings, () => settings.textWasm ?? new URL("./text.wasm", import.meta.url));

/** A model's files, and the one that has its weights, if that is named. */
export function filesOf(source: Source, options: FetchOptions, isOnnx: boolean): [Files, string | undefined] {
  const place = locate(source, options, (path) => WEIGHTS.test(path));
  const isExport = (path: string) => (path === place.file ? !/\.safetensors/i.test(path) : /\.onnx$/i.test(path));
  return [new Files(place, options, (path) => isOnnx && isExport(path)), place.file];
}

export function stringOf(what: string, given: unknown): string {
  if (typeof given === "string") return given;
  throw new TilewrightError("Input", `${what} must be a string, not ${given === null ? "null" : typeof given}`);
}

export function idsOf(given: ArrayLike<number | bigint>): Uint32Array {
  const ids = Uint32Array.from(given ?? [], Number);
  const isList = Array.isArray(given) || ArrayBuffer.isView(given);
  if (isList && ids.every((id, at) => typeof given[at] !== "string" && id === Number(given[at]))) return ids;
  throw new TilewrightError("Input", "tokens must be a list of whole numbers that are not negative");
}
