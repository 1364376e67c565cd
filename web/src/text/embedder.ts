import { Embedder as Native } from "#text";
import { refuseUnknown } from "../errors.js";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import type { Files } from "../loading/files.js";
import type { LoadOptions, Source } from "../loading/options.js";
import type { Tensor } from "../tensor.js";
import { filesOf, stringOf, text } from "./module.js";

/** A tensor with a row of length 1 for each text. Any model takes it as an input, and `Gpu.upload` too. */
export type Embeddings = Tensor<"f32"> & {
  /** For each text, how many tokens were cut off its end because the model takes no more. */
  droppedTokens: number[];
};

/** What goes before each text, in place of the model's default prompt. */
export interface PromptOptions {
  /** One of the model's own prompts, such as "query". */
  promptName?: string;
  /** Any text. */
  prefix?: string;
}

export interface EmbedOptions extends LoadOptions, PromptOptions {
  /** How the tokens' vectors become one, for a model whose files do not say, or in place of what they say. */
  pooling?: "mean" | "first" | "last";
}

const FILES = [
  "tokenizer.json",
  "tokenizer_config.json",
  "config.json",
  "modules.json",
  "1_Pooling/config.json",
  "sentence_bert_config.json",
  "config_sentence_transformers.json",
];

/** Turns sentences into vectors, whose dot products say how alike they are. */
export class Embedder extends Handle {
  #native: Native;
  #files: Files;

  private constructor(native: Native, files: Files) {
    super("embedder", () => text.free(native));
    this.#native = native;
    this.#files = files;
  }

  /** Loads a sentence encoder: an ONNX file, with its `tokenizer.json` and its settings for pooling. */
  static async load(gpu: Gpu, source: Source, options: EmbedOptions = {}): Promise<Embedder> {
    const [files, file] = filesOf(source, options, true);
    files.prefetch([file ?? "onnx/model.onnx", ...FILES]);
    const device = await gpu.deviceFor(text);
    await files.prefetched();
    return new Embedder(
      await files.open(() => text.now(() => Native.open(device, files, { ...options, file }))),
      files,
    );
  }

  /** Calls that overlap are queued. `options` hold for this one alone. */
  async embed(texts: string | readonly string[], options: PromptOptions = {}): Promise<Embeddings> {
    refuseUnknown(options, "promptName prefix");
    const prompt = { ...options };
    const all = (Array.isArray(texts) ? texts : [texts]).map((own) => stringOf("a text", own));
    const { data, droppedTokens } = await this.queue(() =>
      this.#files.use(() => text.call(() => this.#native.embed(all, prompt))),
    );
    return { dtype: "f32", shape: [all.length, data.length / (all.length || 1)], data, droppedTokens };
  }
}
