//! One turn of a chat.

use serde_json::{Value as Json, json};

use super::ToolCall;
use crate::{Error, Result};

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: `system`, `user`, `assistant`, `tool`, or another role that the template knows.
    pub role: String,
    /// What they say.
    pub content: String,
    /// What the model thought before it answered. Many templates leave out that of earlier turns.
    pub reasoning: String,
    /// The calls that the model asks for.
    pub tool_calls: Vec<ToolCall>,
    /// For a tool's result: the id of its call.
    pub tool_call_id: Option<String>,
}

impl Message {
    /// A message in any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        let (role, content) = (role.into(), content.into());
        Self { role, content, reasoning: String::new(), tool_calls: Vec::new(), tool_call_id: None }
    }

    /// Instructions, which come first.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// What the model has answered.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }

    /// What came of a call.
    pub fn tool(call: &ToolCall, result: impl Into<String>) -> Self {
        Self { tool_call_id: Some(call.id.clone()), ..Self::new("tool", result) }
    }

    /// Reads one as OpenAI's API has it. Its content is a text, or a list of parts that are texts.
    pub fn from_json(message: &Json) -> Result<Self> {
        let refusal = |reason: &str| Error::input("messages", reason);
        let role = message["role"].as_str().ok_or_else(|| refusal("each must be an object with a role"))?;
        let content = match &message["content"] {
            Json::Null => Some(String::new()),
            Json::Array(parts) => {
                parts.iter().map(|part| part["text"].as_str()).collect::<Option<Vec<_>>>().map(|own| own.join("\n"))
            }
            other => other.as_str().map(str::to_owned),
        };
        let content =
            content.ok_or_else(|| refusal("their content must be text. Images, audio and files are not read"))?;
        let calls = message["tool_calls"].as_array().into_iter().flatten().map(ToolCall::from_json);
        Ok(Self {
            reasoning: message["reasoning_content"]
                .as_str()
                .or(message["reasoning"].as_str())
                .unwrap_or_default()
                .into(),
            tool_calls: calls.collect::<Option<_>>().ok_or_else(|| refusal("each tool call must name its function"))?,
            tool_call_id: message["tool_call_id"].as_str().map(str::to_owned),
            ..Self::new(role, content)
        })
    }

    /// As OpenAI's API has it, with any reasoning as `reasoning_content`.
    pub fn to_json(&self) -> Json {
        let mut message = json!({ "role": self.role, "content": self.content });
        if !self.reasoning.is_empty() {
            message["reasoning_content"] = self.reasoning.as_str().into();
        }
        if !self.tool_calls.is_empty() {
            message["tool_calls"] = self.tool_calls.iter().map(ToolCall::to_json).collect();
        }
        if let Some(id) = &self.tool_call_id {
            message["tool_call_id"] = id.as_str().into();
        }
        message
    }
}
