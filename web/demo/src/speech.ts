import type { Gpu } from "tilewright";
import { type Segment, Transcriber } from "tilewright/speech";
import { element, messageOf, rounded } from "./elements.js";
import type { Panel } from "./panel.js";
import { timed } from "./timing.js";

const MODEL = "openai/whisper-tiny";

export function setUpSpeech(gpu: Gpu, panel: Panel): void {
  const [picker, button, list] = [panel.find<HTMLInputElement>("input"), panel.find("button"), panel.find("dl")];
  let whisper: Transcriber | undefined;
  /** What the button does while it says Stop. */
  let stop: (() => void) | undefined;

  function offer(action: typeof stop): void {
    stop = action;
    button.textContent = stop ? "Stop" : "Record";
  }

  function show({ start, text }: Segment): void {
    const time = `${Math.floor(start / 60)}:${`${Math.floor(start % 60)}`.padStart(2, "0")}`;
    list.append(element("dt", "", time), element("dd", "", text));
  }

  async function transcribe(sound: Blob, signal: AbortSignal): Promise<string> {
    list.replaceChildren();
    panel.say("Listening…");
    whisper ??= await Transcriber.load(gpu, MODEL, { signal, onProgress: panel.onProgress });
    const ready = whisper;
    const [{ language }, time] = await timed(() => ready.transcribe(sound, { signal, onSegment: show }));
    if (!language) return "Nothing was said.";
    return `${new Intl.DisplayNames("en", { type: "language" }).of(language)}. It took ${rounded(time / 1000)} s.`;
  }

  async function record(signal: AbortSignal, enough: Promise<unknown>): Promise<Blob> {
    const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
      throw new Error(`The microphone cannot be used: ${messageOf(error)}.`);
    });
    try {
      signal.throwIfAborted();
      const recorder = new MediaRecorder(microphone);
      const sound = new Promise<Blob>((resolve) =>
        recorder.addEventListener("dataavailable", (own) => resolve(own.data)),
      );
      recorder.start();
      panel.say("Recording…");
      await Promise.race([enough, new Promise((resolve) => signal.addEventListener("abort", resolve))]);
      recorder.stop();
      return await sound;
    } finally {
      for (const track of microphone.getTracks()) track.stop();
    }
  }

  /** A recording is kept, so that trying again after a failed download does not ask for another. */
  function start(source: (signal: AbortSignal) => Blob | Promise<Blob>): void {
    let sound: Blob | undefined;
    void panel.run(async (signal) => {
      try {
        sound ??= await source(signal);
        signal.throwIfAborted();
        offer(() => {
          panel.stop();
          panel.show("Stopped.");
        });
        return await transcribe(sound, signal);
      } finally {
        offer(undefined);
      }
    });
  }

  picker.addEventListener("change", () => {
    const [file] = picker.files ?? [];
    picker.value = "";
    if (file) start(() => file);
  });
  button.addEventListener("click", () => {
    if (stop) stop();
    else start((signal) => record(signal, new Promise<void>(offer)));
  });
}
