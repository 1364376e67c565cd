// Gradients, trainers and fine-tuning.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect } from "@playwright/test";
import { native, ROOT, test } from "./setup.js";

const near = (all: number[], digits = 4) => all.map((own) => expect.closeTo(own, digits));

test("gradients are taken twice, stopped and computed again", { tag: "@everywhere" }, async ({ page }) => {
  const got = await page.evaluate(async () => {
    const [gpu, inputs] = [await Gpu.open(), { x: { shape: ["n"] } }];
    const model = await compile(gpu, { inputs }, (g, { x }) => {
      const [slope] = g.gradients(g.recompute(() => x.sin().mul(x.stopGradient())).sum(), [x]);
      return { slope, curve: g.gradients(slope.sum(), [x])[0] };
    });
    const { slope, curve } = await model.run({ x: [0.5, 2] });
    const failing = async (build) => failureOf(async () => (await compile(gpu, { inputs }, build)).run({ x: [1, 2] }));
    const failures = [
      await failing((g, { x }) => ({ y: g.gradients(x, [x])[0] })),
      await failing((g, { x }) => ({ y: g.recompute(() => x.reshape([3])) })),
    ];
    return { slope: [...slope.data], curve: [...curve.data], failures };
  });
  expect(got).toEqual({
    slope: near([0.5, 2].map((x) => x * Math.cos(x))),
    curve: near([0.5, 2].map((x) => -x * Math.sin(x))),
    failures: [
      expect.stringMatching(/^Graph: gradients: the loss must be one/),
      expect.stringMatching(/^Graph: reshape: /),
    ],
  });
});

test("a trainer learns, survives a bad batch, and goes on from a checkpoint", { tag: "@everywhere" }, async ({
  page,
}) => {
  const got = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    const norm = { "n.weight": [1, 1], "n.bias": [0, 0], "n.running_mean": [0, 0], "n.running_var": [1, 1] };
    const options = {
      inputs: { x: { shape: ["n", 2] }, labels: { dtype: "i32", shape: ["n"] } },
      parameters: { weight: { data: [0, 0, 0, 0], shape: [2, 2] }, ...norm },
      learningRate: 0.1,
    };
    const forward = (g, { x, labels }, { weight }) => {
      const logits = g.dropout(g.batchNorm("n", x.add(g.noise.normal(x.shape).mul(0.01))), 0.1).matmul(weight);
      return labels ? { loss: logits.crossEntropy(labels).mean() } : { best: logits.argmax(1) };
    };
    const [one, other] = [await Trainer.open(gpu, options, forward), await Trainer.open(gpu, options, forward)];
    const batch = { x: [1, 0, 2, 1, 0, 1, 1, 2], labels: [0, 0, 1, 1] };
    const first = (await one.step(batch)).loss;
    await one.accumulate(batch);
    await other.restore(await one.save());
    const failures = [
      await failureOf(() => one.step({ ...batch, labels: [0, 0, 1, 2] })),
      await failureOf(() => one.step({ x: batch.x })),
      await failureOf(() => one.restore(new Uint8Array(40))),
      await failureOf(() => Trainer.open(gpu, { ...options, lr: 1 }, forward)),
    ];
    for (let step = 0; step < 10; step++) await Promise.all([one.step(batch), other.step(batch)]);
    const weights = [(await one.parameters()).weight, (await readWeights(await other.save())).weight];
    const { best } = await one.evaluate({ x: [3, 0, 0, 3] });
    return {
      first,
      failures,
      steps: other.steps,
      weights: weights.map((own) => [...own.data]),
      best: [...best.data].join(),
    };
  });
  expect(got).toMatchObject({ first: expect.closeTo(Math.LN2, 5), steps: 11, best: "0,1" });
  expect(got.weights[0]).toEqual(got.weights[1]);
  expect(got.failures).toEqual(
    [/^Data/, /^Input.*labels/, /^File/, /^Input.*lr/].map((own) => expect.stringMatching(own)),
  );
});

test("an ONNX model's weights are trained", async ({ page }) => {
  const { losses, names } = await page.evaluate(async () => {
    const { x } = await fetched("/models/dense.json");
    const options = {
      onnx: "/models/dense.onnx",
      trained: () => true,
      inputs: { x: { shape: ["n", 64] } },
      learningRate: 1e-3,
    };
    const trainer = await Trainer.open(await Gpu.open(), options, (g, { x }) => ({
      loss: g.onnx({ x }).y.abs().mean(),
    }));
    const losses = [];
    while (losses.length < 5) losses.push((await trainer.step({ x })).loss);
    return { losses, names: Object.keys(await trainer.parameters()) };
  });
  expect(losses).toEqual(losses.toSorted((a, b) => b - a));
  expect(losses[4]).toBeLessThan(0.95 * losses[0]);
  expect(names).not.toEqual([]);
});

const TEXTS = ["A cat sleeps.", "Rates rose again today."];
const KINDS = {
  qwen3: TEXTS.map((text) => ({ text })),
  "text/bert-classifier": TEXTS.map((text, label) => ({ text, label })),
};
for (const [name, data] of Object.entries(KINDS)) {
  test(`${name} is fine-tuned as it is natively, with a pause, and its files load`, { tag: "@slow" }, async ({
    page,
  }) => {
    const got = await page.evaluate(
      async ([folder, data]) => {
        const [gpu, pause] = [await Gpu.open(), new AbortController()];
        const tuner = await FineTuner.load(gpu, folder, { data, steps: 3, learningRate: 1e-2 });
        const paused = await failureOf(() => tuner.train({ signal: pause.signal, onStep: () => pause.abort() }));
        let losses: number[];
        const files = await tuner.train({ onStep: (report) => ({ losses } = report) });
        const answer =
          "label" in data[0]
            ? (await (await TextClassifier.load(gpu, files)).classify("A cat"))[0][0].score
            : await (await (await LanguageModel.load(gpu, folder)).withLora(files))
                .generate([5, 6], { temperature: 0, maxTokens: 4 })
                .text();
        const bad = await failureOf(() => FineTuner.load(gpu, folder, { data: [data[0], { txt: "" }] }));
        const other = await failureOf(() => FineTuner.load(gpu, folder, { data, file: "model.safetensors" }));
        return { paused, losses, answer, bad, other };
      },
      [`/references/${name}/`, data],
    );
    const folder = mkdtempSync(`${tmpdir()}/tilewright-`);
    writeFileSync(`${folder}/data.jsonl`, data.map((own) => JSON.stringify(own)).join("\n"));
    const flags = [
      "--data",
      `${folder}/data.jsonl`,
      "--output",
      `${folder}/out`,
      "--steps",
      "3",
      "--learning-rate",
      "0.01",
    ];
    const { losses } = native("finetune", `${ROOT}/references/${name}`, ...flags);
    const isLabelled = "label" in data[0];
    const answer = isLabelled
      ? expect.closeTo(native("classify", `${folder}/out`, "A cat").results[0][0].score, 2)
      : expect.any(String);
    rmSync(folder, { recursive: true });
    expect(got).toEqual({
      paused: expect.stringMatching(/^AbortError/),
      losses: near(losses, 2),
      answer,
      bad: expect.stringMatching(/^File: data: line 2/),
      other: expect.stringMatching(isLabelled ? /usual weights/ : /names no architecture/),
    });
  });
}
