import { reasonOf, TilewrightError } from "../errors.js";
import { isFileSource, readMedia } from "../loading/media.js";
import type { FileSource } from "../loading/options.js";

/** One channel, from −1 to 1. */
export interface Samples {
  samples: Float32Array;
  /** In Hz. */
  sampleRate: number;
}

/** A file or URL of any format that the browser plays, or decoded sound. A worker and Node take only samples. */
export type Sound = FileSource | AudioBuffer | Samples;

/** Whisper's own, which also keeps a long recording small. */
const RATE = 16000;
const SAMPLES = "{ samples, sampleRate }, with a Float32Array and a whole number";

/** @internal */
export async function samplesOf(sound: Sound, signal: AbortSignal | undefined): Promise<Samples> {
  if (isFileSource(sound)) return mixed(await decoded(sound, signal));
  if (typeof AudioBuffer !== "undefined" && sound instanceof AudioBuffer) return mixed(sound);
  const { samples, sampleRate } = (sound ?? {}) as Samples;
  if (samples instanceof Float32Array && sampleRate === sampleRate >>> 0) return { samples, sampleRate };
  throw new TilewrightError("Input", `sound is given as a file, a URL, an AudioBuffer, or ${SAMPLES}`);
}

async function decoded(file: FileSource, signal: AbortSignal | undefined): Promise<AudioBuffer> {
  if (typeof OfflineAudioContext === "undefined") {
    throw new TilewrightError("Input", `only a page decodes sound. In a worker or in Node, give ${SAMPLES}`);
  }
  const [blob, name] = await readMedia(file, signal);
  return new OfflineAudioContext(1, 1, RATE).decodeAudioData(await blob.arrayBuffer()).catch((cause) => {
    throw new TilewrightError("Input", `${name}: ${reasonOf(cause)}`, { cause });
  });
}

function mixed(buffer: AudioBuffer): Samples {
  const channels = Array.from({ length: buffer.numberOfChannels }, (_, number) => buffer.getChannelData(number));
  const mean = (_: number, at: number) => channels.reduce((sum, own) => sum + (own[at] as number), 0) / channels.length;
  const first = channels[0] as Float32Array;
  return { samples: channels.length === 1 ? first : first.map(mean), sampleRate: buffer.sampleRate };
}
