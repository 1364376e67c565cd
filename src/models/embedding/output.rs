//! Which of an ONNX model's outputs gives the embedding.

use super::settings::Settings;
use crate::{Error, Result, TensorInfo};

/// The outputs of models that do their own pooling.
pub(super) const POOLED: [&str; 2] = ["sentence_embedding", "text_embeds"];
const OF_TOKENS: [&str; 2] = ["last_hidden_state", "token_embeddings"];

/// `prefers_tokens` is whether the pooling should be ours, where the model has both kinds.
pub(super) fn choose<'a>(
    outputs: &'a [TensorInfo],
    settings: &Settings,
    prefers_tokens: bool,
) -> Result<&'a TensorInfo> {
    let named = |names: [&str; 2]| names.into_iter().find_map(|name| outputs.iter().find(|own| own.name == name));
    let (pooled, of_tokens) = (named(POOLED), named(OF_TOKENS));
    let known = if prefers_tokens && settings.head.is_empty() { of_tokens.or(pooled) } else { pooled.or(of_tokens) };
    let other = outputs.first().filter(|own| !own.name.contains("logits") && !settings.is_classifier);
    known.or(other).ok_or_else(|| not_an_embedding(outputs.first().map_or("", |own| &own.name), SCORES))
}

pub(super) const SCORES: &str = "it holds scores, as a reranker's or a classifier's does, and not a vector of meaning. See `rerank`, `classify` and `entities`";

pub(super) fn not_an_embedding(output: &str, reason: &str) -> Error {
    Error::unsupported(format!("embedding by the output {output:?}"), reason)
}
