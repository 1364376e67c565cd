//! The jobs of a text encoder with a head: reranking, classifying, and finding entities.

mod entities;
mod reranker;
mod scorer;
mod text_classifier;

pub use entities::{Entity, EntityFinder};
pub use reranker::Reranker;
pub use text_classifier::TextClassifier;
