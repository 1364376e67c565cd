//! Reads a request's fields.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::LARGEST_BODY;
use super::refusal::Refusal;
use crate::{Chat, GenerateOptions, Grammar};

/// A JSON object, whatever type the request says that it has.
pub(super) struct Body(pub Value);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let invalid = |reason: String| Refusal::new(StatusCode::BAD_REQUEST, "invalid_json", reason);
        let bytes = Bytes::from_request(request, state).await.map_err(|error| match error.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Refusal::new(status, "request_too_large", format!("the body is past the limit of {LARGEST_BODY} bytes"))
            }
            _ => invalid(error.body_text()),
        })?;
        let object = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        object
            .map(|own| Self(Value::Object(own)))
            .map_err(|error| invalid(format!("the body is no JSON object: {error}")))
    }
}

impl Body {
    /// A null counts as missing.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Refusal> {
        serde::Deserialize::deserialize(&self.0[name]).map_err(|error| Refusal::field(name, error))
    }

    /// One, or a list of them.
    pub fn list<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>, Refusal> {
        self.get(name).map(Vec::from_iter).or_else(|_| self.get(name).map(Option::unwrap_or_default))
    }

    pub fn is_on(&self, name: &str) -> Result<bool, Refusal> {
        Ok(self.get(name)? == Some(true))
    }

    /// Other fields that are not known are passed over, but that would change the answer for these.
    pub fn refuse(&self, names: &[&str]) -> Result<(), Refusal> {
        let is_given =
            |name: &&&str| ![Value::Null, json!(false), json!(""), json!(1), json!([])].contains(&self.0[**name]);
        names.iter().find(is_given).map_or(Ok(()), |name| Err(Refusal::field(name, "it is not supported")))
    }

    /// `options`, with those that it sets.
    pub fn options(&self, mut options: GenerateOptions) -> Result<GenerateOptions, Refusal> {
        type Setter<T> = fn(GenerateOptions, T) -> GenerateOptions;
        let floats: [(_, Setter<f32>); 6] = [
            ("temperature", GenerateOptions::temperature),
            ("top_p", GenerateOptions::top_p),
            ("min_p", GenerateOptions::min_p),
            ("repeat_penalty", GenerateOptions::repeat_penalty),
            ("presence_penalty", GenerateOptions::presence_penalty),
            ("frequency_penalty", GenerateOptions::frequency_penalty),
        ];
        for (name, set) in floats {
            options = self.get(name)?.into_iter().fold(options, set);
        }
        options = self.get("top_k")?.into_iter().fold(options, GenerateOptions::top_k);
        for name in ["max_tokens", "max_completion_tokens"] {
            options = self.get(name)?.into_iter().fold(options, GenerateOptions::max_tokens);
        }
        for (token, bias) in self.get::<BTreeMap<String, f32>>("logit_bias")?.unwrap_or_default() {
            let token = token.parse().map_err(|_| Refusal::field("logit_bias", "its keys must be token ids"))?;
            options = options.logit_bias(token, bias);
        }
        options = self.list::<String>("stop")?.into_iter().fold(options, GenerateOptions::stop);
        Ok(self.grammar()?.iter().fold(options, GenerateOptions::grammar))
    }

    fn grammar(&self) -> Result<Option<Grammar>, Refusal> {
        let format = &self.0["response_format"];
        let schema = match (format["type"].as_str(), &format["json_schema"]["schema"]) {
            (Some("json_schema"), schema) if schema.is_object() => Some(schema.clone()),
            (Some("json_object"), _) => Some(json!({ "type": "object" })),
            (kind, _) if kind == Some("text") || format.is_null() => None,
            _ => {
                return Err(Refusal::field(
                    "response_format",
                    "its type must be text, json_object, or json_schema with a schema",
                ));
            }
        };
        let (regex, lark) =
            (self.get::<String>("regex")?.map(Grammar::regex), self.get::<String>("grammar")?.map(Grammar::lark));
        let mut all = [schema.map(Grammar::json_schema), regex, lark].into_iter().flatten();
        match (all.next(), all.next()) {
            (only, None) => Ok(only),
            _ => Err(Refusal::field("response_format", "give only one of it, regex and grammar")),
        }
    }

    /// Its chat, and `options` with any call that it requires.
    pub fn chat(&self, options: GenerateOptions) -> Result<(Chat, GenerateOptions), Refusal> {
        let mut chat = Chat::from_json(&self.0)?;
        if chat.messages.is_empty() {
            return Err(Refusal::field("messages", "there must be at least one"));
        }
        chat.messages.iter_mut().filter(|own| own.role == "developer").for_each(|own| own.role = "system".into());
        if let Some(odd) =
            chat.messages.iter().find(|own| !["system", "user", "assistant", "tool"].contains(&&*own.role))
        {
            return Err(Refusal::field(
                "messages",
                format!("the role {:?} is not system, user, assistant or tool", odd.role),
            ));
        }
        if let Some(effort) = self.get::<String>("reasoning_effort")? {
            chat.variables.entry("enable_thinking").or_insert((effort != "none").into());
            chat.variables.entry("reasoning_effort").or_insert(effort.into());
        }
        let choice = &self.0["tool_choice"];
        let options = match (choice.as_str(), choice["function"]["name"].as_str()) {
            (Some("required"), name) | (_, name @ Some(_)) => options.require_call(name),
            (Some("none"), _) => {
                chat.tools.clear();
                options
            }
            (kind, _) if kind == Some("auto") || choice.is_null() => options,
            _ => {
                return Err(Refusal::field(
                    "tool_choice",
                    "it must be auto, none, required, or a function by its name",
                ));
            }
        };
        Ok((chat, options))
    }
}
