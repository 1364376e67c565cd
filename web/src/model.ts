import { Inputs, type Resident, type Session } from "#core";
import { core } from "./core.js";
import { DeviceTensor } from "./device-tensor.js";
import { TilewrightError } from "./errors.js";
import { Handle } from "./handle.js";
import { decode, type Encoded, encode, type Tensor, type TensorInfo, type TensorLike, zeros } from "./tensor.js";

/** @internal Makes one call into a session. It may repeat the call, and may give another error. */
export type Attempt = <T>(work: () => Promise<T>) => Promise<T>;

/**
 * An ONNX model or a graph, on the GPU.
 *
 * Calls that overlap are queued, and each takes its inputs as they were when it was made.
 */
export class Model<In extends string = string, Out extends string = string> extends Handle {
  readonly inputs: readonly TensorInfo[];
  /** A graph's outputs are known once it has been built. */
  readonly outputs: readonly TensorInfo[];
  #session: Session;
  #attempt: Attempt;

  /** @internal */
  constructor(session: Session, ports: Pick<Model, "inputs" | "outputs">, attempt: Attempt) {
    super("model", () => core.free(session));
    ({ inputs: this.inputs, outputs: this.outputs } = ports);
    this.#session = session;
    this.#attempt = attempt;
  }

  /** Runs it, and copies the outputs to the host. */
  run(inputs: Record<In, TensorLike | DeviceTensor>): Promise<Record<Out, Tensor>> {
    return this.#run(inputs, false, (output: Encoded) => decode(output));
  }

  /** Runs it, and leaves the outputs on the GPU. Each is the caller's to dispose of. */
  runOnDevice(inputs: Record<In, TensorLike | DeviceTensor>): Promise<Record<Out, DeviceTensor>> {
    return this.#run(inputs, true, (output: Resident) => new DeviceTensor(output));
  }

  /**
   * Uploads the weights and compiles the shaders for inputs of these shapes, which the first run would otherwise
   * do. An input whose shape is fixed can be left out.
   */
  async warmUp(shapes: Partial<Record<In, readonly number[]>> = {}): Promise<void> {
    const all = new Map(Object.entries(shapes) as [string, readonly number[]][]);
    for (const { name, shape } of this.inputs) {
      if (!all.has(name) && shape?.every((size) => typeof size === "number")) all.set(name, shape);
    }
    const tensors = Array.from(all, ([name, shape]) => zeros(label(name), shape, this.#input(name)?.dtype ?? "f32"));
    await this.#call(() => this.#session.warmUp([...all.keys()], tensors));
  }

  /** Sets every state of a graph back to zeros. */
  resetState(): Promise<void> {
    return this.#call(async () => this.#session.resetState());
  }

  #input(name: string): TensorInfo | undefined {
    return this.inputs.find((input) => input.name === name);
  }

  #call<T>(work: () => Promise<T>): Promise<T> {
    return this.queue(() => this.#attempt(() => core.call(work)));
  }

  async #run<Raw, T>(given: object, onDevice: boolean, wrap: (output: Raw) => T): Promise<Record<Out, T>> {
    if (Array.isArray(given) || ArrayBuffer.isView(given) || given instanceof DeviceTensor) {
      throw new TilewrightError("Input", `give the inputs by name, as in { ${this.inputs[0]?.name ?? "x"}: tensor }`);
    }
    const inputs = core.now(() => new Inputs());
    try {
      for (const [name, tensor] of Object.entries(given ?? {})) {
        if (tensor instanceof DeviceTensor) inputs.device(name, tensor.resident);
        else core.now(() => inputs.host(name, encode(label(name), tensor, this.#input(name))));
      }
      const outputs: [Out, Raw][] = await this.#call(() => this.#session.run(inputs, onDevice));
      return Object.fromEntries(outputs.map(([name, output]) => [name, wrap(output)])) as Record<Out, T>;
    } finally {
      core.free(inputs);
    }
  }
}

function label(name: string): string {
  return `input ${JSON.stringify(name)}`;
}
