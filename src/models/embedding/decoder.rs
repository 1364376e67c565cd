//! Language models that embed, such as Qwen3-Embedding. They read one text at a time, in chunks.

use super::body::{Body, no_pooling};
use super::embedder::Embedder;
use super::settings::Settings;
use super::{EmbedOptions, Pooling};
use crate::models::kind::ModelKind;
use crate::models::text::TextTokenizer;
use crate::models::{architectures, settings};
use crate::{Checkpoint, Gpu, LanguageModel, LanguageOptions, Repository, Result, Weights};

impl Embedder {
    /// Takes the model that a GGUF file holds, with its own tokenizer and pooling.
    pub fn from_gguf(gpu: &Gpu, weights: &Weights, options: &EmbedOptions) -> Result<Self> {
        let (checkpoint, metadata) = (Checkpoint::read_gguf(weights, true)?, settings::Settings::of_gguf(weights));
        let pooling = match metadata.under(checkpoint.architecture()).count("pooling_type")? {
            _ if options.pooling.is_some() => options.pooling,
            Some(1) => Some(Pooling::Mean),
            Some(2) => Some(Pooling::First),
            Some(3) => Some(Pooling::Last),
            Some(4) => return Err(metadata.unsupported("embedding with it", "it is a reranker")),
            _ => return Err(ModelKind::LanguageModel.refusal(ModelKind::Embedder)),
        };
        let (own, (vocabulary, first)) = (metadata.under("tokenizer.ggml"), checkpoint.tokenizer()?.parts());
        let last = if own.is_on("add_eos_token")? { checkpoint.tokenizer()?.end_token() } else { None };
        let tokenizer = TextTokenizer::with_marks(vocabulary.clone(), [first, last], checkpoint.usual_context())?;
        let settings = Settings { poolings: pooling.into_iter().collect(), pools_prompt: true, ..Settings::default() };
        Self::new(gpu, tokenizer, settings, body(gpu, &checkpoint, options)?, Vec::new(), options)
    }
}

/// The GGUF file that the options name, or a folder's only one if that has no other model.
pub(super) fn gguf(repository: &mut Repository, options: &EmbedOptions) -> Result<Option<Weights>> {
    let name = match (&options.encoder.file, &repository.names_ending(".gguf")[..]) {
        (Some(name), _) if name.to_lowercase().ends_with(".gguf") => name.clone(),
        (None, [only]) if [".onnx", "config.json"].iter().all(|end| repository.names_ending(end).is_empty()) => {
            only.clone()
        }
        _ => return Ok(None),
    };
    repository.weights_file(&name).map(Some)
}

/// That of a repository's safetensors, if it is a language model's.
pub(super) fn load(
    gpu: &Gpu,
    repository: &mut Repository,
    settings: &Settings,
    options: &EmbedOptions,
) -> Result<Option<Body>> {
    let is_decoder = repository.optional_json("config.json")?["model_type"].as_str().is_some_and(architectures::has);
    if !is_decoder || options.encoder.is_export(repository)? {
        return Ok(None);
    }
    match ModelKind::of(repository)? {
        Some(ModelKind::LanguageModel) if options.pooling.is_some() => {}
        Some(kind) if kind != ModelKind::Embedder => return Err(kind.refusal(ModelKind::Embedder)),
        _ if settings.poolings.is_empty() => return Err(no_pooling(settings)),
        _ => {}
    }
    body(gpu, &Checkpoint::read_repository(repository, true)?, options).map(Some)
}

fn body(gpu: &Gpu, checkpoint: &Checkpoint, options: &EmbedOptions) -> Result<Body> {
    let precise = LanguageOptions::default().precision(options.encoder.load.chosen_precision());
    Ok(Body::Decoder(Box::new(LanguageModel::new(gpu, checkpoint, &precise)?)))
}
