import * as bindings from "#finetune";
import { refuseUnknown, TilewrightError } from "./errors.js";
import type { Gpu } from "./gpu.js";
import { Handle } from "./handle.js";
import { type Files, filesOf } from "./loading/files.js";
import type { LoadOptions, Source } from "./loading/options.js";
import { FETCH_OPTIONS } from "./loading/sources.js";
import { Runtime } from "./runtime.js";
import { settings } from "./settings.js";

const runtime = new Runtime(bindings, () => settings.finetuneWasm ?? new URL("./finetune.wasm", import.meta.url));
const OPTIONS = `data steps batchSize learningRate rank recompute seed quantize precision ${FETCH_OPTIONS}`;
const FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"];

/** For a language model, a chat as OpenAI's API has it, or a text. For an encoder, a text with its label. */
export type Example = { messages: readonly object[] } | { text: string; label?: string | number | boolean };

/** The defaults are those of the command. */
export interface FineTuneOptions extends Omit<LoadOptions, "externalData"> {
  /** The examples, or a file of JSON Lines that has them. */
  data: readonly Example[] | Blob;
  steps?: number;
  /** How many examples each step learns from. */
  batchSize?: number;
  learningRate?: number;
  /** Of a LoRA. */
  rank?: number;
  /** Packs a language model's float weights, to save memory. */
  quantize?: "q8_0" | "q4_0";
  /** Whether a backward pass computes each layer again. By default, it does where that saves much. */
  recompute?: boolean;
  seed?: number;
}

/** How far a fine-tuning has come. A loss that is not finite is null. */
export interface FineTuneReport {
  /** How many steps it takes in all. */
  steps: number;
  /** That of each step so far. */
  losses: (number | null)[];
  /** That of the examples that are kept aside. */
  validationLosses: { step: number; loss: number | null }[];
  /** The numbers of those examples, from 1. */
  linesKeptAside: number[];
  /** The steps that changed nothing, because their loss or gradients were not finite. */
  skippedSteps: number;
}

export interface FineTuneCall {
  onStep?: (report: FineTuneReport) => void;
  /** Stops it between two steps. Another call goes on from there. */
  signal?: AbortSignal;
}

/** Fine-tunes a model on examples. A language model gets a LoRA, and a text encoder becomes a classifier. */
export class FineTuner extends Handle {
  private constructor(
    private readonly native: bindings.FineTuner,
    private readonly files: Files,
  ) {
    super("fine-tuner", () => runtime.free(native));
  }

  /** Checks every example, and loads a GGUF file or a model as transformers saves it. */
  static async load(gpu: Gpu, source: Source, options: FineTuneOptions): Promise<FineTuner> {
    refuseUnknown(options, OPTIONS);
    const { data, steps, batchSize, learningRate, rank, recompute, seed, ...loading } = { ...options };
    const [name, lines] = await linesOf(data);
    const device = await gpu.deviceFor(runtime);
    const examples = runtime.now(() => new bindings.Examples(name, lines));
    try {
      const [files, file] = filesOf(source, loading, false);
      files.prefetch(file ? [file] : FILES);
      await files.prefetched();
      const named = { ...options, baseName: files.isOnHub ? files.name : undefined };
      const open = () => runtime.now(() => bindings.FineTuner.open(device, files, file, examples, named));
      return new FineTuner(await files.open(open), files);
    } finally {
      runtime.free(examples);
    }
  }

  /** Takes the steps that are left. The files that it gives are a source for `model.withLora` or `TextClassifier.load`. */
  async train(call: FineTuneCall = {}): Promise<File[]> {
    refuseUnknown(call, "onStep signal");
    const patiently = <T>(work: () => Promise<T>) => this.files.use(() => runtime.call(work));
    return this.queue(async () => {
      while (!this.native.isFinished()) {
        call.signal?.throwIfAborted();
        await patiently(() => this.native.advance());
        call.onStep?.(JSON.parse(this.native.report()));
      }
      return (await patiently(() => this.native.files())).map(([name, bytes]) => new File([bytes], name));
    });
  }
}

/** With a name for messages. */
async function linesOf(data: FineTuneOptions["data"]): Promise<[string, string]> {
  if (data instanceof Blob) return [data instanceof File ? data.name : "data", await data.text()];
  if (Array.isArray(data)) return ["data", Array.from(data, (own) => JSON.stringify(own ?? null)).join("\n")];
  throw new TilewrightError("Input", "the option data must be a list of examples, or a file of JSON Lines");
}
