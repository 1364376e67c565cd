import { Tokenizer as Native } from "#text";
import { Handle } from "../handle.js";
import { filesOf } from "../loading/files.js";
import type { FetchOptions, Source } from "../loading/options.js";
import { type ChatOptions, chatToJson, type Message } from "./chat.js";
import { idsOf, stringOf, text } from "./module.js";

/** @internal */
export const TOKENIZER_FILES = [
  "tokenizer.json",
  "tokenizer_config.json",
  "config.json",
  "chat_template.jinja",
  "special_tokens_map.json",
];

/** A token, and where it comes from. */
export interface TokenSpan {
  id: number;
  /** What an encoder takes as `token_type_ids`. */
  typeId: number;
  /** 0 for the first text and 1 for the second, or null for a mark that the tokenizer adds. */
  text: 0 | 1 | null;
  /** For that text's `slice`. */
  start: number;
  end: number;
}

/** Text to token ids and back. It needs no GPU. */
export class Tokenizer extends Handle {
  #native: Native;

  /** @internal */
  constructor(native: Native) {
    super("tokenizer", () => text.free(native));
    this.#native = native;
  }

  /** Loads the `tokenizer.json` of a model on the hub, at a URL or in its folder, or among chosen files. */
  static async load(source: Source, options: FetchOptions = {}): Promise<Tokenizer> {
    const isUrl = typeof source === "string" || source instanceof URL;
    // The file's own URL stands for its folder, where its settings are.
    const folder = isUrl ? `${source}`.replace(/(^|\/)tokenizer\.json(?=$|\?)/, "$1./") : source;
    const [files] = filesOf(folder, options, false);
    files.prefetch(TOKENIZER_FILES);
    await text.start();
    return new Tokenizer(await files.open(() => text.now(() => Native.open(files))));
  }

  /** With any marks that the model wants around a text. */
  encode(given: string): Uint32Array {
    return this.#call((native) => native.encode(stringOf("a text", given)));
  }

  /** The same for a text or a pair of them, with the place of each token. */
  encodeWithOffsets(given: string, second?: string): TokenSpan[] {
    const other = second === undefined ? undefined : stringOf("a text", second);
    return JSON.parse(this.#call((native) => native.spans(stringOf("a text", given), other)));
  }

  /** A conversation in the model's chat template, up to where its answer starts. */
  chat(messages: readonly Message[], options: ChatOptions = {}): Uint32Array {
    const chat = chatToJson(messages, options);
    return this.#call((native) => native.chat(chat));
  }

  decode(tokens: ArrayLike<number | bigint>): string {
    return this.#call((native) => native.decode(idsOf(tokens)));
  }

  #call<T>(work: (native: Native) => T): T {
    this.assertLive();
    return text.now(() => work(this.#native));
  }
}
