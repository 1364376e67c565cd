import type { Gpu } from "tilewright";
import { LanguageModel, type Message } from "tilewright/text";
import { element, rounded } from "./elements.js";
import type { Panel } from "./panel.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const ENDINGS: Record<string, string> = {
  cancelled: "Stopped. ",
  max_tokens: "The answer was cut short. ",
  context_full: "The conversation is full, so start a new chat. ",
};

export function setUpChat(gpu: Gpu, panel: Panel): void {
  const [input, turns, button] = [
    panel.find<HTMLInputElement>("input"),
    panel.find(".turns"),
    panel.find<HTMLButtonElement>("button"),
  ];
  let model: LanguageModel | undefined;
  let messages: Message[] = [];
  let stop: AbortController | undefined;

  async function answer(question: string, bubble: HTMLElement, signal: AbortSignal): Promise<string> {
    const [conversation, asked] = [messages, { role: "user", content: question }];
    panel.say("Reading…");
    model ??= await LanguageModel.load(gpu, MODEL, { context: 2048, signal, onProgress: panel.onProgress });
    const generation = model.generate([...conversation, asked], { temperature: 0.3, maxTokens: 400, signal });
    let [count, start, rate] = [0, 0, ""];
    for await (const { text } of generation) {
      bubble.append(text);
      turns.scrollTop = turns.scrollHeight;
      if (count++ === 0) start = performance.now();
      else rate = `${count} tokens, ${rounded((1000 * (count - 1)) / (performance.now() - start))} a second.`;
      panel.say(rate);
    }
    conversation.push(asked, { role: "assistant", content: bubble.textContent });
    return (ENDINGS[generation.stopReason ?? ""] ?? "") + rate;
  }

  async function send(): Promise<string> {
    const [question, bubble] = [input.value, element("p", "assistant")];
    input.value = "";
    turns.append(element("p", "user", question), bubble);
    turns.scrollTop = turns.scrollHeight;
    answering(new AbortController());
    const { signal } = stop as AbortController;
    try {
      return await answer(question, bubble, signal);
    } catch (error) {
      if (signal.aborted) return "Stopped.";
      throw error;
    } finally {
      if (!bubble.textContent) bubble.remove();
      answering(undefined);
    }
  }

  function answering(controller: AbortController | undefined): void {
    stop = controller;
    Object.assign(button, {
      textContent: stop ? "Stop" : "Send",
      className: stop ? "stops" : "",
      formNoValidate: !!stop,
    });
  }

  panel.onSubmit(() => (stop ? stop.abort() : panel.run(send)));
  panel.find("form").onreset = () => {
    stop?.abort();
    messages = [];
    turns.replaceChildren();
  };
}
