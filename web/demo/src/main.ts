import { configure, Gpu } from "tilewright";
import { setUpBench } from "./bench.js";
import { setUpChat } from "./chat.js";
import { setUpDigit } from "./digit.js";
import { find, messageOf } from "./elements.js";
import { setUpInspect } from "./inspect.js";
import { remedy } from "./messages.js";
import { Panel } from "./panel.js";
import { setUpSearch } from "./search.js";
import { setUpSpeech } from "./speech.js";

const PARTS = {
  digit: setUpDigit,
  search: setUpSearch,
  chat: setUpChat,
  bench: setUpBench,
  speech: setUpSpeech,
  inspect: setUpInspect,
};

configure({ hub: import.meta.env.VITE_HUB });
const line = find(document, "#adapter");
try {
  const gpu = await Gpu.open();
  const { vendor, architecture, description, software, f16, subgroups } = gpu.adapter;
  const name = description || `${vendor} ${architecture}`.trim() || "an unnamed GPU";
  const notes = [f16 && "f16", subgroups && "subgroups", software && "a software adapter, so all is slow"];
  line.textContent = [`WebGPU on ${name}`, ...notes.filter(Boolean)].join(" · ");
  for (const [id, setUp] of Object.entries(PARTS)) setUp(gpu, new Panel(id));
} catch (error) {
  line.className = "error";
  line.textContent = `This page cannot run here: ${messageOf(error)}. ${remedy()}`;
}
