//! Which of an ONNX model's outputs gives the embedding.

use super::settings::Settings;
use crate::{Error, Result, TensorInfo};

/// The outputs of models that do their own pooling.
const POOLED: [&str; 2] = ["sentence_embedding", "text_embeds"];
const OF_TOKENS: [&str; 2] = ["last_hidden_state", "token_embeddings"];

/// `prefers_tokens` is whether the pooling should be ours, where the model has both kinds.
pub(super) fn choose<'a>(
    outputs: &'a [TensorInfo],
    settings: &Settings,
    prefers_tokens: bool,
) -> Result<&'a TensorInfo> {
    let named = |names: [&str; 2]| names.into_iter().find_map(|name| outputs.iter().find(|own| own.name == name));
    let (pooled, of_tokens) = (named(POOLED), named(OF_TOKENS));
    if settings.has_head {
        return pooled.ok_or_else(|| {
            let reason = "the model has layers beside its encoder and pooling, and the file has no output";
            Error::unsupported("this sentence encoder", format!("{reason} {:?} with them", POOLED[0]))
        });
    }
    let known = if prefers_tokens { of_tokens.or(pooled) } else { pooled.or(of_tokens) };
    let other = outputs.first().filter(|own| !own.name.contains("logits") && !settings.is_classifier);
    known.or(other).ok_or_else(|| not_an_embedding(outputs.first().map_or("", |own| &own.name), SCORES))
}

pub(super) const SCORES: &str = "it holds scores, as a reranker's or a classifier's does, and not a vector of meaning";

pub(super) fn not_an_embedding(output: &str, reason: &str) -> Error {
    Error::unsupported(format!("embedding by the output {output:?}"), reason)
}
