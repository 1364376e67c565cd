//! Whole models, and the jobs that they do. This uses only the crate's public API, as `tests/models_alone.rs` checks.
//!
//! One of the `architectures` reads its `config` and has a `loader` fill shared `layers`. `language` runs any of them.
//!
//! `text` runs one of the `encoders`, or an export of any, for `embedding` and `classification`.

#[cfg(feature = "llm")]
mod architectures;
#[cfg(feature = "llm")]
pub(crate) mod chat;
#[cfg(feature = "text")]
pub(crate) mod classification;
#[cfg(feature = "llm")]
mod config;
#[cfg(feature = "text")]
pub(crate) mod embedding;
#[cfg(feature = "text")]
mod encoders;
#[cfg(feature = "text")]
pub(crate) mod kind;
#[cfg(feature = "llm")]
pub(crate) mod language;
#[cfg(feature = "llm")]
mod layers;
#[cfg(feature = "llm")]
mod loader;
#[cfg(feature = "llm")]
pub(crate) mod lora;
#[cfg(any(feature = "text", feature = "llm"))]
mod parameters;
#[cfg(any(feature = "text", feature = "llm"))]
mod settings;
#[cfg(feature = "text")]
pub(crate) mod text;
#[cfg(feature = "llm")]
pub(crate) mod tokenizer;
#[cfg(any(feature = "text", feature = "llm"))]
mod tokenizer_json;
