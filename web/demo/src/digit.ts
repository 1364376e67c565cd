import type { Gpu } from "tilewright";
import { bar, rounded } from "./elements.js";
import { Pad, SIDE } from "./pad.js";
import type { Panel } from "./panel.js";
import { DIGITS, Recognizer } from "./recognizer.js";
import { timed } from "./timing.js";

const NAMES = "0123456789★";
const NO_CHANCES = new Float32Array(DIGITS);
/** How many slanted copies are made of a drawing that is to be learnt. */
const COPIES = 32;

export function setUpDigit(gpu: Gpu, panel: Panel): void {
  let recognizer: Recognizer | undefined;

  function show(chances: Float32Array): void {
    const rows = Array.from(chances, (chance, at) => bar(NAMES.charAt(at), chance, `${Math.round(100 * chance)}%`));
    panel.find(".chances").replaceChildren(...rows);
    panel.find("output").textContent =
      chances === NO_CHANCES ? "?" : NAMES.charAt(chances.indexOf(Math.max(...chances)));
  }

  async function load(): Promise<Recognizer> {
    const loaded = await Recognizer.load(gpu, panel.onProgress);
    await loaded.chances(new Float32Array(SIDE * SIDE));
    return loaded;
  }

  async function classify(): Promise<string> {
    recognizer ??= await load();
    const [ready, image] = [recognizer, pad.image()];
    if (!image) {
      show(NO_CHANCES);
      return "Ready.";
    }
    const [chances, time] = await timed(() => ready.chances(image));
    show(chances);
    return `Classified in ${rounded(time)} ms.`;
  }

  async function learn(drawings: Float32Array[]): Promise<string> {
    if (drawings.length === 0) return "Draw a symbol first.";
    recognizer ??= await load();
    const ready = recognizer;
    const [, time] = await timed(() =>
      ready.learn(drawings, (done, total) => panel.onProgress({ task: "running", done, total })),
    );
    await classify();
    return `Learnt in ${rounded(time / 1000)} s. Clear the pad and draw it again. More examples make it surer.`;
  }

  // The pen does not wait for the GPU, so drawings that are already old are skipped.
  const update = () => panel.run(classify);
  const pad = new Pad(panel.find("canvas"), update);
  panel.find("button[name=clear]").onclick = () => pad.clear();
  panel.find("button[name=learn]").onclick = () => {
    const drawings = Array.from({ length: COPIES }, () => pad.image(0.25) ?? []).flat();
    void panel.run(() => learn(drawings));
  };
  show(NO_CHANCES);
  void update();
}
