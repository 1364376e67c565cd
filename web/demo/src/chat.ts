import type { Gpu } from "tilewright";
import { LanguageModel, type Message } from "tilewright/text";
import { element, rounded } from "./elements.js";
import { keepForOffline } from "./offline.js";
import type { Panel } from "./panel.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const ENDINGS: Record<string, string> = {
  max_tokens: "The answer was cut short. ",
  context_full: "The conversation is full, so start a new chat. ",
};

export function setUpChat(gpu: Gpu, panel: Panel): void {
  const [input, turns] = [panel.find<HTMLInputElement>("input"), panel.find(".turns")];
  let model: LanguageModel | undefined;
  let messages: Message[] = [];

  async function answer(question: string, bubble: HTMLElement, signal: AbortSignal): Promise<string> {
    const [conversation, asked] = [messages, { role: "user", content: question }];
    panel.say("Reading…");
    model ??= await LanguageModel.load(gpu, MODEL, { context: 2048, signal, onProgress: panel.onProgress });
    void keepForOffline();
    const generation = model.generate([...conversation, asked], { temperature: 0.3, maxTokens: 400, signal });
    let [count, start, rate] = [0, 0, ""];
    for await (const { text } of generation) {
      bubble.append(text);
      turns.scrollTop = turns.scrollHeight;
      if (count++ === 0) start = performance.now();
      else rate = `${count} tokens, ${rounded((1000 * (count - 1)) / (performance.now() - start))} a second.`;
      panel.say(rate);
    }
    if (bubble.textContent) conversation.push(asked, { role: "assistant", content: bubble.textContent });
    return (ENDINGS[generation.stopReason ?? ""] ?? "") + rate;
  }

  async function send(question: string): Promise<void> {
    const [own, bubble] = [element("p", "user", question), element("p", "assistant")];
    if (input.value === question) input.value = "";
    turns.append(own, bubble);
    turns.scrollTop = turns.scrollHeight;
    await panel.run(
      (signal) => answer(question, bubble, signal),
      () => {
        own.remove();
        return send(question);
      },
    );
    // A question with no answer goes back to where it was typed, unless a new chat has begun.
    if (bubble.textContent || !bubble.isConnected) return;
    bubble.remove();
    if (input.value) return;
    own.remove();
    input.value = question;
  }

  panel.onSubmitOrStop(() => send(input.value));
  panel.find("form").onreset = () => {
    panel.stop();
    panel.show();
    messages = [];
    turns.replaceChildren();
    input.focus();
  };
}
