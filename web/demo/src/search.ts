import type { Gpu } from "tilewright";
import { Embedder, type Embeddings } from "tilewright/text";
import { bar, rounded } from "./elements.js";
import { keepForOffline } from "./offline.js";
import type { Panel } from "./panel.js";
import { timed } from "./timing.js";

const MODEL = "Xenova/all-MiniLM-L6-v2";
const SHOWN = 6;

export function setUpSearch(gpu: Gpu, panel: Panel): void {
  const [query, editor] = [panel.find<HTMLInputElement>("input"), panel.find<HTMLTextAreaElement>("textarea")];
  const sentences = () => editor.value.split("\n").filter((line) => line.trim());
  const show = (rows: HTMLElement[]) => panel.find(".matches").replaceChildren(...rows.slice(0, SHOWN));
  let embedder: Embedder | undefined;
  let index: { texts: string[]; vectors: Embeddings } | undefined;

  async function search(signal: AbortSignal): Promise<string> {
    const texts = sentences();
    if (texts.length === 0) throw new Error("There are no sentences to search.");
    panel.say("Searching…");
    embedder ??= await Embedder.load(gpu, MODEL, { signal, onProgress: panel.onProgress });
    void keepForOffline();
    const ready = embedder;
    if (texts.join("\n") !== index?.texts.join("\n")) index = { texts, vectors: await ready.embed(texts) };
    signal.throwIfAborted();
    const [{ data: wanted }, time] = await timed(() => ready.embed(query.value));
    signal.throwIfAborted();
    const all = index.vectors.data;
    const scored = texts.map((text, row) => {
      return { text, score: wanted.reduce((sum, own, at) => sum + own * (all[row * wanted.length + at] as number), 0) };
    });
    show(scored.sort((a, b) => b.score - a.score).map(({ text, score }) => bar(text, score, score.toFixed(2))));
    return `The query took ${rounded(time)} ms.`;
  }

  panel.onSubmitOrStop(() => panel.run(search));
  show(sentences().map((text) => bar(text, 0, "")));
}
