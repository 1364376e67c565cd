//! Models that take text.

mod embedder;
mod options;
mod origin;
mod output;
mod pooling;
mod settings;

pub use embedder::{Embedder, Embedding};
pub use options::EmbedOptions;
pub use pooling::Pooling;
