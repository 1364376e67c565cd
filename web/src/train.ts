export { compile, type GradientModel } from "./train/gradient-model.js";
export type { GradientGraph, GraphOptions, TrainingGraph } from "./train/graph.js";
export { type StepReport, Trainer, type TrainOptions } from "./train/trainer.js";
export { readWeights } from "./train/weights.js";
