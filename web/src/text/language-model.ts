import { Checkpoint, Lora, LanguageModel as Native, type Options } from "#text";
import { refuseUnknown } from "../errors.js";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import { type Files, filesOf } from "../loading/files.js";
import type { FetchOptions, LoadOptions, Source } from "../loading/options.js";
import { chatFromJson, type Message } from "./chat.js";
import { Conversation, type ConversationOptions, type Runner } from "./conversation.js";
import type { Generation } from "./generation.js";
import { idsOf, text } from "./module.js";
import type { GenerateOptions } from "./options.js";
import { TOKENIZER_FILES, Tokenizer } from "./tokenizer.js";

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

/** A conversation, one question, or token ids. Only the ids skip the chat template. */
export type Prompt = readonly Message[] | string | ArrayLike<number>;

/** A language model. It has a cache of its own, so the start that a prompt shares with the last text is not read again. */
export class LanguageModel extends Handle {
  readonly tokenizer: Tokenizer;
  /** The most tokens of a prompt and its answer together. */
  readonly context: number;
  #native: Native;
  #run: Runner;
  #own: Conversation;

  private constructor(native: Native, run: Runner) {
    const tokenizer = new Tokenizer(text.now(() => native.tokenizer()));
    super("language model", () => {
      text.free(native);
      tokenizer.dispose();
    });
    this.tokenizer = tokenizer;
    this.context = native.context();
    this.#native = native;
    this.#run = run;
    this.#own = this.conversation();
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
      return new LanguageModel(native, runnerOf(files));
    } finally {
      text.free(checkpoint);
    }
  }

  /** Uploads the weights and compiles the shaders that answering such a prompt takes. */
  async warmUp(prompt: Prompt = "Hello", options: Omit<GenerateOptions, "signal"> = {}): Promise<void> {
    await this.#own.warmUp(this.#tokens(prompt), options);
  }

  /**
   * The answer, token by token. It starts when it is first asked for a token, after any earlier one has ended.
   *
   * @example
   * for await (const { text } of model.generate("Why is the sky blue?")) output.append(text);
   */
  generate(prompt: Prompt, options: GenerateOptions = {}): Generation {
    return this.#own.generate(this.#tokens(prompt), options);
  }

  /** A new chat, with a cache of its own. */
  conversation(options: ConversationOptions = {}): Conversation {
    this.assertLive();
    refuseUnknown(options, "messages tools variables");
    return new Conversation(
      text.now(() => this.#native.conversation()),
      this.#run,
      options,
    );
  }

  /** Opens a conversation that was saved with this model. Another model's is refused. */
  async restore(saved: Blob | BufferSource): Promise<Conversation> {
    const native = await this.queue(async () => {
      const bytes = new Uint8Array(await new Blob([saved]).arrayBuffer());
      return this.#run(() => this.#native.restore(bytes));
    });
    return new Conversation(native, this.#run, chatFromJson(native.chat()));
  }

  /** The same model with a LoRA: a GGUF file, or PEFT's files. The two share their weights. */
  withLora(source: Source, options: FetchOptions = {}): Promise<LanguageModel> {
    return this.queue(async () => {
      const [files, file] = filesOf(source, options, false);
      const lora = await files.open(() => text.now(() => Lora.open(files, file?.match(/\.gguf$/i) ? file : undefined)));
      try {
        return new LanguageModel(await this.#run(async () => this.#native.withLora(lora)), this.#run);
      } finally {
        text.free(lora);
      }
    });
  }

  /** Cancels its own generations. The weights are freed once those have stopped, and its conversations are disposed of. */
  override dispose(): void {
    this.#own.dispose();
    super.dispose();
  }

  /** @internal */
  draftFor(options: Options): void {
    this.assertLive();
    options.draftModel(this.#native);
  }

  #tokens(prompt: Prompt): Uint32Array {
    this.assertLive();
    if (typeof prompt === "string") return this.tokenizer.chat([{ role: "user", content: prompt }]);
    const isChat = Array.isArray(prompt) && typeof prompt[0] === "object";
    return isChat ? this.tokenizer.chat(prompt) : idsOf(prompt as ArrayLike<number>);
  }
}

/** One call at a time may read a model's files. */
function runnerOf(files: Files): Runner {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(() => files.use(() => text.call(work)));
    last = result.catch(() => {});
    return result;
  };
}
