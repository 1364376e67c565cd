import type { Gpu } from "tilewright";
import { bar, rounded } from "./elements.js";
import { type Kernel, kernels, samples } from "./kernels.js";
import type { Panel } from "./panel.js";
import { medianTime, timed } from "./timing.js";

const CHECKED_ELEMENTS = 64;
/** Long enough that the one wait after a batch of runs does not count. */
const SHORTEST_BATCH_MS = 50;

export function setUpBench(gpu: Gpu, panel: Panel): void {
  const [all, rates] = [kernels(gpu.adapter.software), new Map<Kernel, number>()];

  function chart(): void {
    for (const list of panel.section.querySelectorAll<HTMLElement>(".chart")) {
      const own = all
        .filter(({ unit }) => unit === list.dataset.unit)
        .map((kernel) => [kernel, rates.get(kernel) ?? 0] as const);
      const best = Math.max(...own.map(([, rate]) => rate)) || 1;
      list.replaceChildren(...own.map(([{ name }, rate]) => bar(name, rate / best, rate ? rounded(rate) : "")));
    }
  }

  panel.find("button").onclick = () =>
    panel.isBusy ||
    panel.run(async () => {
      rates.clear();
      for (const kernel of all) {
        chart();
        panel.say(`Timing ${kernel.name}…`);
        rates.set(kernel, kernel.amount / (await measure(gpu, kernel)) / 1e6);
      }
      chart();
      return `All ${all.length} results were right.`;
    });
  chart();
}

/** The milliseconds of one run, with its data on the GPU. */
async function measure(gpu: Gpu, kernel: Kernel): Promise<number> {
  using model = await gpu.compile({ x: kernel }, (g, { x }) => ({ y: kernel.build(g, x) }));
  using x = await gpu.upload(samples(kernel.shape, kernel.dtype));
  check(kernel, (await model.run({ x })).y.data as Float32Array);

  const batch = async (runs: number) => {
    for (let run = 0; run < runs; run++) (await model.runOnDevice({ x })).y.dispose();
    await gpu.wait();
  };
  let runs = 1;
  await batch(runs);
  while ((await timed(() => batch(runs)))[1] < SHORTEST_BATCH_MS) runs *= 2;
  return (await medianTime(() => batch(runs))) / runs;
}

function check(kernel: Kernel, result: Float32Array): void {
  const places = Array.from({ length: CHECKED_ELEMENTS }, () => Math.floor(Math.random() * result.length));
  const expected = places.map(kernel.expected);
  const error =
    Math.hypot(...places.map((place, at) => Number(result[place]) - Number(expected[at]))) / Math.hypot(...expected);
  if (!(error <= (kernel.dtype === "f16" ? 2e-3 : 2e-5)))
    throw new Error(`${kernel.name} is wrong on this GPU, by ${error}.`);
}
