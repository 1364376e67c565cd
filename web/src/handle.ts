/// <reference lib="esnext.disposable" preserve="true" />

import { TilewrightError } from "./errors.js";

// Where a browser lacks it, this is the symbol that a compiled `using` looks for.
(Symbol as { dispose: symbol }).dispose ??= Symbol.for("Symbol.dispose");

/** Something that holds memory until it is disposed of, by hand or by `using`. */
export abstract class Handle implements Disposable {
  #name: string;
  #release: (() => void) | undefined;
  #last: Promise<unknown> = Promise.resolve();
  #waiting = 0;

  /** @internal */
  constructor(name: string, release: () => void) {
    this.#name = name;
    this.#release = release;
  }

  /** Frees it, once the calls that were already made have ended. A second time does nothing. */
  dispose(): void {
    const release = this.#release;
    this.#release = undefined;
    if (this.#waiting === 0) release?.();
    else void this.#last.then(release);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  assertLive(): void {
    if (!this.#release) throw new TilewrightError("Disposed", `the ${this.#name} has been disposed of`);
  }

  /** @internal Runs `work` after all that was queued before it, however that ends. */
  protected async queue<T>(work: () => T | Promise<T>): Promise<T> {
    this.assertLive();
    this.#waiting++;
    const result = this.#last.then(work).finally(() => this.#waiting--);
    this.#last = result.catch(() => {});
    return result;
  }
}
