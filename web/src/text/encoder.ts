// What the jobs of a text encoder share.

import { Cancel, type Device } from "#text";
import type { Job } from "../jobs.js";
import { stringOf, text } from "./module.js";

/** @internal `more` are further files that it will ask for. */
export function encoderJob<Native>(open: Job<Device, Native>["open"], more: string[] = []): Job<Device, Native> {
  const files = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "config.json", ...more];
  return { runtime: text, Cancel, open, files };
}

/** @internal */
export function textsOf(texts: string | readonly string[]): string[] {
  return (Array.isArray(texts) ? texts : [texts]).map((own) => stringOf("a text", own));
}
