//! Texts to vectors, as sentence-transformers makes them.

mod body;
#[cfg(feature = "llm")]
mod decoder;
mod embedder;
mod head;
mod options;
mod origin;
mod output;
mod pooling;
mod settings;

pub use embedder::{Embedder, Embedding};
pub use options::EmbedOptions;
pub use pooling::Pooling;
