import { Parts, type Session } from "#train";
import { recipeOf } from "../builder.js";
import type { Gpu } from "../gpu.js";
import type { Value } from "../graph.js";
import { Handle } from "../handle.js";
import type { Attempt } from "../model.js";
import type { Tensor, TensorInfo, TensorLike } from "../tensor.js";
import { addOnnx, type GradientGraph, type GraphOptions, gradientGraph } from "./graph.js";
import { tensorsOf, train, withInputs } from "./module.js";

/** A graph with gradients, on the GPU. Calls that overlap are queued. */
export class GradientModel<In extends string = string, Out extends string = string> extends Handle {
  /** @internal */
  constructor(
    private readonly session: Session,
    readonly inputs: readonly TensorInfo[],
    private readonly attempt: Attempt,
  ) {
    super("model", () => train.free(session));
  }

  run(inputs: Record<In, TensorLike>): Promise<Record<Out, Tensor>> {
    return withInputs(this.inputs, inputs, async (own) =>
      tensorsOf<Out>(await this.queue(() => this.attempt(() => train.call(() => this.session.run(own, false))))),
    );
  }
}

/**
 * As `gpu.compile`, for a graph that takes gradients. Its first run builds it.
 *
 * @example
 * const model = await compile(gpu, { inputs: { x: { shape: [3] } } }, (g, { x }) => ({
 *   slope: g.gradients(x.sin().sum(), [x])[0],
 * }));
 */
export async function compile<In extends string, Out extends string>(
  gpu: Gpu,
  { inputs, ...options }: GraphOptions<In>,
  build: (g: GradientGraph, inputs: Record<In, Value>) => Record<Out, Value>,
): Promise<GradientModel<In, Out>> {
  const device = await gpu.deviceFor(train);
  const parts = train.now(() => new Parts());
  try {
    const onnx = await addOnnx(parts, options);
    const recipe = recipeOf(train, inputs, (g, values, builder) => build(gradientGraph(g, builder, onnx), values));
    const session = train.now(() => parts.compile(device, recipe.buildOnce));
    return new GradientModel(session, recipe.inputs, (work) => onnx.attempt(() => recipe.attempt(work)));
  } finally {
    train.free(parts);
  }
}
