import type { Gpu, Model } from "tilewright";
import network from "./digits.onnx?url";
import { bar, rounded } from "./elements.js";
import { Pad } from "./pad.js";
import type { Panel } from "./panel.js";
import { timed } from "./timing.js";

const NO_CHANCES = new Float32Array(10);

export function setUpDigit(gpu: Gpu, panel: Panel): void {
  let model: Model | undefined;

  function show(chances: Float32Array): void {
    const rows = Array.from(chances, (chance, digit) => bar(`${digit}`, chance, `${Math.round(100 * chance)}%`));
    panel.find(".chances").replaceChildren(...rows);
    panel.find("output").textContent = chances === NO_CHANCES ? "?" : `${chances.indexOf(Math.max(...chances))}`;
  }

  async function classify(): Promise<string> {
    const ready = model ?? (await gpu.load(network, { onProgress: panel.onProgress }));
    if (!model) await ready.warmUp();
    model = ready;
    const image = pad.image();
    if (!image) {
      show(NO_CHANCES);
      return "Ready.";
    }
    const [{ chances }, time] = await timed(() => ready.run({ image }));
    show(chances?.data as Float32Array);
    return `Classified in ${rounded(time)} ms.`;
  }

  // The pen does not wait for the GPU, so drawings that are already old are skipped.
  const update = () => panel.run(classify);
  const pad = new Pad(panel.find("canvas"), update);
  panel.find("button").onclick = () => pad.clear();
  show(NO_CHANCES);
  void update();
}
