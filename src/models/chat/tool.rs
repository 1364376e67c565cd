//! The functions that a model may call, and its calls.

use serde_json::{Value as Json, json};

use crate::{Error, Result};

/// A function that a model may call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool(Json);

impl Tool {
    /// `parameters` is the JSON schema of its arguments, which are an object.
    pub fn new(name: &str, description: &str, parameters: Json) -> Self {
        Self(json!({ "name": name, "description": description, "parameters": parameters }))
    }

    /// Reads `{"type": "function", "function": {"name": ..}}`, as OpenAI's API has it, or only the inner object.
    pub fn from_json(tool: &Json) -> Result<Self> {
        let function = tool.get("function").unwrap_or(tool);
        let is_named = function["name"].as_str().is_some_and(|name| !name.is_empty());
        match is_named && (function["parameters"].is_null() || function["parameters"].is_object()) {
            true => Ok(Self(function.clone())),
            false => {
                Err(Error::input("tools", "each must be a function with a name, whose parameters are a JSON schema"))
            }
        }
    }

    /// As OpenAI's API and the chat templates have it.
    pub fn to_json(&self) -> Json {
        json!({ "type": "function", "function": self.0 })
    }

    /// What a call names it by.
    pub fn name(&self) -> &str {
        self.0["name"].as_str().unwrap_or_default()
    }

    /// The schema of its arguments, or null if it takes none.
    pub fn parameters(&self) -> &Json {
        &self.0["parameters"]
    }
}

/// A call that a model asks for. It may name any function and give any arguments, so check them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its result refers to it by.
    pub id: String,
    /// The function.
    pub name: String,
    /// An object.
    pub arguments: Json,
}

impl ToolCall {
    /// For a chat that is put together by hand. Mistral's templates want an id of nine letters and digits.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Json) -> Self {
        Self { id: id.into(), name: name.into(), arguments }
    }

    /// Its arguments may be an object, or the text of one.
    pub(super) fn from_json(call: &Json) -> Option<Self> {
        let function = call.get("function").filter(|own| own.is_object()).unwrap_or(call);
        let arguments =
            function.get("arguments").or(function.get("parameters")).filter(|own| !own.is_null() && *own != "");
        let arguments =
            arguments.map_or(json!({}), |own| own.as_str().and_then(|text| text.parse().ok()).unwrap_or(own.clone()));
        Some(Self::new(call["id"].as_str().unwrap_or_default(), function["name"].as_str()?, arguments))
    }

    /// As OpenAI's API has it, where the arguments are a text.
    pub fn to_json(&self) -> Json {
        json!({ "id": self.id, "type": "function", "function": { "name": self.name, "arguments": self.arguments.to_string() } })
    }
}
