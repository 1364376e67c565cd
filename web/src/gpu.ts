import { Onnx, Resident, Session } from "#core";
import { type AdapterInfo, type GpuOptions, requestDevice } from "./adapter.js";
import { recipeOf } from "./builder.js";
import { core } from "./core.js";
import { DeviceTensor } from "./device-tensor.js";
import type { Build, InputInfo } from "./graph.js";
import { Handle } from "./handle.js";
import { type BufferInfo, fromBuffer, fromImage, type ImageOptions, type ImageSource } from "./interop.js";
import { openOnnx } from "./loading/onnx.js";
import type { OnnxOptions, Source } from "./loading/options.js";
import { Model } from "./model.js";
import type { Opened, Runtime } from "./runtime.js";
import { encode, type TensorLike } from "./tensor.js";

/** What a `Gpu`'s models and tensors hold. */
export interface Usage {
  /** Of GPU memory. */
  bytes: number;
  /** Shaders that have been compiled. */
  pipelines: number;
}

/** @internal A GPU, as one wasm module holds it. */
export interface Held {
  usage(): Usage;
  wait(): Promise<unknown>;
}

/** An open GPU. */
export class Gpu extends Handle {
  readonly adapter: AdapterInfo;
  /** For the page to draw and compute with too. Its error handlers are the page's to set. */
  readonly device: GPUDevice;
  #opened: Opened;
  #opening = new Map<object, Promise<unknown>>();
  #devices: Held[] = [];

  private constructor(opened: Opened, adapter: AdapterInfo) {
    super("GPU", () => opened.device.destroy());
    this.#opened = opened;
    this.adapter = adapter;
    this.device = opened.device;
  }

  /** Opens the GPU, with all the limits that it has. The wasm is fetched later, beside the first model. */
  static async open(options: GpuOptions = {}): Promise<Gpu> {
    const { info, ...opened } = await requestDevice(options);
    return new Gpu({ ...opened, options: { ...options } }, info);
  }

  /** Loads an ONNX model. Its first run, or a warm-up, uploads the weights. */
  async load(source: Source, { outputs, ...options }: OnnxOptions = {}): Promise<Model> {
    this.assertLive();
    const [device, { onnx, info, files }] = await Promise.all([
      this.deviceFor(core),
      openOnnx(core, Onnx.open, source, options),
    ]);
    try {
      const names = outputs ? [outputs].flat().map(String) : info.outputs.map(({ name }) => name);
      const session = await files.open(() => core.now(() => Session.load(device, onnx, options, names)));
      const ports = { ...info, outputs: info.outputs.filter(({ name }) => names.includes(name)) };
      return new Model(session, ports, (work) => files.use(work));
    } finally {
      core.free(onnx);
    }
  }

  /**
   * Makes a model of a graph. Where every size is a number, a mistake in the graph shows here, and otherwise in
   * the run that it is built for.
   *
   * @example
   * const model = await gpu.compile({ x: { shape: ["batch", 384] } }, (g, { x }) => ({
   *   y: x.matmul(g.constant(weight)).gelu().softmax(-1),
   * }));
   */
  async compile<In extends string, Out extends string>(
    inputs: Record<In, InputInfo>,
    build: Build<In, Out>,
  ): Promise<Model<In, Out>> {
    const device = await this.deviceFor(core);
    const recipe = recipeOf(core, inputs, (g, values) => build(g, values));
    const session = await recipe.attempt(() =>
      core.call(() => Session.compile(device, recipe.buildOnce, recipe.isFixed)),
    );
    return new Model(session, recipe, recipe.attempt);
  }

  /** Copies a tensor to the GPU, as it is now. */
  async upload(tensor: TensorLike): Promise<DeviceTensor> {
    const encoded = encode("the tensor", tensor);
    encoded.bytes = encoded.bytes.slice();
    const device = await this.deviceFor(core);
    return new DeviceTensor(await core.call(() => Resident.upload(device, encoded)));
  }

  /** Makes a tensor of an image, a canvas or a video's frame as it is now, on the GPU. */
  async fromImage(source: ImageSource, options: ImageOptions = {}): Promise<DeviceTensor> {
    this.assertLive();
    return fromImage(this.device, () => this.deviceFor(core), source, options);
  }

  /** Copies a buffer of `device` to a tensor, on the GPU. The buffer is the page's again once this has resolved. */
  async fromBuffer(buffer: GPUBuffer, info: BufferInfo): Promise<DeviceTensor> {
    return fromBuffer(this.device, await this.deviceFor(core), buffer, { ...info });
  }

  /** Waits until the GPU has done all the runs that have returned. */
  async wait(): Promise<void> {
    this.assertLive();
    // The wasm's own wait is quick in Firefox too.
    await (this.#devices[0]?.wait() ?? this.device.queue.onSubmittedWorkDone());
  }

  usage(): Usage {
    const parts = this.#devices.map((device) => device.usage());
    const total = (name: keyof Usage) => parts.reduce((sum, part) => sum + part[name], 0);
    return { bytes: total("bytes"), pipelines: total("pipelines") };
  }

  /** Frees all its memory at once. Calls to its models and tensors then fail, even those that have begun. */
  override dispose(): void {
    this.#devices = [];
    super.dispose();
  }

  /** @internal This GPU, as one wasm module holds it. */
  async deviceFor<D extends Held>(runtime: Runtime<D>): Promise<D> {
    this.assertLive();
    await runtime.start();
    if (!this.#opening.has(runtime)) {
      const kept = (device: D) => {
        this.#devices.push({ usage: () => device.usage(), wait: () => runtime.call(() => device.wait()) });
        return device;
      };
      this.#opening.set(runtime, runtime.open(this.#opened).then(kept));
    }
    return this.#opening.get(runtime) as Promise<D>;
  }
}
