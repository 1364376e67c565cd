//! Conversations, and the Jinja templates that spell them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use minijinja::{Value, context};

use super::jinja;
use crate::{Error, Result};

/// The steps that a template may take for each message, so that none runs for ever.
const FUEL: u64 = 1_000_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: `system`, `user`, `assistant`, or another role that the template knows.
    pub role: String,
    /// What they say.
    pub content: String,
}

impl Message {
    /// A message in any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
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
}

pub(super) struct Template {
    pub source: String,
    pub path: PathBuf,
}

impl Template {
    /// `named_tokens` become variables, such as `bos_token`.
    pub fn render(&self, messages: &[Message], named_tokens: &BTreeMap<String, String>) -> Result<String> {
        let bytes: usize = messages.iter().map(|message| message.content.len()).sum();
        let fuel = FUEL * (messages.len() as u64 + 1) + 100 * bytes as u64;
        let message = |Message { role, content }: &Message| context! { role => role, content => content };
        let variables = context! {
            messages => messages.iter().map(message).collect::<Value>(),
            add_generation_prompt => true,
            tools => (),
            documents => (),
            ..Value::from_pairs(named_tokens.clone())
        };
        jinja::render(&self.source, variables, fuel)
            .map_err(|error| Error::file(&self.path, format!("its chat template failed: {error}")))
    }
}
