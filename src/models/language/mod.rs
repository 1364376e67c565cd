//! Text generation, by a model of any architecture.
//!
//! A `checkpoint` is a model's files, and an `engine` holds its weights, in `stages` if it has several devices. A `reader` takes a `sequence`'s tokens through it a
//! `pass` at a time, and `sampling` chooses the next. A `job` is what the host keeps of one answer, and `decoding` moves it on.
//!
//! Users meet a `model`, its `conversation`s and their `generation`s, or a `batch`, whose caches lie in one `pool`.

#[cfg(not(target_family = "wasm"))]
mod batch;
mod caches;
mod checkpoint;
mod conversation;
mod cursor;
mod decoding;
mod engine;
mod generate_options;
mod generation;
mod grammar;
mod job;
mod memory;
mod model;
mod options;
mod pass;
#[cfg(not(target_family = "wasm"))]
mod pool;
mod reader;
mod sampling;
mod sampling_defaults;
mod saved;
mod sequence;
mod setup;
mod speculation;
mod stages;
mod token;
mod transcript;

#[cfg(not(target_family = "wasm"))]
pub use batch::{Batch, BatchEvent};
pub use checkpoint::Checkpoint;
pub use conversation::Conversation;
pub use generate_options::GenerateOptions;
pub use generation::Generation;
pub use grammar::Grammar;
pub use job::Job;
pub use memory::{LanguageMemory, LanguageShare};
pub use model::LanguageModel;
pub use options::LanguageOptions;
#[cfg(feature = "text")]
pub(super) use pass::borrowed;
pub use token::{LogProbabilities, StopReason, Token};
