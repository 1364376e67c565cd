//! How to load a model for one of the jobs.

use crate::LoadOptions;
#[cfg(any(feature = "text", feature = "vision"))]
use crate::{OnnxModel, Repository, Result};

/// Which of a model's files a reranker, a classifier, an entity finder or a transcriber runs, and how.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    pub(super) file: Option<String>,
    pub(super) load: LoadOptions,
}

impl ModelOptions {
    /// An ONNX or safetensors file of the repository. By default it is the [usual export](Repository::onnx), or else
    /// the [usual weights](Repository::weights). A transcriber prefers the weights.
    #[must_use]
    pub fn file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// How to run the model.
    #[must_use]
    pub fn load(self, load: LoadOptions) -> Self {
        Self { load, ..self }
    }

    /// Whether the model will be an ONNX file, which this downloads.
    #[cfg(any(feature = "text", feature = "vision"))]
    pub(super) fn is_export(&self, repository: &mut Repository) -> Result<bool> {
        if let Some(file) = &self.file {
            return Ok(!file.to_lowercase().contains(".safetensors"));
        }
        let config = repository.optional_json("config.json")?;
        Ok(config["model_type"].is_null() && config["pretrained_cfg"].is_null()
            || repository.optional_file("onnx/model.onnx")?.is_some()
            || repository.optional_file("model.onnx")?.is_some()
            || repository.names_ending(".onnx").len() == 1)
    }

    /// That file, if it is one.
    #[cfg(any(feature = "text", feature = "vision"))]
    pub(super) fn export(&self, repository: &mut Repository) -> Result<Option<OnnxModel>> {
        match &self.file {
            _ if !self.is_export(repository)? => Ok(None),
            Some(file) => repository.onnx_file(file).map(Some),
            None => repository.onnx().map(Some),
        }
    }
}

/// Dynamic quantisation finds one scale for a whole batch, so a result would depend on its neighbours.
#[cfg(any(feature = "text", feature = "vision"))]
pub(super) fn mixes_its_batch(export: &OnnxModel) -> bool {
    export.operators().any(|(name, _)| name.contains("DynamicQuantize"))
}
