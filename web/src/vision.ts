export type { CallOptions, Label } from "./jobs.js";
export { ImageClassifier } from "./vision/classifier.js";
export type { Picture, Pixels } from "./vision/pixels.js";
