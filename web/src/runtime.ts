// Starts a wasm module, gives it the page's device, and turns its failures into errors.

import type { GpuOptions } from "./adapter.js";
import { reasonOf, TilewrightError } from "./errors.js";
import { isFile, openFile } from "./node.js";
import { pipelineStandIn } from "./pipelines.js";
import { absolute } from "./urls.js";

/** What every module has. */
export interface Bindings<D> {
  onPanic(listener: (message: string) => void): void;
  Device: { open(options: GpuOptions): Promise<D> };
}

export interface Opened {
  gpu: GPU;
  adapter: GPUAdapter;
  device: GPUDevice;
  options: GpuOptions;
}

type Callable = (...values: unknown[]) => unknown;

export class Runtime<D> {
  #started: Promise<void> | undefined;
  #opening: Promise<unknown> = Promise.resolve();
  #offered: Opened | undefined;
  #crash: TilewrightError | undefined;
  #panic: string | undefined;
  #waiting = new Set<(error: Error) => void>();

  constructor(
    private readonly bindings: Bindings<D>,
    private readonly url: () => string | URL,
  ) {}

  /** Fetches and compiles the module, once. After a failure it tries again. */
  start(): Promise<void> {
    this.#started ??= this.#instantiate().catch((cause) => {
      this.#started = undefined;
      const message = `${this.url()} did not load: ${reasonOf(cause)}. configure() can say where it is`;
      throw new TilewrightError("Download", message, { cause, url: this.url() });
    });
    return this.#started;
  }

  /** The module's own handle to a device. */
  async open(opened: Opened): Promise<D> {
    await this.start();
    const device = this.#opening.then(() => {
      this.#offered = opened;
      return this.call(() => this.bindings.Device.open(opened.options)).finally(() => {
        this.#offered = undefined;
      });
    });
    this.#opening = device.catch(() => {});
    return device;
  }

  /** Calls into the module. */
  now<T>(work: () => T): T {
    if (this.#crash) throw this.#crash;
    try {
      return work();
    } catch (thrown) {
      throw this.#crash ?? typed(thrown);
    }
  }

  /** Calls into the module and waits. A crash leaves its promises open, so that ends the wait too. */
  call<T>(work: () => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const result = Promise.resolve(this.now(work));
      this.#waiting.add(reject);
      void result.then(resolve, (thrown) => reject(typed(thrown))).then(() => this.#waiting.delete(reject));
    });
  }

  /** After a crash, calls that will never end still borrow their objects, and freeing those would throw. */
  free(object: { free(): void }): void {
    if (!this.#crash) object.free();
  }

  async #instantiate(): Promise<void> {
    const module = await compiled(absolute(this.url()));
    const glue = this.bindings as unknown as Record<string, Callable>;
    const imports: Record<string, WebAssembly.ModuleImports> = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      imports[from] ??= {};
      imports[from][name] = this.#standIn(name) ?? (glue[name] as Callable);
    }
    const { exports } = await WebAssembly.instantiate(module, imports);
    const watched = Object.entries(exports).map(([name, own]) => [
      name,
      typeof own === "function" ? this.#watched(own as Callable) : own,
    ]);
    glue.__wbg_set_wasm?.(Object.fromEntries(watched));
    (exports.__wbindgen_start as Callable)();
    this.bindings.onPanic((message) => {
      this.#panic = message;
    });
  }

  /** wgpu cannot adopt a device, so its search for one, which starts from a window, finds the one that is open. */
  #standIn(name: string): Callable | undefined {
    if (name.startsWith("__wbg_Window_")) return () => true;
    if (name.startsWith("__wbg_navigator_")) return () => ({ gpu: this.#offered?.gpu });
    // Dawn's sets of features can be iterated, but have no such method.
    if (name.startsWith("__wbg_values_")) return (set) => Array.from(set as Iterable<unknown>).values();
    if (name.startsWith("__wbg_requestAdapter_")) return async () => this.#offered?.adapter;
    if (name.startsWith("__wbg_requestDevice_")) return async () => this.#offered?.device;
    return pipelineStandIn(name) as Callable | undefined;
  }

  #watched(exported: Callable): Callable {
    return (...values) => {
      try {
        return exported(...values);
      } catch (cause) {
        if (cause instanceof WebAssembly.RuntimeError) {
          const reason = this.#panic ?? "it may have run out of memory";
          this.#crash ??= new TilewrightError("Internal", `tilewright has crashed: ${reason}`, { cause });
          for (const reject of this.#waiting) reject(this.#crash);
        }
        throw cause;
      }
    };
  }
}

async function compiled(url: URL): Promise<WebAssembly.Module> {
  if (isFile(url)) return WebAssembly.compile(await ((await openFile(url, true)) as Blob).arrayBuffer());
  const response = await fetch(url);
  if (!response.ok) throw new Error(`status ${response.status}`);
  // Not every server knows the type, and compiling while it downloads needs it.
  const headers = { "content-type": "application/wasm" };
  const isTyped = response.headers.get("content-type") === headers["content-type"];
  return WebAssembly.compileStreaming(isTyped ? response : new Response(response.body, { headers }));
}

function typed(thrown: unknown): unknown {
  const isNative = thrown instanceof Error && "kind" in thrown && !(thrown instanceof TilewrightError);
  return isNative ? new TilewrightError(String(thrown.kind), thrown.message) : thrown;
}
