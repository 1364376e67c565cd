//! Models that take text.

mod embedder;
mod encoder;
mod options;
mod origin;
mod output;
mod pooling;
mod settings;

pub use embedder::{Embedder, Embedding};
pub use options::EmbedOptions;
pub use pooling::Pooling;
