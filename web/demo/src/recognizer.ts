// The network that reads digits, with one more class that it learns here.

import type { Gpu, Progress, Tensor } from "tilewright";
import { readWeights, Trainer } from "tilewright/train";
import file from "./digits.safetensors?url";
import { SIDE } from "./pad.js";

export const DIGITS = 10;
const [STEPS, DIGITS_EACH_STEP, DRAWINGS_EACH_STEP] = [60, 20, 8];

/** Only the new class's own weights are trained, so that a few drawings cannot make it forget the digits. */
export class Recognizer {
  #drawings: Float32Array[] = [];

  private constructor(
    private readonly trainer: Trainer<"images" | "labels">,
    /** The digits, in turns. It goes over them again while it learns, as examples of what the symbol is not. */
    private readonly digits: Float32Array,
  ) {}

  static async load(gpu: Gpu, onProgress: (progress: Progress) => void): Promise<Recognizer> {
    const weights = await readWeights(file);
    const features = weights["head.weight"]?.shape[1] as number;
    const trainer = await Trainer.open(
      gpu,
      {
        inputs: { images: { shape: ["batch", 1, SIDE, SIDE] }, labels: { dtype: "i32", shape: ["batch"] } },
        parameters: { weight: { data: new Float32Array(features), shape: [features, 1] }, bias: [0] },
        learningRate: 5e-3,
        onProgress,
      },
      (g, { images, labels }, { weight, bias }) => {
        const stored = (name: string) => g.constant(weights[name] as Tensor);
        let x = images;
        for (const layer of [0, 1, 2]) {
          const norm = (part: string) => stored(`norm${layer}.${part}`);
          x = x.conv(stored(`conv${layer}.weight`), { padding: 1 });
          x = x.batchNorm(norm("weight"), norm("bias"), norm("running_mean"), norm("running_var"), 1e-5);
          x = x.relu().maxPool([2, 2], { stride: 2 });
        }
        x = x.reshape([-1, features]);
        const digits = x.matmul(stored("head.weight").transpose(0, 1)).add(stored("head.bias"));
        const all = g.concat(1, [digits, g.dropout(x, 0.2).matmul(weight).add(bias)]);
        return g.isTraining
          ? { loss: all.crossEntropy(labels).mean() }
          : { digits: digits.softmax(1), all: all.softmax(1) };
      },
    );
    return new Recognizer(
      trainer,
      Float32Array.from(weights.images?.data as Uint8Array, (ink) => ink / 255),
    );
  }

  /** That of each digit, and then that of the symbol if it has learnt one. */
  async chances(images: Float32Array): Promise<Float32Array> {
    const { digits, all } = await this.trainer.evaluate({ images });
    return (this.#drawings.length ? all : digits)?.data as Float32Array;
  }

  /** Adds drawings of the symbol, and learns from all so far. */
  async learn(drawings: Float32Array[], onStep: (done: number, total: number) => void): Promise<void> {
    this.#drawings.push(...drawings);
    const labels = Array.from({ length: DIGITS_EACH_STEP + DRAWINGS_EACH_STEP }, (_, at) =>
      at < DIGITS_EACH_STEP ? at % DIGITS : DIGITS,
    );
    const [images, digitsLength] = [new Float32Array(labels.length * SIDE ** 2), DIGITS_EACH_STEP * SIDE ** 2];
    for (let step = 0; step < STEPS; step++) {
      const first = (step * digitsLength) % this.digits.length;
      images.set(this.digits.subarray(first, first + digitsLength));
      for (let at = digitsLength; at < images.length; at += SIDE ** 2) {
        images.set(this.#drawings[Math.floor(Math.random() * this.#drawings.length)] as Float32Array, at);
      }
      await this.trainer.step({ images, labels });
      onStep(step + 1, STEPS);
    }
  }
}
