//! Whole models, and the jobs that they do. This uses only the crate's public API, as `tests/models_alone.rs` checks.
//!
//! One of the `architectures` reads its `config` and has a `loader` fill shared `layers`. `language` runs any of them.
//!
//! `text` runs one of the `encoders`, or an export of any, for `embedding` and `classification`. Those, `vision` and
//! `speech` build their graphs of `parameters`. `finetune` trains a language model or an encoder.

#[cfg(feature = "llm")]
mod architectures;
#[cfg(any(feature = "llm", feature = "speech"))]
mod byte_level;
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
#[cfg(all(feature = "llm", feature = "text"))]
pub(crate) mod finetune;
#[cfg(any(feature = "text", feature = "vision", feature = "speech"))]
pub(crate) mod kind;
#[cfg(any(feature = "text", feature = "vision"))]
pub(crate) mod labels;
#[cfg(feature = "llm")]
pub(crate) mod language;
#[cfg(feature = "llm")]
mod layers;
#[cfg(feature = "llm")]
mod loader;
#[cfg(any(feature = "text", feature = "vision", feature = "speech", feature = "llm"))]
mod logits;
#[cfg(feature = "llm")]
pub(crate) mod lora;
#[cfg(feature = "weights")]
mod multi_head;
#[cfg(any(feature = "text", feature = "vision", feature = "speech"))]
pub(crate) mod options;
#[cfg(feature = "weights")]
mod parameters;
#[cfg(all(feature = "llm", not(target_family = "wasm")))]
mod saving;
#[cfg(feature = "weights")]
mod settings;
#[cfg(feature = "speech")]
pub(crate) mod speech;
#[cfg(feature = "text")]
mod text;
#[cfg(feature = "llm")]
pub(crate) mod tokenizer;
#[cfg(any(feature = "text", feature = "llm"))]
mod tokenizer_json;
#[cfg(feature = "vision")]
pub(crate) mod vision;
#[cfg(any(feature = "text", feature = "vision", feature = "speech"))]
mod watch;
