export { Embedder, type Embeddings, type EmbedOptions, type PromptOptions } from "./text/embedder.js";
export { Generation, type StopReason, type Token } from "./text/generation.js";
export { type GenerateOptions, LanguageModel, type LanguageOptions, type Prompt } from "./text/language-model.js";
export { type Message, Tokenizer } from "./text/tokenizer.js";
