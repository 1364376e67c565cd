// What graphs with gradients have beyond the core's.

import { Onnx, type Parts } from "#train";
import type { Apply, Builder } from "../builder.js";
import type { Graph, InputInfo, Random, Value } from "../graph.js";
import { openOnnx } from "../loading/onnx.js";
import type { FetchOptions, Source } from "../loading/options.js";
import type { Attempt } from "../model.js";
import { train } from "./module.js";

export interface GraphOptions<In extends string> extends FetchOptions {
  inputs: Record<In, InputInfo>;
  /** The model that `g.onnx` applies. */
  onnx?: Source;
}

/** A graph that can be differentiated. */
export interface GradientGraph extends Graph {
  /** The gradient of `loss`, which is one number, by each of the values. */
  gradients<const Values extends readonly Value[]>(loss: Value, values: Values): { [At in keyof Values]: Value };
  /** Gives what `layers` builds. A backward pass computes the values within it again, so they need not be kept. */
  recompute<T>(layers: () => T): T;
  /** The outputs of the ONNX model for these inputs. */
  onnx(inputs: Record<string, Value>): Record<string, Value>;
}

/** The graph of a trainer's forward pass. */
export interface TrainingGraph extends GradientGraph {
  /** False in an evaluation. */
  readonly isTraining: boolean;
  /** Random numbers that follow the trainer's seed and the number of the batch. */
  readonly noise: Random;
  /** While training, makes that share of the elements 0, and scales up the rest. */
  dropout(x: Value, rate: number): Value;
  /** PyTorch's, by the parameters `NAME.weight`, `NAME.bias`, `NAME.running_mean` and `NAME.running_var`. */
  batchNorm(name: string, x: Value, options?: { momentum?: number; epsilon?: number }): Value;
}

/** @internal An ONNX model, or the lack of one. */
export interface Applied {
  outputs: string[];
  /** Repeats a call for as long as it lacks bytes of the model. */
  attempt: Attempt;
}

/** @internal */
export async function addOnnx(
  parts: Parts,
  { onnx: source, ...options }: Omit<GraphOptions<string>, "inputs">,
  isTrained: (name: string, shape: number[]) => boolean = () => false,
): Promise<Applied> {
  if (source === undefined) return { outputs: [], attempt: (work) => work() };
  const { onnx, info, files } = await openOnnx(train, Onnx.open, source, options);
  try {
    train.now(() => parts.onnx(onnx, isTrained));
  } finally {
    train.free(onnx);
  }
  return { outputs: info.outputs.map(({ name }) => name), attempt: (work) => files.use(work) };
}

/** @internal */
export function gradientGraph(g: Graph, builder: Builder, { outputs }: Applied): GradientGraph {
  const list = (operation: string, ...given: unknown[]) => [builder.apply(operation, ...given) ?? []].flat();
  return {
    ...g,
    gradients: (loss, values) => list("gradients", loss, ...[values].flat()) as never,
    recompute: <T>(layers: () => T) => {
      let outcome = (): T => undefined as T;
      // What it throws is thrown from here, with its own stack.
      const run = () => {
        try {
          const built = layers();
          outcome = () => built;
        } catch (error) {
          outcome = () => {
            throw error;
          };
        }
      };
      builder.apply("recompute", (apply: Apply) => builder.within(apply, run));
      return outcome();
    },
    onnx: (inputs) =>
      Object.fromEntries(list("onnx", ...Object.entries(inputs).flat()).map((value, at) => [outputs[at], value])),
  };
}

/** @internal */
export function trainingGraph(g: GradientGraph, builder: Builder, isTraining: boolean): TrainingGraph {
  return {
    ...g,
    isTraining,
    noise: builder.random(),
    dropout: (x, rate) => builder.apply("dropout", x, rate),
    batchNorm: (name, x, { momentum = 0.1, epsilon = 1e-5 } = {}) =>
      builder.apply("runningBatchNorm", name, x, momentum, epsilon),
  };
}
