//! What a model is for, by its settings.

use std::fmt;

use serde_json::Value as Json;

use super::encoders::{Head, Pretrained};
use super::text::TextTokenizer;
use crate::{Error, Repository, Result};

/// What a model is for. Its name is that of the command that takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// For an [`Embedder`](crate::Embedder): a sentence encoder, or an encoder with no head of use.
    Embedder,
    /// For a [`Reranker`](crate::Reranker): it gives one score.
    Reranker,
    /// For a [`TextClassifier`](crate::TextClassifier).
    TextClassifier,
    /// For an [`EntityFinder`](crate::EntityFinder).
    EntityFinder,
    /// It writes text.
    LanguageModel,
}

impl ModelKind {
    /// By its settings alone, which say nothing of whether it can run. None if it is of another kind, or they do not say.
    pub fn of(repository: &mut Repository) -> Result<Option<Self>> {
        let config = repository.optional_json("config.json")?;
        let class = config["architectures"][0].as_str().unwrap_or_default();
        Ok(Some(match class {
            _ if class.ends_with("ForSequenceClassification") && label_count(&config) == 1 => Self::Reranker,
            _ if class.ends_with("ForSequenceClassification") => Self::TextClassifier,
            _ if class.ends_with("ForTokenClassification") => Self::EntityFinder,
            _ if repository.optional_file("modules.json")?.is_some() => Self::Embedder,
            _ if class.ends_with("ForCausalLM") || class.ends_with("LMHeadModel") => Self::LanguageModel,
            _ if class.ends_with("ForMaskedLM") || class.to_lowercase().ends_with("bertmodel") => Self::Embedder,
            _ => return Ok(None),
        }))
    }

    /// Says why a repository's safetensors and tokenizer cannot run as a text encoder of this kind, if they cannot. It
    /// needs no device, and [only the headers](Repository::headers_only).
    pub fn check_encoder(self, repository: &mut Repository) -> Result<()> {
        TextTokenizer::from_repository(repository)?;
        Pretrained::open(repository, None, self.head()).map(drop)
    }

    pub(super) fn head(self) -> Head {
        match self {
            Self::Embedder | Self::LanguageModel => Head::None,
            Self::Reranker | Self::TextClassifier => Head::Sequence,
            Self::EntityFinder => Head::Tokens,
        }
    }

    /// What it is, and the command and the type that take it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Embedder => ["a text encoder with no scores", "embed", "Embedder"],
            Self::Reranker => ["a reranker", "rerank", "Reranker"],
            Self::TextClassifier => ["a classifier of texts", "classify", "TextClassifier"],
            Self::EntityFinder => ["a classifier of tokens", "entities", "EntityFinder"],
            Self::LanguageModel => ["a language model", "generate", "LanguageModel"],
        }
    }

    /// The error for a model of this kind that was given to another job.
    pub fn refusal(self, job: Self) -> Error {
        let [what, command, name] = self.words();
        let reason = format!("it is {what}. Use `tilewright {command}`, or in Rust or JavaScript `{name}`");
        Error::unsupported(format!("this model in `{job}`"), reason)
    }
}

impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words()[1])
    }
}

/// transformers leaves the labels out where there are two with no names.
fn label_count(config: &Json) -> u64 {
    config["id2label"].as_object().map(|own| own.len() as u64).or(config["num_labels"].as_u64()).unwrap_or(2)
}
