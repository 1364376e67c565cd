export type { CallOptions, Label } from "./jobs.js";
export type { ChatOptions, Message, Tool, ToolCall } from "./text/chat.js";
export { type Entity, EntityFinder, Reranker, TextClassifier } from "./text/classification.js";
export { Conversation, type ConversationOptions } from "./text/conversation.js";
export { Embedder, type Embeddings, type EmbedOptions, type PromptOptions } from "./text/embedder.js";
export { Generation, type StopReason, type Token } from "./text/generation.js";
export { LanguageModel, type LanguageOptions, type Prompt } from "./text/language-model.js";
export type { GenerateOptions } from "./text/options.js";
export { Tokenizer, type TokenSpan } from "./text/tokenizer.js";
