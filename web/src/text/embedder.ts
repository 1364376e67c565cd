import { Embedder as Native } from "#text";
import { refuseUnknown } from "../errors.js";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import { type CallOptions, type Loaded, openJob } from "../jobs.js";
import type { LoadOptions, Source } from "../loading/options.js";
import type { Tensor } from "../tensor.js";
import { encoderJob, textsOf } from "./encoder.js";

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
  "modules.json",
  "1_Pooling/config.json",
  "sentence_bert_config.json",
  "config_sentence_transformers.json",
];

/** Turns sentences into vectors, whose dot products say how alike they are. */
export class Embedder extends Handle {
  #own: Loaded<Native>;

  private constructor(own: Loaded<Native>) {
    super("embedder", own.free);
    this.#own = own;
  }

  /** Loads a sentence encoder: an ONNX file, safetensors or GGUF, with its tokenizer and its settings for pooling. */
  static async load(gpu: Gpu, source: Source, options: EmbedOptions = {}): Promise<Embedder> {
    return new Embedder(await openJob(encoderJob(Native.open, FILES), gpu, source, options));
  }

  /** Calls that overlap are queued. `options` hold for this one alone. */
  async embed(texts: string | readonly string[], options: PromptOptions & CallOptions = {}): Promise<Embeddings> {
    refuseUnknown(options, "promptName prefix signal");
    const { signal, ...prompt } = options ?? {};
    const all = textsOf(texts);
    const { data, droppedTokens } = await this.queue(() =>
      this.#own.call((own, cancel) => own.embed(all, prompt, cancel), signal),
    );
    return { dtype: "f32", shape: [all.length, data.length / (all.length || 1)], data, droppedTokens };
  }
}
