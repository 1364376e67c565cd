// Messages and tools, and the JSON in which the wasm takes them.

import { stringOf } from "./module.js";

/** One turn of a conversation. */
export interface Message {
  role: "system" | "user" | "assistant" | "tool" | (string & {});
  content: string;
  /** What the model thought before it answered. */
  reasoning?: string;
  toolCalls?: ToolCall[];
  /** For a tool's result: the id of its call. */
  toolCallId?: string;
}

/** A function that a model may call. */
export interface Tool {
  name: string;
  description?: string;
  /** The JSON schema of its arguments. */
  parameters?: object;
}

/** A model may name any function and give any arguments, so check them. */
export interface ToolCall {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

/** What a chat template is given beside the messages. */
export interface ChatOptions {
  tools?: readonly Tool[];
  /** Such as `enable_thinking`. */
  variables?: Record<string, unknown>;
}

/** @internal */
export function chatToJson(messages: readonly Message[], { tools, variables }: ChatOptions): string {
  const spelled = Array.from(messages, (message) => ({
    role: stringOf("a message's role", message?.role),
    content: stringOf("a message's content", message?.content),
    reasoning_content: message.reasoning,
    tool_calls: message.toolCalls,
    tool_call_id: message.toolCallId,
  }));
  return toJson({ messages: spelled, tools, chat_template_kwargs: variables });
}

/** @internal Half of a character becomes U+FFFD, as it does in any other string that the wasm is given. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (_, own) => (typeof own === "string" ? own.replace(/\p{Cs}/gu, "\ufffd") : own));
}

interface SpelledMessage extends Pick<Message, "role" | "content"> {
  reasoning_content?: string;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

/** @internal */
export function chatFromJson(json: string): ChatOptions & { messages: Message[] } {
  const { messages, tools, chat_template_kwargs } = JSON.parse(json);
  const read = ({ role, content, reasoning_content, tool_calls, tool_call_id }: SpelledMessage): Message => ({
    role,
    content,
    ...(reasoning_content && { reasoning: reasoning_content }),
    ...(tool_calls && {
      toolCalls: tool_calls.map(({ id, function: own }) => ({
        id,
        name: own.name,
        arguments: JSON.parse(own.arguments),
      })),
    }),
    ...(tool_call_id !== undefined && { toolCallId: tool_call_id }),
  });
  return {
    messages: messages.map(read),
    tools: tools.map((tool: { function: Tool }) => tool.function),
    variables: chat_template_kwargs,
  };
}
