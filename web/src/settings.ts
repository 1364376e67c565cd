/** Where the package fetches from. A relative URL starts from the page, and in Node it is a path. */
export interface Settings {
  /** The core's wasm. By default, `core.wasm` beside the package's scripts. */
  wasm?: string | URL;
  /** The wasm of `tilewright/text`. By default, `text.wasm` beside the package's scripts. */
  textWasm?: string | URL;
  /** The same for `tilewright/vision`, and `vision.wasm`. */
  visionWasm?: string | URL;
  /** The same for `tilewright/speech`, and `speech.wasm`. */
  speechWasm?: string | URL;
  /** The same for `tilewright/train`, and `train.wasm`. */
  trainWasm?: string | URL;
  /** The same for `tilewright/finetune`, and `finetune.wasm`. */
  finetuneWasm?: string | URL;
  /** The host of models that are given by name. By default, Hugging Face's. */
  hub?: string | URL;
}

/** @internal */
export const settings: Settings = {};

/** Changes the settings that are given, for all that is fetched from now on. */
export function configure(changes: Settings): void {
  Object.assign(settings, changes);
}
