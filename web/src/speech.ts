export type { Samples, Sound } from "./speech/samples.js";
export { type Segment, type TranscribeOptions, Transcriber, type Transcript } from "./speech/transcriber.js";
