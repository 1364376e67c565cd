import { type Inputs, type Trainer as Native, Parts } from "#train";
import { recipeOf } from "../builder.js";
import { refuseUnknown, TilewrightError } from "../errors.js";
import type { Gpu } from "../gpu.js";
import type { Value } from "../graph.js";
import { Handle } from "../handle.js";
import { FETCH_OPTIONS } from "../loading/sources.js";
import type { Attempt } from "../model.js";
import { encode, type Tensor, type TensorInfo, type TensorLike } from "../tensor.js";
import { addOnnx, type GraphOptions, gradientGraph, type TrainingGraph, trainingGraph } from "./graph.js";
import { tensorsOf, train, withInputs } from "./module.js";

/** The optimisers and their defaults are PyTorch's. */
export interface TrainOptions<In extends string, Name extends string> extends GraphOptions<In> {
  /** What is trained, as it starts. A name that ends in `running_mean` or `running_var` is a batch norm's statistic. */
  parameters?: Record<Name, TensorLike>;
  /** Which float weights of the ONNX model are trained too. By default, none. */
  trained?: (name: string, shape: number[]) => boolean;
  learningRate: number;
  /** By default, "adamw". */
  optimizer?: "adamw" | "sgd";
  momentum?: number;
  betas?: readonly [number, number];
  epsilon?: number;
  weightDecay?: number;
  /** Scales the gradients down where the norm of all of them together is more than this. */
  clipNorm?: number;
  /** With "f16", products are of f16 and the parameters stay f32. */
  precision?: "f32" | "f16";
  seed?: number;
}

export interface StepReport {
  /** The mean of its batches' losses, before the update. */
  loss: number;
  gradientNorm: number;
  /** Whether the loss or a gradient was not finite, so that nothing has changed. */
  isSkipped: boolean;
  outputs: Record<string, Tensor>;
}

const FETCHING = `onnx externalData ${FETCH_OPTIONS}`.split(" ");
const OPTIONS =
  "inputs parameters trained learningRate optimizer momentum betas epsilon weightDecay clipNorm precision seed";

/** Trains a model, whose parameters stay on the GPU. Calls that overlap are queued. */
export class Trainer<In extends string = string> extends Handle {
  #steps = 0;

  private constructor(
    private readonly native: Native,
    readonly inputs: readonly TensorInfo[],
    /** That of the steps that are asked for from now on. Changing it costs nothing. */
    public learningRate: number,
    private readonly attemptFor: (isTraining: boolean) => Attempt,
  ) {
    super("trainer", () => train.free(native));
  }

  /**
   * `forward` gives the outputs, of which `loss` is what training makes smaller. It is called for each new set of input
   * shapes, and apart for evaluations.
   *
   * @example
   * const options = { inputs: { x: { shape: ["n"] }, y: { shape: ["n"] } }, parameters: { slope: [0] }, learningRate: 0.1 };
   * const trainer = await Trainer.open(gpu, options, (g, { x, y }, { slope }) => ({ loss: x.mul(slope).sub(y).abs().mean() }));
   */
  static async open<In extends string, Name extends string = never>(
    gpu: Gpu,
    options: TrainOptions<In, Name>,
    forward: (
      g: TrainingGraph,
      inputs: Record<In, Value>,
      parameters: Record<Name, Value>,
    ) => Partial<Record<string, Value>>,
  ): Promise<Trainer<In>> {
    refuseUnknown(options, [OPTIONS, ...FETCHING].join(" "));
    const given = Object.entries<TensorLike>(options.parameters ?? {});
    const device = await gpu.deviceFor(train);
    const parts = train.now(() => new Parts());
    try {
      for (const [name, tensor] of given) {
        train.now(() => parts.parameter(name, encode(`parameter ${JSON.stringify(name)}`, tensor)));
      }
      const fetching = Object.entries(options).filter(([name]) => FETCHING.includes(name));
      const onnx = await addOnnx(parts, Object.fromEntries(fetching), options.trained);
      let isTraining = true;
      const recipe = recipeOf(train, options.inputs, (plain, inputs, builder) => {
        const g = trainingGraph(gradientGraph(plain, builder, onnx), builder, isTraining);
        return forward(
          g,
          inputs,
          Object.fromEntries(given.map(([name]) => [name, builder.apply("parameter", name)])) as never,
        ) as never;
      });
      const native = train.now(() => parts.trainer(device, recipe.buildOnce, options));
      return new Trainer(native, recipe.inputs, options.learningRate, (trains) => (work) => {
        isTraining = trains;
        return onnx.attempt(() => recipe.attempt(work));
      });
    } finally {
      train.free(parts);
    }
  }

  /** How many steps it has taken or skipped. A checkpoint has that too. */
  get steps(): number {
    return this.#steps;
  }

  /** Learns from a batch, and from any that were accumulated, by the mean of their gradients. */
  async step(batch: Record<In, TensorLike>): Promise<StepReport> {
    const rate = this.learningRate;
    const report = await this.#learn(batch, (own) => {
      this.native.setLearningRate(rate);
      return this.native.step(own);
    });
    return { ...report, outputs: tensorsOf(report.outputs) };
  }

  /** Keeps a batch's gradients for the next step, and gives its loss. */
  accumulate(batch: Record<In, TensorLike>): Promise<number> {
    return this.#learn(batch, (own) => this.native.accumulate(own));
  }

  /** The outputs, with no dropout and with the running statistics. An input that is left out is undefined in `forward`. */
  async evaluate(batch: Partial<Record<In, TensorLike>>): Promise<Record<string, Tensor>> {
    return tensorsOf(await withInputs(this.inputs, batch, (own) => this.#call(() => this.native.evaluate(own), false)));
  }

  /** Copies the parameters to the host. */
  async parameters(): Promise<Record<string, Tensor<"f32">>> {
    return tensorsOf(await this.#call(() => this.native.parameters())) as Record<string, Tensor<"f32">>;
  }

  /** A checkpoint, for a file or IndexedDB. It is a safetensors file, which the crate reads too. */
  save(): Promise<Uint8Array> {
    return this.#call(() => this.native.save());
  }

  /** Goes on from a checkpoint of the same parameters and optimiser. After an error, nothing has changed. */
  async restore(checkpoint: Uint8Array | ArrayBuffer): Promise<void> {
    const bytes = new Uint8Array(checkpoint).slice();
    await this.#call(() => this.native.restore(bytes));
  }

  async #learn<T>(batch: Record<string, TensorLike>, work: (inputs: Inputs) => Promise<T>): Promise<T> {
    const missing = this.inputs.find(({ name }) => !batch?.[name]);
    if (missing) throw new TilewrightError("Input", `input ${JSON.stringify(missing.name)}: it is missing`);
    return withInputs(this.inputs, batch, (own) => this.#call(() => work(own)));
  }

  #call<T>(work: () => Promise<T>, isTraining = true): Promise<T> {
    return this.queue(async () => {
      const result = await this.attemptFor(isTraining)(() => train.call(work));
      this.#steps = this.native.steps();
      return result;
    });
  }
}
