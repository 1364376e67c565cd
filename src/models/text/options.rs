//! How to load a text encoder.

use crate::{Cancel, LoadOptions};

/// Which file a [`Reranker`](crate::Reranker), a [`TextClassifier`](crate::TextClassifier) or an
/// [`EntityFinder`](crate::EntityFinder) runs, and how.
#[derive(Clone, Debug, Default)]
pub struct TextOptions {
    pub(super) file: Option<String>,
    pub(super) load: LoadOptions,
    pub(super) cancel: Cancel,
}

impl TextOptions {
    /// An ONNX or safetensors file of the repository. By default it is the [usual export](crate::Repository::onnx), or else
    /// the [usual weights](crate::Repository::weights).
    #[must_use]
    pub fn file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// How to run the model.
    #[must_use]
    pub fn load(self, load: LoadOptions) -> Self {
        Self { load, ..self }
    }

    /// Lets another thread stop its calls between two batches. They then give [`Error::Cancelled`](crate::Error::Cancelled).
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}
