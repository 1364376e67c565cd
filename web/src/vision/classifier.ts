import * as bindings from "#vision";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import { type CallOptions, type Label, type Loaded, openJob } from "../jobs.js";
import type { LoadOptions, Source } from "../loading/options.js";
import { Runtime } from "../runtime.js";
import { settings } from "../settings.js";
import { type Picture, pixelsOf } from "./pixels.js";

const runtime = new Runtime(bindings, () => settings.visionWasm ?? new URL("./vision.wasm", import.meta.url));
const FILES = ["onnx/model.onnx", "config.json", "preprocessor_config.json"];
/** A photo's pixels take some 50 MB, so few are decoded at once. */
const IMAGES_AT_ONCE = 4;

/** Gives an image a label. It resizes and crops as the model's own processor says. */
export class ImageClassifier extends Handle {
  #own: Loaded<bindings.ImageClassifier>;
  #onProgress: LoadOptions["onProgress"];

  private constructor(own: Loaded<bindings.ImageClassifier>, options: LoadOptions) {
    super("classifier", own.free);
    this.#own = own;
    this.#onProgress = options.onProgress;
  }

  /** Loads a ViT or a ResNet, or any ONNX export that has a `preprocessor_config.json`. */
  static async load(gpu: Gpu, source: Source, options: LoadOptions = {}): Promise<ImageClassifier> {
    const job = { runtime, Cancel: bindings.Cancel, open: bindings.ImageClassifier.open, files: FILES };
    return new ImageClassifier(await openJob(job, gpu, source, options), options);
  }

  /** All labels for each image, the best first. An image is read when its turn comes. */
  async classify(images: Picture | readonly Picture[] | FileList, { signal }: CallOptions = {}): Promise<Label[][]> {
    const isList = Array.isArray(images) || (typeof FileList !== "undefined" && images instanceof FileList);
    const [all, results] = [(isList ? [...images] : [images]) as Picture[], [] as Label[][]];
    return this.queue(async () => {
      while (results.length < all.length) {
        const some = all.slice(results.length, results.length + IMAGES_AT_ONCE);
        const pixels = await Promise.all(some.map((own) => pixelsOf(own, signal)));
        results.push(...JSON.parse(await this.#own.call((own) => own.classify(pixels), signal)));
        if (some.length < all.length) this.#onProgress?.({ task: "running", done: results.length, total: all.length });
      }
      return results;
    });
  }
}
