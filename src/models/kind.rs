//! What a model is for, by its settings.

use std::fmt;
use std::path::PathBuf;

use serde_json::Value as Json;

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
    /// For an [`ImageClassifier`](crate::ImageClassifier).
    ImageClassifier,
    /// For a [`Transcriber`](crate::Transcriber).
    Transcriber,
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
            _ if class.contains("ForImageClassification") || config["pretrained_cfg"].is_object() => {
                Self::ImageClassifier
            }
            _ if config["model_type"] == "whisper" && !class.ends_with("Classification") => Self::Transcriber,
            _ if class.ends_with("ForTokenClassification") => Self::EntityFinder,
            _ if repository.optional_file("modules.json")?.is_some() => Self::Embedder,
            _ if class.ends_with("ForCausalLM") || class.ends_with("LMHeadModel") => Self::LanguageModel,
            _ if class.ends_with("ForMaskedLM") || class.to_lowercase().ends_with("bertmodel") => Self::Embedder,
            "" if repository.optional_json("preprocessor_config.json")?.get("size").is_some() => Self::ImageClassifier,
            _ => return Ok(None),
        }))
    }

    /// The files of weights that its job would run in place of a usual ONNX export, or why it cannot. It needs no device,
    /// and of safetensors [only the headers](Repository::headers_only).
    pub fn check(self, repository: &mut Repository) -> Result<Vec<PathBuf>> {
        match self {
            #[cfg(feature = "text")]
            Self::Embedder | Self::Reranker | Self::TextClassifier | Self::EntityFinder => {
                use super::encoders::{Head, Pretrained};
                super::text::TextTokenizer::from_repository(repository)?;
                Ok(vec![Pretrained::open(repository, None, Head::of(self))?.weights.path().into()])
            }
            #[cfg(feature = "vision")]
            Self::ImageClassifier => {
                let size = super::vision::Processor::from_repository(repository)?.size;
                Ok(vec![super::vision::Network::open(repository, None, size)?.weights.path().into()])
            }
            #[cfg(feature = "speech")]
            Self::Transcriber => Ok(super::speech::Whisper::open(repository, None)?.files),
            #[cfg(feature = "llm")]
            Self::LanguageModel => Ok(vec![crate::Checkpoint::from_repository(repository)?.weights().path().into()]),
            #[allow(unreachable_patterns, reason = "it is reached if a feature is off")]
            _ => Err(Error::unsupported(self.words()[0], "its cargo feature is off")),
        }
    }

    /// Refuses a model that is known to be of another kind.
    pub(super) fn expect(self, repository: &mut Repository) -> Result<()> {
        Self::of(repository)?.filter(|&own| own != self).map_or(Ok(()), |other| Err(other.refusal(self)))
    }

    /// What it is, and the command and the type that take it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Embedder => ["a text encoder with no scores", "embed", "Embedder"],
            Self::Reranker => ["a reranker", "rerank", "Reranker"],
            Self::TextClassifier => ["a classifier of texts", "classify", "TextClassifier"],
            Self::EntityFinder => ["a classifier of tokens", "entities", "EntityFinder"],
            Self::ImageClassifier => ["a classifier of images", "classify", "ImageClassifier"],
            Self::Transcriber => ["a model of speech", "transcribe", "Transcriber"],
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
