import type { ToolCall } from "./chat.js";

export interface Token {
  id: number;
  /** The whole characters that it adds to the answer. What may yet become a stop text comes with a later token. */
  text: string;
  /** In a conversation's reply: the same, for the reasoning. */
  reasoning: string;
  /** In a conversation's reply: the calls that it completes. */
  toolCalls: ToolCall[];
  /** These two are there with the option `logProbabilities`. */
  logProbability?: number;
  likeliest?: { id: number; logProbability: number }[];
}

export type StopReason = "end_of_text" | "max_tokens" | "context_full" | "cancelled" | "stop_text" | (string & {});

/** @internal Hands each token to `emit` until it ends or is stopped. */
export type Producer = (emit: (token: Token) => void, stop: AbortSignal) => Promise<StopReason>;

/** An answer as it is written. The GPU does not wait for a slow reader, and leaving the loop stops it. */
export class Generation implements AsyncIterableIterator<Token> {
  #stopReason: StopReason | undefined;
  #stop = new AbortController();
  #tokens: AsyncGenerator<Token, undefined>;

  /** @internal */
  constructor(produce: Producer) {
    this.#tokens = this.#stream(produce);
  }

  /** Why it ended, once it has. */
  get stopReason(): StopReason | undefined {
    return this.#stopReason;
  }

  next(): Promise<IteratorResult<Token, undefined>> {
    return this.#tokens.next();
  }

  return(): Promise<IteratorResult<Token, undefined>> {
    this.#stop.abort();
    return this.#tokens.return(undefined);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  /** All that is left of the answer. */
  async text(): Promise<string> {
    let whole = "";
    for await (const { text } of this) whole += text;
    return whole;
  }

  async *#stream(produce: Producer): AsyncGenerator<Token, undefined> {
    const ready: Token[] = [];
    let [wake, hasEnded] = [() => {}, false];
    const emit = (token: Token) => {
      ready.push(token);
      wake();
    };
    const end = () => {
      hasEnded = true;
      wake();
    };
    const produced = produce(emit, this.#stop.signal);
    produced.then(end, end);
    try {
      while (ready.length > 0 || !hasEnded) {
        const token = ready.shift();
        if (token) yield token;
        else
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
      }
    } finally {
      this.#stopReason = await produced;
    }
  }
}
