import type { Progress } from "tilewright";
import { element, find, messageOf } from "./elements.js";

/** One part of the page, with a line for its progress, results and errors. */
export class Panel {
  readonly section: HTMLElement;
  #status = element("p", "status");

  constructor(id: string) {
    this.section = find(document, `#${id}`);
    this.section.append(this.#status);
    this.#status.role = "status";
    this.find<HTMLFieldSetElement>("fieldset").disabled = false;
  }

  get isBusy(): boolean {
    return this.section.ariaBusy === "true";
  }

  find<E extends HTMLElement = HTMLElement>(selector: string): E {
    return find(this.section, selector);
  }

  say(text: string, isError = false): void {
    this.#status.classList.toggle("error", isError);
    this.#status.textContent = text;
  }

  onProgress = ({ task, done, total }: Progress): void => {
    const megabytes = `${Math.round(done / 1e6)} of ${Math.round(total / 1e6)} MB`;
    if (task === "compiling") this.say(`Compiling shaders: ${done} of ${total}`);
    else this.say(`${task === "downloading" ? "Downloading" : "Copying to the GPU"}: ${megabytes}`);
    this.#status.append(Object.assign(element("progress", ""), { max: total || 1, value: done }));
  };

  /** Shows what `work` gives, or its error. While it runs, other work is ignored. */
  async run(work: () => Promise<string>): Promise<void> {
    if (this.isBusy) return;
    this.section.ariaBusy = "true";
    try {
      this.say(await work());
    } catch (error) {
      this.say(messageOf(error), true);
    } finally {
      this.section.ariaBusy = "false";
    }
  }

  onSubmit(handle: () => void): void {
    this.find("form").addEventListener("submit", (event) => {
      event.preventDefault();
      handle();
    });
  }
}
