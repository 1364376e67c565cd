//! Language models of the Llama family: files in, text out.
//!
//! A `checkpoint` is a `config`, `parameters` and a `tokenizer`. The `decoder` and `sampling` build graphs
//! of them, which the `model` runs a `pass` at a time, for a `generation`.

mod checkpoint;
mod config;
mod decoder;
mod generation;
mod layers;
mod model;
mod options;
mod parameters;
mod pass;
mod sampling;
mod sampling_defaults;
mod settings;
mod tokenizer;

pub use checkpoint::Checkpoint;
pub use generation::{Generation, StopReason, Token};
pub use model::LanguageModel;
pub use options::{GenerateOptions, LanguageOptions};
pub use tokenizer::{Message, Tokenizer};
