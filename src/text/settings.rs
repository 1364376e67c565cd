//! What a sentence encoder's repository says of how to use it.

use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::repository::Repository;

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy)]
pub(super) enum Pooling {
    First,
    Max,
    Mean,
    /// Later tokens count for more.
    WeightedMean,
    /// The sum over the root of the count.
    RootMean,
    Last,
}

/// In the order in which sentence-transformers joins them: the newer name, then the older flag.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "cls", "cls_token"),
    (Pooling::Max, "max", "max_tokens"),
    (Pooling::Mean, "mean", "mean_tokens"),
    (Pooling::RootMean, "mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "weightedmean", "weightedmean_tokens"),
    (Pooling::Last, "lasttoken", "lasttoken"),
];

pub(super) struct Settings {
    pub poolings: Vec<Pooling>,
    /// Whether there are further layers, which are not in the usual ONNX file.
    pub has_head: bool,
    pub most_tokens: usize,
    pub lowercases: bool,
}

impl Settings {
    pub fn of(repository: &mut Repository) -> Result<Self> {
        let modules = repository.optional_json("modules.json")?;
        let module = |kind: &str| {
            modules.as_array()?.iter().find(|module| module["type"].as_str().is_some_and(|name| name.ends_with(kind)))
        };
        let folder = module("Pooling").and_then(|module| module["path"].as_str()).unwrap_or("1_Pooling");
        let pooling = repository.optional_json(&format!("{folder}/config.json"))?;
        let modes =
            pooling["pooling_mode"].as_array().map_or(std::slice::from_ref(&pooling["pooling_mode"]), Vec::as_slice);
        let named = POOLINGS.iter().filter(|(_, name, flag)| {
            modes.contains(&(*name).into()) || pooling[format!("pooling_mode_{flag}")] == true
        });
        let poolings: Vec<Pooling> = named.map(|(pooling, ..)| *pooling).collect();

        if poolings.is_empty() && !pooling.is_null() {
            let reason = format!("it names no pooling that is known: {pooling}");
            return Err(Error::Unsupported { what: format!("{folder}/config.json"), reason });
        }
        let is_usual = |module: &Json| {
            let kind = module["type"].as_str().and_then(|name| name.rsplit('.').next());
            matches!(kind, Some("Transformer" | "Pooling" | "Normalize"))
        };

        let sentence = repository.optional_json("sentence_bert_config.json")?;
        let limits = [
            sentence["max_seq_length"].as_u64(),
            repository.optional_json("tokenizer_config.json")?["model_max_length"]
                .as_u64()
                .filter(|&limit| limit < 1 << 20 && sentence["max_seq_length"].is_null()),
            repository.optional_json("config.json")?["max_position_embeddings"].as_u64(),
        ];
        Ok(Self {
            poolings: if poolings.is_empty() { vec![Pooling::Mean] } else { poolings },
            has_head: modules.as_array().into_iter().flatten().any(|module| !is_usual(module)),
            most_tokens: limits.into_iter().flatten().min().map_or(512, |limit| limit as usize),
            lowercases: sentence["do_lower_case"] == true,
        })
    }
}
