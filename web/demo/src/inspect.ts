import { type Gpu, inspect, type Model, type ModelInfo, type TensorInfo, type TensorLike } from "tilewright";
import { element, rounded } from "./elements.js";
import type { Panel } from "./panel.js";
import { medianTime, timed } from "./timing.js";

/** More than this is surely a slip of the finger. */
const MOST_ELEMENTS = 1 << 26;

export function setUpInspect(gpu: Gpu, panel: Panel): void {
  const [picker, report, zone] = [panel.find<HTMLInputElement>("input"), panel.find(".report"), panel.find(".drop")];
  /** The fields for the sizes that the model leaves open, by name. */
  const sizes = new Map<string, HTMLInputElement>();
  let model: Model | undefined;

  async function open(files: File[], signal: AbortSignal): Promise<string> {
    model?.dispose();
    model = undefined;
    report.hidden = true;
    panel.say("Reading…");
    const { name: file } = files.find(({ name }) => /\.onnx$/i.test(name)) ?? (files[0] as File);
    const info = await inspect(files, { file });
    describe(file, info);
    model = await gpu.load(files, { file, onProgress: panel.onProgress });
    return time(signal);
  }

  function describe(file: string, { inputs, outputs, operators }: ModelInfo): void {
    panel.find("h3").textContent = file;
    panel.find(".inputs").replaceChildren(...inputs.flatMap(listed));
    panel.find(".outputs").replaceChildren(...outputs.flatMap(listed));
    const counts = Object.entries(operators).sort((a, b) => b[1] - a[1]);
    panel.find(".chips").replaceChildren(...counts.map(([name, count]) => element("li", "", `${name} × ${count}`)));
    for (const field of sizes.values()) field.parentElement?.remove();
    sizes.clear();
    for (const [axis, name] of inputs.flatMap((input) => [...sizesOf(input).entries()])) {
      if (typeof name === "number" || sizes.has(name)) continue;
      const field = Object.assign(element("input", ""), {
        type: "number",
        min: 0,
        required: true,
        value: axis ? 32 : 1,
      });
      sizes.set(name, field);
      panel.find(".sizes button").before(element("label", "", name, field));
    }
    report.hidden = false;
  }

  function madeUp(input: TensorInfo): [string, TensorLike] {
    const shape = sizesOf(input).map((size) => (typeof size === "number" ? size : Number(sizes.get(size)?.value)));
    const length = shape.reduce((product, size) => product * size, 1);
    if (length > MOST_ELEMENTS) throw new Error(`${input.name} would have ${length} elements, which is too many.`);
    // A 1 is a fair token, mask and length.
    const data = input.dtype?.includes("f")
      ? new Float32Array(length).map(Math.random)
      : new Uint8Array(length).fill(1);
    return [input.name, { data, shape }];
  }

  async function time(signal: AbortSignal): Promise<string> {
    const ready = model;
    if (!ready) throw new Error("This model cannot run.");
    panel.say("Running…");
    const inputs = Object.fromEntries(ready.inputs.map(madeUp));
    const run = () => {
      signal.throwIfAborted();
      return ready.run(inputs);
    };
    const [, first] = await timed(run);
    const later = await medianTime(run);
    return `${rounded(later)} ms a run on made-up inputs, after ${rounded(first)} ms for the first.`;
  }

  function take(files: FileList | null | undefined): void {
    const chosen = Array.from(files ?? []);
    picker.value = "";
    if (chosen.length === 0) return;
    if (panel.isBusy) panel.show(`Stopping the last model, to open ${chosen[0]?.name}…`);
    void panel.run((signal) => open(chosen, signal));
  }

  picker.onchange = () => take(picker.files);
  // A file that is dropped anywhere else would replace the page.
  for (const type of ["dragover", "dragleave", "drop"] as const) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      zone.scrollIntoView({ block: "nearest" });
      take(event.dataTransfer.files);
    });
  }
  panel.onSubmit(() => panel.isBusy || panel.run(time));
}

/** With a name for each size that is open. */
function sizesOf({ name, shape }: TensorInfo): (number | string)[] {
  return (shape ?? [null]).map((size, axis) => size ?? `${name}, axis ${axis}`);
}

function listed({ name, dtype, shape }: TensorInfo): HTMLElement[] {
  const sizes = shape ? `[${shape.map((size) => size ?? "?").join(", ")}]` : "of any shape";
  return [element("dt", "", name), element("dd", "", `${dtype ?? "?"} ${sizes}`)];
}
