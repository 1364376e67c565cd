// How to generate, and how that reaches the wasm.

import { Options } from "#text";
import { refuseUnknown } from "../errors.js";
import { toJson } from "./chat.js";
import type { LanguageModel } from "./language-model.js";
import { idsOf, stringOf, text } from "./module.js";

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
  /** Taken off the logit of each token that the answer has had: once, and for each time. */
  presencePenalty?: number;
  frequencyPenalty?: number;
  /** What is added to logits, by token. `-Infinity` bans one. */
  logitBias?: Record<number, number>;
  /** Gives each token its log-probability, and those of so many of the likeliest. */
  logProbabilities?: number;
  /** Ends the answer before such a text, no part of which is given. */
  stop?: string | readonly string[];
  /** The answer fits one of these: a JSON schema, a regular expression or a Lark grammar. */
  jsonSchema?: object;
  regex?: string;
  grammar?: string;
  /** Makes a conversation's reply be a call of the tool of this name, or of any. */
  requireCall?: string | boolean;
  /** Where guesses of the next tokens come from, which only make it faster: a small model, or the text so far. */
  draft?: LanguageModel | "ngrams";
  /** The same seed gives the same answer on the same GPU. */
  seed?: number;
  /** Ends the generation, with the stop reason "cancelled". */
  signal?: AbortSignal;
}

const NAMES =
  "maxTokens temperature topK topP minP repeatPenalty repeatWindow presencePenalty frequencyPenalty logitBias " +
  "logProbabilities stop jsonSchema regex grammar requireCall draft seed signal";

/** @internal */
export function checkOptions(options: GenerateOptions): void {
  refuseUnknown(options, NAMES);
}

/** @internal Lends `work` the wasm's form of them, which `signal` cancels. */
export async function withOptions<T>(
  { stop = [], logitBias = {}, jsonSchema, draft, ...plain }: GenerateOptions,
  signal: AbortSignal,
  work: (options: Options) => Promise<T>,
): Promise<T> {
  const model = typeof draft === "object" ? draft : undefined;
  const given = { ...plain, jsonSchema: jsonSchema && toJson(jsonSchema), draft: model ? undefined : draft };
  const stops = [stop].flat().map((own) => stringOf("a stop text", own));
  const [tokens, biases] = [idsOf(Object.keys(logitBias).map(Number)), Float32Array.from(Object.values(logitBias))];
  const options = text.now(() => new Options(given, stops, tokens, biases));
  const onAbort = () => options.cancel();
  try {
    model?.draftFor(options);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort);
    return await work(options);
  } finally {
    signal.removeEventListener("abort", onAbort);
    text.free(options);
  }
}
