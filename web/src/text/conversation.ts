import type { Conversation as Native, Options } from "#text";
import { Handle } from "../handle.js";
import { type ChatOptions, chatToJson, type Message, type Tool } from "./chat.js";
import { Generation, type Token } from "./generation.js";
import { stringOf, text } from "./module.js";
import { checkOptions, type GenerateOptions, withOptions } from "./options.js";

export interface ConversationOptions extends ChatOptions {
  /** Those that it starts with, such as a system message. */
  messages?: readonly Message[];
}

/** @internal Runs work on a model's weights, after all that was given it before. */
export type Runner = <T>(work: () => Promise<T>) => Promise<T>;

type Start = (options: Options, emit: (json: string) => void) => Promise<string>;

/** A chat with a cache of its own. All of a model's share its weights, and answer in turn. */
export class Conversation extends Handle {
  /** Edit these freely: the cache serves as far as the text has stayed the same. */
  messages: Message[];
  tools: Tool[];
  variables: Record<string, unknown>;
  #native: Native;
  #run: Runner;
  #disposal = new AbortController();

  /** @internal */
  constructor(native: Native, run: Runner, { messages = [], tools = [], variables = {} }: ConversationOptions) {
    super("conversation", () => text.free(native));
    this.messages = messages.map((own) => ({ ...own }));
    this.tools = [...tools];
    this.variables = { ...variables };
    this.#native = native;
    this.#run = run;
  }

  /**
   * Adds what the user says, and replies.
   *
   * @example
   * const answer = await conversation.say("Name a planet.").text();
   */
  say(content: string, options: GenerateOptions = {}): Generation {
    return this.#replyAfter([{ role: "user", content: stringOf("a message", content) }], options);
  }

  /** The model's next message, which is added to `messages` as it is written. Its reasoning and calls come apart from its text. */
  reply(options: GenerateOptions = {}): Generation {
    return this.#replyAfter([], options);
  }

  /** Another that goes on from here, with a copy of the cache. */
  fork(): Promise<Conversation> {
    return this.#call(async () => new Conversation(await this.#native.fork(), this.#run, this));
  }

  /** Its messages and its cache, for `LanguageModel.restore`. The crate and the command read them too. */
  save(): Promise<Uint8Array> {
    return this.#call(() => this.#native.save(chatToJson(this.messages, this)));
  }

  /** Cancels its generations, and frees its cache once they have stopped. */
  override dispose(): void {
    this.#disposal.abort();
    super.dispose();
  }

  /** @internal What follows some tokens, with all of its text as it is. */
  generate(prompt: Uint32Array, options: GenerateOptions): Generation {
    return this.#generation(options, (own, emit) => this.#native.generate(prompt, own, emit));
  }

  /** @internal */
  warmUp(prompt: Uint32Array, options: GenerateOptions): Promise<void> {
    return this.#call(() => withOptions(options, this.#disposal.signal, (own) => this.#native.warmUp(prompt, own)));
  }

  #replyAfter(said: Message[], options: GenerateOptions): Generation {
    const reply: Message = { role: "assistant", content: "" };
    const unrecorded = [...said, reply];
    const start: Start = (own, emit) => this.#native.reply(chatToJson([...this.messages, ...said], this), own, emit);
    return this.#generation(options, start, ({ text, reasoning, toolCalls }) => {
      this.messages.push(...unrecorded.splice(0));
      reply.content += text;
      if (reasoning) reply.reasoning = (reply.reasoning ?? "") + reasoning;
      if (toolCalls.length > 0) reply.toolCalls = [...(reply.toolCalls ?? []), ...toolCalls];
    });
  }

  #generation(options: GenerateOptions, start: Start, record?: (token: Token) => void): Generation {
    this.assertLive();
    checkOptions(options);
    return new Generation((emit, stop) => {
      const signal = AbortSignal.any([stop, this.#disposal.signal, options.signal ?? stop]);
      const receive = (json: string) => {
        const token: Token = JSON.parse(json);
        record?.(token);
        emit(token);
      };
      return this.#call(() => withOptions(options, signal, (own) => start(own, receive)));
    });
  }

  #call<T>(work: () => Promise<T>): Promise<T> {
    return this.queue(() => this.#run(work));
  }
}
