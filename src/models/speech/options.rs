//! How to transcribe one recording.

use crate::Cancel;

/// How a [`Transcriber`](crate::Transcriber) takes one recording.
#[derive(Clone, Debug, Default)]
pub struct TranscribeOptions {
    pub(super) language: Option<String>,
    pub(super) translates: bool,
    pub(super) is_greedy: bool,
    pub(super) cancel: Cancel,
}

impl TranscribeOptions {
    /// The language that is spoken, by a code such as `de` or `pt-BR`. By default it is detected in the first speech.
    #[must_use]
    pub fn language(self, code: impl Into<String>) -> Self {
        Self { language: Some(code.into()), ..self }
    }

    /// Whether to write English, whatever is spoken.
    #[must_use]
    pub fn translate(self, translates: bool) -> Self {
        Self { translates, ..self }
    }

    /// Whether a window whose text is unlikely, or loops, is decoded again at higher temperatures. By default it is.
    #[must_use]
    pub fn fallback(self, falls_back: bool) -> Self {
        Self { is_greedy: !falls_back, ..self }
    }

    /// Lets another thread stop it between two tokens. It then gives [`Error::Cancelled`](crate::Error::Cancelled).
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}
