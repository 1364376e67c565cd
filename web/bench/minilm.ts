// MiniLM on each engine, in a new browser each time, so that nothing is cached.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { type BrowserType, expect, test } from "@playwright/test";
import { ENGINES, type Inputs, type Start } from "./engines.js";

const ROOT = process.env.TILEWRIGHT_WEB_ROOT;
const MODEL = "/hub/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx";
const [ROUNDS, RUNS] = [3, 5];

interface Case {
  inputs: Inputs;
  /** From ONNX Runtime on the CPU. */
  output: number[];
}
type Figures = Record<"gzipped KB" | "first answer, ms" | "a run, ms", number>;

const median = (numbers: number[]) => numbers.sort((a, b) => a - b)[numbers.length >> 1] as number;

async function measure(chromium: BrowserType, start: Start, { inputs, output }: Case): Promise<Figures> {
  const browser = await chromium.launch();
  const page = await browser.newPage();
  await page.goto("/bench/");
  const code = new Set<string>();
  page.on("request", (request) => code.add(new URL(request.url()).pathname));

  const { first, times, answers } = await page.evaluate(
    async ({ start, model, inputs, runs }) => {
      const [times, answers] = [[] as number[], [] as Float32Array[]];
      let last = performance.now();
      const run = await start(model, inputs);
      while (times.length <= runs) {
        answers.push(await run());
        times.push(performance.now() - last);
        last = performance.now();
      }
      return { first: times.shift() as number, times, answers };
    },
    { start: await page.evaluateHandle<Start>(`(${start})`), model: MODEL, inputs, runs: RUNS },
  );
  await browser.close();

  for (const answer of answers) {
    const error = Math.hypot(...output.map((own, at) => own - Number(answer[at]))) / Math.hypot(...output);
    expect(error).toBeLessThan(1e-3);
  }
  const sizes = [...code]
    .filter((path) => /\.(m?js|wasm)$/.test(path))
    .map((path) => gzipSync(readFileSync(ROOT + path)).length);
  return { "gzipped KB": sizes.reduce((a, b) => a + b) / 1000, "first answer, ms": first, "a run, ms": median(times) };
}

for (const tokens of [16, 128]) {
  test(`MiniLM on ${tokens} tokens`, async ({ playwright }) => {
    const given: Case = JSON.parse(readFileSync(`${ROOT}/models/minilm-${tokens}.json`, "utf8"));
    const table: Record<string, Figures> = {};
    for (const [name, start] of Object.entries(ENGINES)) {
      const rounds: Figures[] = [];
      while (rounds.length < ROUNDS) rounds.push(await measure(playwright.chromium, start, given));
      const columns = Object.keys(rounds[0] as Figures) as (keyof Figures)[];
      table[name] = Object.fromEntries(
        columns.map((own) => [own, Math.round(median(rounds.map((round) => round[own])))]),
      ) as Figures;
    }
    console.table(table);
    for (const floor of ["gzipped KB", "first answer, ms"] as const) {
      expect(table.tilewright?.[floor]).toBeLessThan(Number(table["onnxruntime-web"]?.[floor]));
    }
  });
}
