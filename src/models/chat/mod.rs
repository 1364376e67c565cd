//! Chats: their messages and tools, and how a model's reply falls into its reasoning, its answer and its calls.

mod calls;
mod literal;
mod message;
mod reply;
#[cfg(test)]
mod tests;
mod tool;

use serde_json::{Map, Value as Json, json};

pub use self::message::Message;
pub(super) use self::reply::{Pieces, ReplyParser, start_of_partial};
pub use self::tool::{Tool, ToolCall};
use crate::{Error, Result};

/// All that a chat template is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chat {
    /// What has been said.
    pub messages: Vec<Message>,
    /// The functions that the model may call.
    pub tools: Vec<Tool>,
    /// Those of the template, such as `enable_thinking`.
    pub variables: Map<String, Json>,
}

impl Chat {
    /// One with no tools and no variables.
    pub fn new(messages: impl Into<Vec<Message>>) -> Self {
        Self { messages: messages.into(), ..Self::default() }
    }

    /// Reads `messages`, `tools` and `chat_template_kwargs`, as a request to OpenAI's API has them. Any may be missing.
    pub fn from_json(request: &Json) -> Result<Self> {
        let list = |key: &str| match &request[key] {
            Json::Null => Ok(&[][..]),
            Json::Array(all) => Ok(&all[..]),
            _ => Err(Error::input(key, "it must be a list")),
        };
        let variables = match &request["chat_template_kwargs"] {
            Json::Null => Map::new(),
            other => other
                .as_object()
                .cloned()
                .ok_or_else(|| Error::input("chat_template_kwargs", "it must be an object"))?,
        };
        let messages = list("messages")?.iter().map(Message::from_json).collect::<Result<_>>()?;
        Ok(Self { messages, tools: list("tools")?.iter().map(Tool::from_json).collect::<Result<_>>()?, variables })
    }

    /// What [`from_json`](Self::from_json) reads.
    pub fn to_json(&self) -> Json {
        let (messages, tools): (Json, Json) =
            (self.messages.iter().map(Message::to_json).collect(), self.tools.iter().map(Tool::to_json).collect());
        json!({ "messages": messages, "tools": tools, "chat_template_kwargs": self.variables })
    }
}
