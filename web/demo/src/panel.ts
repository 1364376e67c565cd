import type { Progress } from "tilewright";
import { element, find } from "./elements.js";
import { explained, sizes } from "./messages.js";

export type Work = (signal: AbortSignal) => Promise<string>;

/** One part of the page. It does one piece of work at a time, and has a line for its progress, results and errors. */
export class Panel {
  readonly section: HTMLElement;
  #status = element("p", "status");
  /** Of the newest work, until that ends or is stopped. */
  #wanted: AbortController | undefined;
  /** Of the work that has begun last. It may have been stopped, and still be winding down. */
  #running: AbortSignal | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #onBusy = (_: boolean) => {};

  constructor(id: string) {
    this.section = find(document, `#${id}`);
    this.section.append(this.#status);
    this.#status.role = "status";
    this.find<HTMLFieldSetElement>("fieldset").disabled = false;
  }

  get isBusy(): boolean {
    return this.#wanted !== undefined;
  }

  find<E extends HTMLElement = HTMLElement>(selector: string): E {
    return find(this.section, selector);
  }

  show(...contents: (Node | string)[]): void {
    this.#status.classList.remove("error");
    this.#status.replaceChildren(...contents);
  }

  /** For work to call. Once it is stopped, it has no more say. */
  say(...contents: (Node | string)[]): void {
    if (!this.#running?.aborted) this.show(...contents);
  }

  onProgress = ({ task, done, total }: Progress): void => {
    const texts: Record<string, string> = {
      downloading: `Downloading: ${sizes(done, total)}`,
      uploading: `Copying to the GPU: ${sizes(done, total)}`,
      compiling: `Compiling shaders: ${done} of ${total}`,
    };
    const text = texts[task] ?? `Working: ${Math.round((100 * done) / (total || 1))}%`;
    this.say(text, Object.assign(element("progress", ""), { max: total || 1, value: done }));
  };

  /** Stops any earlier work, and shows what `work` gives or its error. After a failed download, a button calls `retry`. */
  async run(work: Work, retry = (): unknown => this.run(work)): Promise<void> {
    const { signal } = this.#want(new AbortController());
    const outcome = this.#queue.then(() => {
      this.#running = signal;
      signal.throwIfAborted();
      return work(signal);
    });
    this.#queue = outcome.catch(() => {});
    try {
      this.say(await outcome);
    } catch (error) {
      if (!signal.aborted) this.#fail(error, retry);
    }
    if (!signal.aborted) this.#want(undefined, false);
  }

  stop(): void {
    this.#want(undefined);
  }

  onSubmit(handle: () => void): void {
    this.find("form").addEventListener("submit", (event) => {
      event.preventDefault();
      handle();
    });
  }

  /** The same, but while there is work, the form's button stops it. */
  onSubmitOrStop(handle: () => void): void {
    const button = this.find<HTMLButtonElement>("button[type=submit]");
    const label = button.textContent;
    this.#onBusy = (isBusy) =>
      Object.assign(button, {
        textContent: isBusy ? "Stop" : label,
        className: isBusy ? "stops" : "",
        formNoValidate: isBusy,
      });
    this.onSubmit(() => {
      if (!this.isBusy) return handle();
      this.stop();
      this.show("Stopped.");
    });
  }

  #want<C extends AbortController | undefined>(next: C, aborts = true): C {
    if (aborts) this.#wanted?.abort();
    this.#wanted = next;
    this.section.ariaBusy = `${this.isBusy}`;
    this.#onBusy(this.isBusy);
    return next;
  }

  #fail(error: unknown, retry: () => unknown): void {
    const { text, canRetry } = explained(error);
    const button = Object.assign(element("button", "quiet", "Try again"), { type: "button", onclick: retry });
    this.show(text, ...(canRetry ? [button] : []));
    this.#status.classList.add("error");
  }
}
