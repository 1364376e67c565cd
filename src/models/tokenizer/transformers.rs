//! Builds the tokenizer that transformers' `AutoTokenizer` makes of a model's files.
//!
//! The one exception is a byte-level tokenizer, which keeps its file's pre-tokenizer. transformers puts that of the class
//! in its place, and so loses the rule for digits that SmolLM2 was trained with.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value as Json, json};
use tokenizers::{AddedToken, Model};

use super::template::Template;
use super::{Parts, Tokenizer};
use crate::models::tokenizer_json;
use crate::{Error, Repository, Result};

impl Tokenizer {
    /// Reads any model's `tokenizer.json`, with its settings and chat template.
    pub fn from_repository(repository: &mut Repository) -> Result<Self> {
        let model = repository.optional_json("config.json")?;
        let (file, mut config) =
            (repository.open("tokenizer.json")?, repository.optional_json("tokenizer_config.json")?);
        let (mut description, template) = (file.json()?, template(repository, &config, file.path())?);
        // Before `added_tokens_decoder`, the special tokens had a file of their own.
        if config.get("added_tokens_decoder").is_none() {
            let older = repository.optional_json("special_tokens_map.json")?;
            let both = [config, older].into_iter().flat_map(|own| own.as_object().cloned().unwrap_or_default());
            config = both.collect();
        }
        let class = class(&model, &config);
        let is_byte_level = description["decoder"].to_string().contains("ByteLevel");
        // Some byte-level models name that class by mistake, and transformers keeps a list of them.
        if class == "LlamaTokenizer" && !is_byte_level && description["model"].is_object() {
            rebuild_as_llama(&mut description, &config);
        }
        let mut vocabulary = tokenizer_json::parse(&description).map_err(|reason| Error::file(file.path(), reason))?;
        vocabulary.with_padding(None).with_truncation(None).map_err(|error| Error::file(file.path(), error))?;
        let mut named_tokens = named_tokens(class, &config);
        add_tokens(&mut vocabulary, &config, &named_tokens).map_err(|error| Error::file(file.path(), error))?;
        for name in ["bos_token", "eos_token"].into_iter().filter(|name| config.get(name).is_none()) {
            let id = model[format!("{name}_id")].as_u64().and_then(|id| u32::try_from(id).ok());
            if let Some(token) = id.and_then(|id| vocabulary.id_to_token(id)) {
                named_tokens.entry(name.into()).or_insert(token);
            }
        }
        let added = vocabulary.get_added_tokens_decoder().into_iter();
        let is_plain = |id: u32| is_byte_level && vocabulary.get_model().id_to_token(id).is_none();
        let plain = added.filter(|(id, token)| !token.special && is_plain(*id)).map(|(id, token)| (id, token.content));
        let (path, plain) = (file.path().into(), plain.collect());
        Self::new(Parts { path, plain, vocabulary, template, named_tokens, first: None })
    }
}

fn template(repository: &mut Repository, config: &Json, beside: &std::path::Path) -> Result<Option<Template>> {
    let template = match (repository.optional_file("chat_template.jinja")?, &config["chat_template"]) {
        (Some(file), _) => Some(Template { path: file.path().into(), source: file.text()? }),
        (None, listed) => {
            let default = listed.as_array().and_then(|all| all.iter().find(|own| own["name"] == "default"));
            let source = default.map_or(listed, |own| &own["template"]).as_str();
            source
                .map(|source| Template { source: source.into(), path: beside.with_file_name("tokenizer_config.json") })
        }
    };
    Ok(template.filter(|template| !template.source.trim().is_empty()))
}

/// For some architectures, transformers does not believe the class that the files name.
fn class<'a>(model: &'a Json, config: &'a Json) -> &'a str {
    let named = config["tokenizer_class"].as_str().or(model["tokenizer_class"].as_str());
    match (model["model_type"].as_str(), named) {
        (Some("mistral" | "ministral" | "mistral3" | "ministral3" | "mixtral" | "phi3"), _) => "TokenizersBackend",
        (Some("qwen2"), _) | (Some("qwen3"), None) => "Qwen2Tokenizer",
        (_, named) => named.unwrap_or_default().trim_end_matches("Fast"),
    }
}

/// That class takes only the vocabulary and the merges from the file.
fn rebuild_as_llama(description: &mut Json, config: &Json) {
    let prepend_scheme = match (config["add_prefix_space"] != false, config["legacy"] == true) {
        (false, _) => "never",
        (true, false) => "first",
        (true, true) => "always",
    };
    description["normalizer"].take();
    description["pre_tokenizer"] =
        json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": false });
    description["decoder"] = super::sentencepiece_decoder(prepend_scheme != "never");
    description["model"]["byte_fallback"] = true.into();
}

/// A token is its text, or an object that has that and its flags.
fn added_token(token: &Json, is_special: bool) -> Option<AddedToken> {
    let flag = |name: &str, usual| token[name].as_bool().unwrap_or(usual);
    let is_special = is_special || flag("special", false);
    let plain = AddedToken::from(token.as_str().or(token["content"].as_str())?, is_special);
    let stripping = plain.lstrip(flag("lstrip", false)).rstrip(flag("rstrip", false));
    Some(stripping.single_word(flag("single_word", false)).normalized(flag("normalized", !is_special)))
}

/// `bos_token` and its kin, of which a class may have some by default.
fn named_tokens(class: &str, config: &Json) -> BTreeMap<String, String> {
    const END: &str = "<|endoftext|>";
    let defaults = match class {
        "LlamaTokenizer" => json!({ "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>" }),
        "Qwen2Tokenizer" => json!({ "unk_token": END, "eos_token": END, "pad_token": END }),
        "GPT2Tokenizer" => json!({ "unk_token": END, "bos_token": END, "eos_token": END }),
        _ => Json::Null,
    };
    let all: HashMap<_, _> =
        [&defaults, config, &config["extra_special_tokens"]].into_iter().flat_map(Json::as_object).flatten().collect();
    let named = all.into_iter().filter(|(name, _)| name.ends_with("_token"));
    named.filter_map(|(name, token)| Some((name.clone(), added_token(token, true)?.content))).collect()
}

/// Adds those that only the settings have, and gives the others the flags that the settings give them.
fn add_tokens(
    vocabulary: &mut tokenizers::Tokenizer,
    config: &Json,
    named_tokens: &BTreeMap<String, String>,
) -> tokenizers::Result<()> {
    let numbered = config["added_tokens_decoder"].as_object().into_iter().flatten();
    let mut by_id = BTreeMap::<u32, AddedToken>::new();
    by_id.extend(numbered.filter_map(|(id, token)| Some((id.parse().ok()?, added_token(token, false)?))));
    vocabulary.add_tokens(by_id.into_values())?;

    let listed =
        ["additional_special_tokens", "extra_special_tokens"].into_iter().flat_map(|key| config[key].as_array());
    // A new token's id follows from this order.
    let usual = ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];
    let others =
        config.as_object().into_iter().flat_map(|own| own.keys()).chain(named_tokens.keys()).map(String::as_str);
    let named = usual.into_iter().chain(others).filter_map(|name| named_tokens.get_key_value(name)).filter_map(
        |(name, text)| {
            added_token(&config[name], true)
                .or_else(|| vocabulary.token_to_id(text).map(|_| AddedToken::from(text, true)))
        },
    );
    let known = vocabulary.get_added_vocabulary().get_vocab();
    let special = named.chain(listed.flatten().filter_map(|token| added_token(token, true)));
    let missing: Vec<AddedToken> = special.filter(|token| !known.contains_key(&token.content)).collect();
    vocabulary.add_tokens(missing).map(drop)
}
