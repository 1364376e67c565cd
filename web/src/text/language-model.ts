import { Cancel, Checkpoint, LanguageModel as Native } from "#text";
import { refuseUnknown } from "../errors.js";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import type { Files } from "../loading/files.js";
import type { LoadOptions, Source } from "../loading/options.js";
import { Generation, type Producer } from "./generation.js";
import { filesOf, idsOf, text } from "./module.js";
import { type Message, TOKENIZER_FILES, Tokenizer } from "./tokenizer.js";

export interface LanguageOptions extends LoadOptions {
  /** The most tokens of a prompt and its answer together. The cache grows as they come. The default is the model's limit. */
  context?: number;
  /** How many tokens of a prompt are read at once. */
  chunk?: number;
  /** Packs a model of floats as it is uploaded. */
  quantize?: "q8_0" | "q4_0";
  /** How keys and values are kept. `q8_0` takes about half the memory of `f16`. */
  cacheFormat?: "f16" | "q8_0";
}

/** How tokens are chosen. The defaults are the crate's. */
export interface GenerateOptions {
  maxTokens?: number;
  /** 0 always takes the likeliest token. */
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  /** 1, the default, is none. */
  repeatPenalty?: number;
  /** How many of the last tokens the penalty is for. */
  repeatWindow?: number;
  /** The same seed gives the same answer on the same GPU. */
  seed?: number;
  /** Ends the generation, with the stop reason "cancelled". */
  signal?: AbortSignal;
}

/** A conversation, one question, or token ids. Only the ids skip the chat template. */
export type Prompt = readonly Message[] | string | ArrayLike<number>;

/** A language model. It keeps its cache, so a conversation's earlier turns are not read again. */
export class LanguageModel extends Handle {
  readonly tokenizer: Tokenizer;
  /** The most tokens of a prompt and its answer together. */
  readonly context: number;
  #native: Native;
  #files: Files;
  #disposal = new AbortController();

  private constructor(native: Native, tokenizer: Tokenizer, files: Files) {
    super("language model", () => {
      text.free(native);
      tokenizer.dispose();
    });
    this.tokenizer = tokenizer;
    this.context = native.context();
    this.#native = native;
    this.#files = files;
  }

  /** Loads a GGUF file, or a model as transformers saves it. The first prompt, or a warm-up, uploads the weights. */
  static async load(gpu: Gpu, source: Source, options: LanguageOptions = {}): Promise<LanguageModel> {
    const [files, file] = filesOf(source, options, false);
    files.prefetch(file ? [file] : [...TOKENIZER_FILES, "generation_config.json"]);
    const device = await gpu.deviceFor(text);
    await files.prefetched();
    const checkpoint = await files.open(() => text.now(() => Checkpoint.open(files, file)));
    try {
      const native = await files.open(() => text.now(() => Native.open(device, checkpoint, options)));
      return new LanguageModel(native, new Tokenizer(text.now(() => native.tokenizer())), files);
    } finally {
      text.free(checkpoint);
    }
  }

  /** Uploads the weights and compiles the shaders that answering such a prompt takes. */
  async warmUp(prompt: Prompt = "Hello", options: Omit<GenerateOptions, "signal"> = {}): Promise<void> {
    const tokens = this.#tokens(prompt);
    await this.#call(() => this.#native.warmUp(tokens, options));
  }

  /**
   * The answer, token by token. It starts when it is first asked for a token, after any earlier one has ended.
   *
   * @example
   * for await (const { text } of model.generate("Why is the sky blue?")) output.append(text);
   */
  generate(prompt: Prompt, options: GenerateOptions = {}): Generation {
    refuseUnknown(options, "maxTokens temperature topK topP minP repeatPenalty repeatWindow seed signal");
    const tokens = this.#tokens(prompt);
    const produce: Producer = (emit, stop) =>
      this.#call(async () => {
        const cancel = new Cancel();
        const signal = AbortSignal.any([stop, this.#disposal.signal, options.signal ?? stop]);
        const onAbort = () => cancel.cancel();
        if (signal.aborted) onAbort();
        signal.addEventListener("abort", onAbort);
        try {
          return await this.#native.generate(tokens, options, cancel, (id: number, text: string) => emit({ id, text }));
        } finally {
          signal.removeEventListener("abort", onAbort);
          text.free(cancel);
        }
      });
    return new Generation(produce);
  }

  /** Cancels its generations, and frees it once they have stopped. */
  override dispose(): void {
    this.#disposal.abort();
    super.dispose();
  }

  #call<T>(work: () => Promise<T>): Promise<T> {
    return this.queue(() => this.#files.use(() => text.call(work)));
  }

  #tokens(prompt: Prompt): Uint32Array {
    this.assertLive();
    if (typeof prompt === "string") return this.tokenizer.chat([{ role: "user", content: prompt }]);
    const isChat = Array.isArray(prompt) && typeof prompt[0] === "object";
    return isChat ? this.tokenizer.chat(prompt) : idsOf(prompt as ArrayLike<number>);
  }
}
