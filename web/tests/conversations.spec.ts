import { expect } from "@playwright/test";
import { native, ROOT, test } from "./setup.js";

const TEMPLATE =
  "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}{{ mood }}{% for m in messages %}{{ m.content }}" +
  "{% for call in m.tool_calls %}{{ call.function.arguments.kind }}{% endfor %}\n{% endfor %}";
const PET = {
  type: "object",
  properties: { kind: { enum: ["cat", "dog"] } },
  required: ["kind"],
  additionalProperties: false,
};

test.beforeEach(({ page }) => page.route("**/qwen2/chat_template.jinja", (own) => own.fulfill({ body: TEMPLATE })));

test("a fork and a saved conversation go on as the original does, and another model refuses it", async ({ page }) => {
  const { answers, chats, refusal } = await page.evaluate(async () => {
    const gpu = await Gpu.open();
    const model = await LanguageModel.load(gpu, "/references/qwen2/");
    const [chat, options] = [model.conversation({ variables: { mood: "calm" } }), { seed: 1, maxTokens: 4 }];
    await chat.say("A cat", options).text();
    const saved = await chat.save();
    const all = [chat, await chat.fork(), await model.restore(saved)];
    const answers = await Promise.all(all.map((own) => own.say("A dog", options).text()));
    const other = await LanguageModel.load(gpu, "/references/llama-biases/");
    const { message } = await other.restore(saved).catch((error) => error);
    return { answers, chats: all.map(({ messages, variables }) => ({ messages, variables })), refusal: message };
  });
  expect(answers[0]).not.toBe("");
  expect(chats[0].messages.slice(2)).toEqual([
    { role: "user", content: "A dog" },
    { role: "assistant", content: answers[0] },
  ]);
  expect(chats).toEqual(Array(3).fill(chats[0]));
  expect(refusal).toContain("another model");
});

test("an answer fits its schema, and a call its tool", async ({ page }) => {
  const { answer, messages, refusal } = await page.evaluate(async (pet) => {
    const model = await LanguageModel.load(await Gpu.open(), "/references/qwen2/");
    const answer = await model.conversation().say("A pet", { jsonSchema: pet }).text();
    const chat = model.conversation({ tools: [{ name: "feed", parameters: pet }] });
    for await (const { toolCalls } of chat.say("A pet", { requireCall: true })) {
      for (const { id } of toolCalls) chat.messages.push({ role: "tool", toolCallId: id, content: "Fed." });
    }
    await chat.reply({ maxTokens: 1 }).text();
    const { message } = await chat
      .reply({ regex: "(" })
      .text()
      .catch((error) => error);
    return { answer, messages: chat.messages, refusal: message };
  }, PET);
  const pet = { kind: expect.stringMatching(/^(cat|dog)$/) };
  expect(JSON.parse(answer)).toEqual(pet);
  expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"]);
  expect(messages[1].toolCalls).toEqual([{ id: expect.any(String), name: "feed", arguments: pet }]);
  expect(refusal).toContain("grammar");
});

test("a LoRA, the controls and a draft give the native tokens", { tag: "@slow" }, async ({ page }) => {
  const folder = "/references/llama-biases/";
  const flags = "--raw --temperature 0 --max-tokens 8 --frequency-penalty 1 --logit-bias 70=2 --logprobs 1".split(" ");
  const expected = native(
    "generate",
    ROOT + folder,
    "--lora",
    `${ROOT}${folder}adapter`,
    "--prompt",
    "A cat",
    ...flags,
  );
  const stop = expected.text.slice(-2);
  const { answers, stopped } = await page.evaluate(
    async ([folder, stop]) => {
      const gpu = await Gpu.open();
      const [base, draft] = [await LanguageModel.load(gpu, folder), await LanguageModel.load(gpu, `${folder}f32.gguf`)];
      const options = { temperature: 0, maxTokens: 8, frequencyPenalty: 1, logitBias: { 70: 2 }, logProbabilities: 1 };
      const ask = (model, more) => model.generate(base.tokenizer.encode("A cat"), { ...options, ...more });
      const [peft, gguf] = [await base.withLora(`${folder}adapter/`), await base.withLora(`${folder}adapter.gguf`)];
      const answers = [await Array.fromAsync(ask(peft)), await Array.fromAsync(ask(gguf, { draft }))];
      return { answers, stopped: await ask(peft, { stop }).text() };
    },
    [folder, stop],
  );
  for (const tokens of answers) {
    expect(tokens.map(({ id }) => id)).toEqual(expected.tokens);
    expect(tokens[7].logProbability).toBeCloseTo(expected.logprobs[7].logprob, 3);
  }
  expect(stopped).toBe(expected.text.slice(0, expected.text.indexOf(stop)));
});
