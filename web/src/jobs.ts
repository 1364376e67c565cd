// What the jobs share, whichever wasm module has them.

import type { Gpu, Held } from "./gpu.js";
import { type Files, filesOf } from "./loading/files.js";
import type { LoadOptions, Source } from "./loading/options.js";
import type { Runtime } from "./runtime.js";

export interface Label {
  label: string;
  score: number;
}

export interface CallOptions {
  /** Stops the call, which then rejects with the signal's reason. The model can be used again. */
  signal?: AbortSignal;
}

interface Freed {
  free(): void;
}

/** @internal */
export interface Cancel extends Freed, Disposable {
  cancel(): void;
}

/** @internal What a job's module has for it. */
export interface Job<Device, Native> {
  runtime: Runtime<Device>;
  Cancel: new () => Cancel;
  open(device: Device, files: Files, options: object): Native;
  /** The files that it will ask for: its usual weights, and then the others. */
  files: string[];
}

/** @internal */
export interface Loaded<Native> extends Freed {
  call<T>(work: (native: Native, cancel: Cancel) => Promise<T>, signal?: AbortSignal): Promise<T>;
}

/** @internal */
export async function openJob<Device extends Held, Native extends Freed>(
  { runtime, Cancel, open, files: [weights, ...others] }: Job<Device, Native>,
  gpu: Gpu,
  source: Source,
  options: LoadOptions,
): Promise<Loaded<Native>> {
  const [files, file] = filesOf(source, options, true);
  files.prefetch([file ?? (weights as string), ...others]);
  const device = await gpu.deviceFor(runtime);
  await files.prefetched();
  const native = await files.open(() => runtime.now(() => open(device, files, { ...options, file })));
  const call: Loaded<Native>["call"] = async (work, signal) => {
    signal?.throwIfAborted();
    const cancel = runtime.now(() => new Cancel());
    const stop = () => cancel.cancel();
    signal?.addEventListener("abort", stop);
    try {
      return await files.use(() => runtime.call(() => work(native, cancel)));
    } finally {
      signal?.removeEventListener("abort", stop);
      runtime.free(cancel);
      signal?.throwIfAborted();
    }
  };
  return { call, free: () => runtime.free(native) };
}
