import * as bindings from "#speech";
import { refuseUnknown } from "../errors.js";
import type { Gpu } from "../gpu.js";
import { Handle } from "../handle.js";
import { type CallOptions, type Loaded, openJob } from "../jobs.js";
import type { LoadOptions, Source } from "../loading/options.js";
import { Runtime } from "../runtime.js";
import { settings } from "../settings.js";
import { type Sound, samplesOf } from "./samples.js";

/** About a sentence, with its times in seconds. */
export interface Segment {
  start: number;
  end: number;
  text: string;
}

export interface Transcript {
  text: string;
  /** A code such as "en", or null if none was given and nothing was said. */
  language: string | null;
  segments: Segment[];
  /** The segments as SubRip subtitles. */
  srt: string;
  /** The same as WebVTT, for a `<track>`. */
  vtt: string;
}

export interface TranscribeOptions extends CallOptions {
  /** The language that is spoken, such as "de" or "pt-BR". By default it is detected. */
  language?: string;
  /** Whether to write English, whatever is spoken. */
  translate?: boolean;
  /** False keeps a text that is unlikely or loops, which is otherwise decoded again at higher temperatures. */
  fallback?: boolean;
  /** Called with each segment as soon as it is ready. */
  onSegment?: (segment: Segment) => void;
}

const runtime = new Runtime(bindings, () => settings.speechWasm ?? new URL("./speech.wasm", import.meta.url));
const FILES = ["model.safetensors", "config.json", "tokenizer.json", "generation_config.json"];

/** Turns speech into text with timestamps, by a Whisper of any size. */
export class Transcriber extends Handle {
  #own: Loaded<bindings.Transcriber>;

  private constructor(own: Loaded<bindings.Transcriber>) {
    super("transcriber", own.free);
    this.#own = own;
  }

  /** Loads its safetensors, or else its ONNX export. The first recording uploads the weights. */
  static async load(gpu: Gpu, source: Source, options: LoadOptions = {}): Promise<Transcriber> {
    const job = { runtime, Cancel: bindings.Cancel, open: bindings.Transcriber.open, files: FILES };
    return new Transcriber(await openJob(job, gpu, source, options));
  }

  /** Calls that overlap are queued. Samples are read as it goes, so leave them as they are until it ends. */
  async transcribe(sound: Sound, options: TranscribeOptions = {}): Promise<Transcript> {
    refuseUnknown(options, "language translate fallback onSegment signal");
    const [{ onSegment, signal, ...own }, segments] = [options ?? {}, [] as Segment[]];
    const emit = (segment: Segment) => {
      segments.push(segment);
      // What a listener throws is then reported, as it is for an event.
      queueMicrotask(() => onSegment?.({ ...segment }));
    };
    return this.queue(async () => {
      const { samples, sampleRate } = await samplesOf(sound, signal);
      const rest = await this.#own.call(
        (model, cancel) => model.transcribe(samples, sampleRate, own, emit, cancel),
        signal,
      );
      return { ...rest, segments };
    });
  }
}
