//! The Jinja templates that spell a chat, and what they are given.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde_json::{Value as Json, json};

use super::jinja;
use crate::models::chat::{Chat, Message, Tool, ToolCall};
use crate::{Error, Result};

/// The steps that a template may take for each message, so that none runs for ever.
const FUEL: u64 = 1_000_000;

pub(super) struct Template {
    pub source: String,
    pub path: PathBuf,
}

impl Template {
    /// All that comes from a chat, under the names that templates read.
    pub fn variables(&self, Chat { messages, tools, variables }: &Chat) -> Json {
        let names = HashMap::<_, _>::from_iter(
            messages.iter().flat_map(|own| &own.tool_calls).map(|call| (&call.id, &call.name)),
        );
        let mut messages = Vec::from_iter(messages.iter().map(|message| {
            let mut own = self.message(message);
            if let Some(name) = message.tool_call_id.as_ref().and_then(|id| names.get(id)) {
                own["name"] = name.as_str().into();
            }
            own
        }));
        let listed: Json = tools.iter().map(|tool| self.tool(tool)).collect();
        // Phi-4-mini has them as a text in the system message.
        if !tools.is_empty() && self.source.contains("message['tools']") {
            if messages.first().is_none_or(|first| first["role"] != "system") {
                messages.insert(0, Message::system("").to_json());
            }
            messages[0]["tools"] = listed.to_string().into();
        }
        let mut all = Json::from(variables.clone());
        (all["messages"], all["tools"]) = (messages.into(), if tools.is_empty() { Json::Null } else { listed });
        // SmolLM3 calls them so.
        if self.source.contains("xml_tools") && all.get("xml_tools").is_none() {
            all["xml_tools"] = all["tools"].clone();
        }
        all
    }

    fn tool(&self, tool: &Tool) -> Json {
        let mut own = tool.to_json();
        // gpt-oss fails on a tool that has none.
        if self.source.contains("tool.description") && own["function"]["description"].is_null() {
            own["function"]["description"] = "".into();
        }
        own
    }

    fn message(&self, message: &Message) -> Json {
        let (mut own, Message { content, reasoning, tool_calls, .. }) = (message.to_json(), message);
        let function = |call: &ToolCall| json!({ "name": call.name, "arguments": call.arguments });
        for (place, call) in tool_calls.iter().enumerate() {
            own["tool_calls"][place]["function"] = function(call);
        }
        if !tool_calls.is_empty() && !self.source.contains("tool_calls") {
            // It would leave them out, and their results would come from nowhere.
            let calls = tool_calls.iter().map(function);
            let spelled = match self.source.contains("<tool_call>") {
                true => calls.map(|call| format!("<tool_call>\n{call}\n</tool_call>")).collect(),
                false => Json::from_iter(calls).to_string(),
            };
            own["content"] = format!("{content}{spelled}").into();
        }
        if !reasoning.is_empty() {
            own["reasoning"] = reasoning.as_str().into();
            // Ministral refuses a message that was cut short in its reasoning.
            if content.is_empty() && tool_calls.is_empty() {
                own["content"] = " ".into();
            }
            // gpt-oss refuses a call that has both.
            if content.is_empty() || tool_calls.is_empty() {
                own["thinking"] = reasoning.as_str().into();
            }
        }
        own
    }

    /// `named_tokens` become variables too, such as `bos_token`.
    pub fn render(&self, variables: &Json, named_tokens: &BTreeMap<String, String>) -> Result<String> {
        let count = |key: &str| variables[key].as_array().map_or(0, Vec::len) as u64;
        let fuel = FUEL * (count("messages") + count("tools") + 1) + 100 * variables.to_string().len() as u64;
        let own = Value::from(Serde(variables));
        let usual =
            context! { add_generation_prompt => true, documents => (), ..Value::from_pairs(named_tokens.clone()) };
        jinja::render(&self.source, minijinja::value::merge_maps([usual, own]), fuel)
            .map_err(|error| Error::file(&self.path, format!("its chat template failed: {error}")))
    }
}
