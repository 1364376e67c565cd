import type { Resident } from "#core";
import { core } from "./core.js";
import { Handle } from "./handle.js";
import { type DType, decode, type Tensor } from "./tensor.js";

/** A tensor on the GPU. Any model of the same `Gpu` takes it as an input, with no copy. */
export class DeviceTensor extends Handle {
  readonly dtype: DType;
  readonly shape: readonly number[];
  #resident: Resident;

  /** @internal */
  constructor(resident: Resident) {
    super("tensor", () => core.free(resident));
    ({ dtype: this.dtype, shape: this.shape } = resident.described());
    this.#resident = resident;
  }

  /** @internal */
  get resident(): Resident {
    this.assertLive();
    return this.#resident;
  }

  /**
   * Its elements, in row-major order, for the page's own shaders and copies until it is disposed of. The buffer may be
   * longer. A dtype that WGSL lacks takes 32 bits an element.
   */
  get buffer(): GPUBuffer {
    return core.now(() => this.resident.buffer());
  }

  /** Copies it to the host, after the run that makes it. */
  async read(): Promise<Tensor> {
    return decode(await core.call(() => this.resident.share().read()));
  }
}
