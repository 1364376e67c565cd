//! What a sentence encoder's repository says of how to use it.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Pooling;
use super::head::Listed;
use super::origin::{self, Origin};
use crate::{Error, Repository, Result};

/// In the order in which sentence-transformers joins them: the newer name, then the older flag.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "cls", "cls_token"),
    (Pooling::Max, "max", "max_tokens"),
    (Pooling::Mean, "mean", "mean_tokens"),
    (Pooling::RootMean, "mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "weightedmean", "weightedmean_tokens"),
    (Pooling::Last, "lasttoken", "lasttoken"),
];

#[derive(Default)]
pub(super) struct Settings {
    /// Empty if nothing says how to pool.
    pub poolings: Vec<Pooling>,
    /// Whether a prompt's own tokens are pooled too.
    pub pools_prompt: bool,
    /// The modules beside the encoder and the pooling, if any does more than normalise.
    pub head: Vec<Listed>,
    pub is_classifier: bool,
    /// In place of the tokenizer's.
    pub most_tokens: Option<usize>,
    pub lowercases: bool,
    pub prompts: BTreeMap<String, String>,
    pub default_prompt: Option<String>,
    /// How many of a vector's first elements are kept.
    pub truncate_dim: Option<usize>,
    /// The model that this one was exported from, if its settings could not be fetched.
    pub out_of_reach: Option<String>,
}

/// A model, and then any that it was exported from.
struct Sources<'a>(Vec<&'a mut Repository>);

impl Sources<'_> {
    /// The first file of this name, or null.
    fn json(&mut self, name: &str) -> Result<Json> {
        let found = self.0.iter_mut().map(|own| own.optional_json(name)).find(|own| !matches!(own, Ok(Json::Null)));
        found.unwrap_or(Ok(Json::Null))
    }

    /// `modules.json` names it, so it is there to be had. Only a hub that cannot be asked is an error.
    fn named_json(&mut self, name: &str) -> Result<Json> {
        match self.json(name)? {
            Json::Null => {
                self.0.last_mut().map_or(Ok(None), |own| own.find(name))?.map_or(Ok(Json::Null), |own| own.json())
            }
            found => Ok(found),
        }
    }
}

impl Settings {
    /// `given` is the caller's pooling, which overrules the files'. Also gives any model that this one was exported from.
    pub fn of(repository: &mut Repository, given: Option<Pooling>) -> Result<(Self, Option<Repository>)> {
        let config = repository.optional_json("config.json")?;
        // With that file, it is a whole sentence encoder, and what it was made from is another model.
        let is_whole = repository.optional_file("modules.json")?.is_some();
        let (mut origin, out_of_reach) =
            match if is_whole { Origin::Unknown } else { origin::find(repository, &config)? } {
                Origin::Found(origin) => (Some(*origin), None),
                Origin::OutOfReach(name) => (None, Some(name)),
                Origin::Unknown => (None, None),
            };
        let mut sources = Sources([repository].into_iter().chain(&mut origin).collect());

        let modules = sources.json("modules.json")?;
        let modules = modules.as_array().map_or(&[][..], Vec::as_slice);
        let kind = |module: &Json| module["type"].as_str().and_then(|name| name.rsplit('.').next()).map(str::to_owned);
        let (sentence, usage) =
            (sources.json("sentence_bert_config.json")?, sources.json("config_sentence_transformers.json")?);
        let folder =
            modules.iter().find(|own| kind(own).as_deref() == Some("Pooling")).and_then(|own| own["path"].as_str());
        let name = format!("{}/config.json", folder.unwrap_or("1_Pooling"));
        let pooling =
            if folder.is_some() && given.is_none() { sources.named_json(&name) } else { sources.json(&name) }?;

        let limit = |own: u64| own.min(config["max_position_embeddings"].as_u64().unwrap_or(u64::MAX)) as usize;
        let listed = |own: &Json| Listed {
            kind: kind(own).unwrap_or_default(),
            folder: own["path"].as_str().unwrap_or_default().into(),
        };
        let mut head =
            Vec::from_iter(modules.iter().map(listed).filter(|own| !["Transformer", "Pooling"].contains(&&*own.kind)));
        if head.iter().all(|own| own.kind == "Normalize") {
            head.clear();
        }
        let prompts = usage["prompts"].as_object().into_iter().flatten();
        let mut architectures = config["architectures"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let settings = Self {
            poolings: given.map_or_else(|| poolings(&pooling, &name), |own| Ok(vec![own]))?,
            pools_prompt: pooling["include_prompt"] != false,
            head,
            is_classifier: architectures
                .any(|name| name.ends_with("Classification") || name.ends_with("QuestionAnswering")),
            most_tokens: sentence["max_seq_length"].as_u64().map(limit),
            lowercases: sentence["do_lower_case"] == true,
            prompts: prompts.map(|(name, text)| (name.clone(), text.as_str().unwrap_or_default().to_owned())).collect(),
            default_prompt: usage["default_prompt_name"].as_str().map(str::to_owned),
            truncate_dim: usage["truncate_dim"].as_u64().filter(|&len| len > 0).map(|len| len as usize),
            out_of_reach,
        };
        Ok((settings, origin))
    }
}

fn poolings(settings: &Json, file: &str) -> Result<Vec<Pooling>> {
    let modes =
        settings["pooling_mode"].as_array().map_or(std::slice::from_ref(&settings["pooling_mode"]), Vec::as_slice);
    let named = POOLINGS
        .iter()
        .filter(|(_, name, flag)| modes.contains(&(*name).into()) || settings[format!("pooling_mode_{flag}")] == true);
    match Vec::from_iter(named.map(|(pooling, ..)| *pooling)) {
        none if none.is_empty() && !settings.is_null() => {
            Err(Error::unsupported(file.to_owned(), format!("it names no pooling that is known: {settings}")))
        }
        poolings => Ok(poolings),
    }
}
