//! How to load a sentence encoder.

use super::Pooling;
use crate::LoadOptions;
use crate::models::options::ModelOptions;

/// Which file an [`Embedder`](crate::Embedder) runs, and how.
#[derive(Clone, Debug, Default)]
pub struct EmbedOptions {
    pub(super) encoder: ModelOptions,
    pub(super) pooling: Option<Pooling>,
    pub(super) prompt: Option<Prompt>,
}

#[derive(Clone, Debug)]
pub(super) enum Prompt {
    Named(String),
    Text(String),
}

impl EmbedOptions {
    /// As [`ModelOptions::file`]. It may also be a GGUF file.
    #[must_use]
    pub fn file(self, file: impl Into<String>) -> Self {
        Self { encoder: self.encoder.file(file), ..self }
    }

    /// How to run the model.
    #[must_use]
    pub fn load(self, load: LoadOptions) -> Self {
        Self { encoder: self.encoder.load(load), ..self }
    }

    /// The pooling, for a model whose files name none, or in place of theirs.
    #[must_use]
    pub fn pooling(self, pooling: Pooling) -> Self {
        Self { pooling: Some(pooling), ..self }
    }

    /// Puts one of the model's own prompts, such as `query`, before each text, in place of its default one.
    #[must_use]
    pub fn prompt_name(self, name: impl Into<String>) -> Self {
        Self { prompt: Some(Prompt::Named(name.into())), ..self }
    }

    /// Puts this before each text, in place of any prompt.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prompt: Some(Prompt::Text(prefix.into())), ..self }
    }
}
