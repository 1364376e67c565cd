// Images and speech, on tiny random models, against the native command.

import { expect } from "@playwright/test";
import { native, ROOT, test } from "./setup.js";

test("images are classified as they are natively, with no other module fetched", async ({ page }) => {
  const got = await page.evaluate(async () => {
    const [gpu, folder] = [await Gpu.open(), "/references/images"];
    const [turned, plain] = [await asFile(`${folder}/turned.png`), `${folder}/plain.png`];
    const results = [];
    for (const name of ["vit", "export"]) {
      const classifier = await ImageClassifier.load(
        gpu,
        `${folder}/${name}/`,
        name === "export" ? { file: "model.onnx" } : {},
      );
      results.push(await classifier.classify([turned, plain]));
    }
    const classifier = await ImageClassifier.load(gpu, `${folder}/basic/`);
    const wrong = [await asFile(`${folder}/vit/config.json`), { width: 2, height: 2, data: new Uint8Array(4) }];
    const failures = await Promise.all(wrong.map((own) => failureOf(() => classifier.classify(own))));
    const fetched = performance.getEntriesByType("resource").map(({ name }) => name.split("/").pop());
    return { results, failures, modules: fetched.filter((name) => name.endsWith(".wasm")) };
  });
  const near = (all) => all.map(({ label, score }) => ({ label, score: expect.closeTo(score, 4) }));
  const run = (...names: string[]) => native("classify", ...names.map((own) => `${ROOT}/references/images/${own}`));
  expect(got.results).toEqual(["vit", "export"].map((name) => run(name, "turned.png", "plain.png").results.map(near)));
  expect(got.failures).toEqual([expect.stringMatching(/^Input: config.json/), expect.stringMatching(/^Input.*2 × 2/)]);
  expect(got.modules).toEqual(["vision.wasm"]);
});

test("speech is transcribed as it is natively, also after a call that was stopped", async ({ page }) => {
  const got = await page.evaluate(async () => {
    const [tasks, heard, stop] = [new Set(), [], new AbortController()];
    const onProgress = ({ task }) => tasks.add(task) && task === "compiling" && stop.abort();
    const whisper = await Transcriber.load(await Gpu.open(), "/references/speech/short/", { onProgress });
    const file = "/references/speech/sentence.wav";
    const stopped = await failureOf(() => whisper.transcribe(file, { signal: stop.signal }));
    const transcript = await whisper.transcribe(file, { fallback: false, onSegment: (own) => heard.push(own) });
    const silence = await whisper.transcribe({ samples: new Float32Array(44100), sampleRate: 44100 });
    const failure = await failureOf(async () => whisper.transcribe(await asFile("/references/speech/empty.wav")));
    return { tasks: [...tasks], heard, stopped, transcript, silence, failure };
  });
  const folder = `${ROOT}/references/speech`;
  const expected = native("transcribe", `${folder}/short`, `${folder}/sentence.wav`, "--no-fallback");
  expect(expected.segments).not.toHaveLength(0);
  expect(got.transcript).toMatchObject({ ...expected, vtt: expect.stringMatching(/^WEBVTT\n\n00:00:0/) });
  expect(got.heard).toEqual(expected.segments);
  expect(got.tasks).toContain("transcribing");
  expect(got.stopped).toMatch(/^AbortError/);
  expect(got.silence).toMatchObject({ text: "", language: null, segments: [] });
  expect(got.failure).toMatch(/^Input: empty.wav/);
});

test("a pair is encoded with places that slice its strings", async ({ page }) => {
  const parts = await page.evaluate(async () => {
    const [tokenizer, texts] = [await Tokenizer.load("Xenova/all-MiniLM-L6-v2"), ["🙂 Déjà vu", "cats"]];
    const spans = tokenizer.encodeWithOffsets(...texts);
    return spans.map(({ typeId, text, start, end }) => `${typeId}${texts[text]?.slice(start, end) ?? ""}`);
  });
  expect(parts.join(" ")).toBe("0 0🙂 0Dé 0jà 0vu 0 1cats 1");
});
