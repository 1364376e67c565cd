export interface Token {
  id: number;
  /** Whole characters, so it is empty for a token that is only the start of one. */
  text: string;
}

export type StopReason = "end_of_text" | "max_tokens" | "context_full" | "cancelled" | (string & {});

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
