//! What a generation gives.

use std::fmt;

use crate::models::chat::ToolCall;

/// One new token. That which ends the text is given too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// Its number in the vocabulary.
    pub id: u32,
    /// The whole characters that it adds to the answer. What may yet become a stop text or a marker comes with a later token.
    /// A special token has none, and nor has a model with no tokenizer.
    pub text: String,
    /// In a [reply](crate::Conversation::reply): the same, for the reasoning.
    pub reasoning: String,
    /// In a reply: the calls that it completes.
    pub tool_calls: Vec<ToolCall>,
    /// If [they were asked for](crate::GenerateOptions::log_probabilities).
    pub log_probabilities: Option<LogProbabilities>,
}

/// Natural logarithms of the model's own chances, before any penalty, grammar or temperature.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogProbabilities {
    /// That of the token that was chosen.
    pub own: f32,
    /// The likeliest tokens, with theirs, from the best on.
    pub likeliest: Vec<(u32, f32)>,
}

/// None of them is NaN: that fails the generation.
impl Eq for LogProbabilities {}

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model ended its text, or its grammar allows no more.
    EndOfText,
    /// It gave as many tokens as the options allow.
    MaxTokens,
    /// The prompt and the answer fill the [context](crate::LanguageOptions::context).
    ContextFull,
    /// Its [`Cancel`](crate::Cancel) was turned.
    Cancelled,
    /// It came to a [stop text](crate::GenerateOptions::stop).
    StopText,
}

/// As `end_of_text`, `max_tokens`, `context_full`, `cancelled` or `stop_text`.
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::EndOfText => "end_of_text",
            Self::MaxTokens => "max_tokens",
            Self::ContextFull => "context_full",
            Self::Cancelled => "cancelled",
            Self::StopText => "stop_text",
        })
    }
}
