//! Classifying images: a `processor` makes pixels of the right size, for one of the architectures or an export of any.

mod classifier;
mod network;
mod processor;
mod resnet;
mod vit;

pub use classifier::ImageClassifier;
pub(super) use network::Network;
pub(super) use processor::Processor;
