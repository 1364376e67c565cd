import * as bindings from "#core";
import { Runtime } from "./runtime.js";
import { settings } from "./settings.js";

export const core = new Runtime(bindings, () => settings.wasm ?? new URL("./core.wasm", import.meta.url));
