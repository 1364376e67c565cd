//! The jobs of a text encoder with a head: reranking, classifying, and finding entities.

mod entities;
mod labels;
mod reranker;
mod scorer;
mod text_classifier;

pub use entities::{Entity, EntityFinder};
pub use labels::Label;
pub use reranker::Reranker;
pub use text_classifier::TextClassifier;
