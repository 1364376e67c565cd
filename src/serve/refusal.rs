//! Errors, as OpenAI's API spells them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::Error;

pub(super) struct Refusal {
    status: StatusCode,
    code: &'static str,
    message: String,
    /// The field of the request that is at fault.
    param: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: format!("{:.1000}", message.into()), param: None }
    }

    pub fn field(name: &str, reason: impl std::fmt::Display) -> Self {
        Self {
            param: Some(name.into()),
            ..Self::new(StatusCode::BAD_REQUEST, "invalid_value", format!("{name}: {reason}"))
        }
    }

    pub fn too_long(name: &str, reason: impl std::fmt::Display) -> Self {
        Self { code: "context_length_exceeded", ..Self::field(name, reason) }
    }

    pub fn no_model(message: String) -> Self {
        Self { param: Some("model".into()), ..Self::new(StatusCode::NOT_FOUND, "model_not_found", message) }
    }

    pub fn internal() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", "the server has failed")
    }

    /// For an error in making a job. Only a chat template or a tokenizer then blames a file, whose path is no client's business.
    pub fn of_request(error: Error, body: &Value) -> Self {
        match error {
            Error::File { reason, .. } => Self::field("messages", reason),
            Error::Input { name, reason, .. } if name == "grammar" => {
                let given = ["regex", "grammar", "response_format"].into_iter().find(|&own| !body[own].is_null());
                Self::field(given.unwrap_or("tools"), reason)
            }
            other => other.into(),
        }
    }

    pub fn to_json(&self) -> Value {
        let kind = if self.status.is_client_error() { "invalid_request_error" } else { "server_error" };
        json!({ "error": { "message": self.message, "type": kind, "param": self.param, "code": self.code } })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let unavailable = |code| Self::new(StatusCode::SERVICE_UNAVAILABLE, code, error.to_string());
        match &error {
            Error::Input { name, reason, .. } if name == "prompt" && reason.contains("past the") => {
                Self::too_long(name, reason)
            }
            Error::Input { name, reason, .. } => {
                Self::field(&name.replace("log-probabilities", "logprobs").replace(['-', ' '], "_"), reason)
            }
            Error::DeviceLost { .. } | Error::Device { .. } | Error::NoAdapter { .. } => unavailable("device_lost"),
            Error::OutOfMemory { .. } | Error::OverBudget { .. } => unavailable("out_of_memory"),
            Error::Data { .. } => Self { message: error.to_string(), ..Self::internal() },
            _ => {
                log::error!("a request has failed: {error}");
                Self::internal()
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self.to_json())).into_response()
    }
}
