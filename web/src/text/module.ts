// The wasm of the text models, and checks of what they are given.

import * as bindings from "#text";
import { TilewrightError } from "../errors.js";
import { Runtime } from "../runtime.js";
import { settings } from "../settings.js";

export const text = new Runtime(bindings, () => settings.textWasm ?? new URL("./text.wasm", import.meta.url));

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
