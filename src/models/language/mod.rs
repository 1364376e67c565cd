//! Text generation, by a model of any architecture.
//!
//! A `checkpoint` is a model's files. The `engine` holds its weights, and reads a `conversation`'s tokens a `pass` at a
//! time, each of which may end in `sampling`. A `model` is an engine with one conversation, and gives a `generation`.

mod checkpoint;
mod conversation;
mod cursor;
mod engine;
mod generation;
mod model;
mod options;
mod pass;
mod sampling;
mod sampling_defaults;
mod setup;

pub use checkpoint::Checkpoint;
pub use generation::{Generation, StopReason, Token};
pub use model::LanguageModel;
pub use options::{GenerateOptions, LanguageOptions};
pub use setup::LanguageMemory;
