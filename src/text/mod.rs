//! Models that take text.

mod embedder;
mod settings;

pub use embedder::{EmbedOptions, Embedder, Embedding};
