//! Whole models, and the jobs that they do. This uses only the crate's public API, as `tests/models_alone.rs` checks.
//!
//! One of the `architectures` reads its `config` and has a `loader` fill shared `layers`. `language` runs any of them.

#[cfg(feature = "llm")]
mod architectures;
#[cfg(feature = "llm")]
pub(crate) mod chat;
#[cfg(feature = "llm")]
mod config;
#[cfg(feature = "text")]
pub(crate) mod embedding;
#[cfg(feature = "llm")]
pub(crate) mod language;
#[cfg(feature = "llm")]
mod layers;
#[cfg(feature = "llm")]
mod loader;
#[cfg(feature = "llm")]
pub(crate) mod lora;
#[cfg(feature = "llm")]
mod settings;
#[cfg(feature = "llm")]
pub(crate) mod tokenizer;
#[cfg(any(feature = "text", feature = "llm"))]
mod tokenizer_json;
