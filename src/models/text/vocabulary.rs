//! An encoder's `tokenizer.json`, or the same made of the older files that many have in its place.

use std::path::PathBuf;

use serde_json::{Value as Json, json};

use crate::{Repository, Result};

/// Also gives the file that it comes from. `model` and `config` are `config.json` and `tokenizer_config.json`.
pub(super) fn description(repository: &mut Repository, model: &Json, config: &Json) -> Result<(Json, PathBuf)> {
    let named =
        config["tokenizer_class"].as_str().or(model["tokenizer_class"].as_str()).or(model["model_type"].as_str());
    let class = named.unwrap_or_default().to_lowercase().replace("tokenizerfast", "").replace("tokenizer", "");
    let is_missing = repository.optional_file("tokenizer.json")?.is_none();
    let (mut description, path, marks) = match class.as_str() {
        "bert" | "distilbert" if is_missing && let Some(file) = repository.optional_file("vocab.txt")? => {
            (word_pieces(&file.text()?, config), file.path().into(), ["[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"])
        }
        "roberta" if is_missing && let Some(file) = repository.optional_file("vocab.json")? => {
            let merges = repository.open("merges.txt")?.text()?;
            (
                byte_pairs(&file.json()?, &merges, config),
                file.path().into(),
                ["<s>", "</s>", "<unk>", "<pad>", "<mask>"],
            )
        }
        _ => {
            let file = repository.open("tokenizer.json")?;
            return Ok((overruled(file.json()?, &class, config), file.path().into()));
        }
    };
    let names = ["cls_token", "sep_token", "unk_token", "pad_token", "mask_token"];
    let marks = [0, 1, 2, 3, 4].map(|own| {
        let given = &config[names[own]];
        let text = given.as_str().or(given["content"].as_str()).unwrap_or(marks[own]);
        (text, description["model"]["vocab"][text].clone())
    });
    (description["post_processor"]["cls"], description["post_processor"]["sep"]) = (json!(marks[0]), json!(marks[1]));
    description["model"]["unk_token"] = marks[2].0.into();

    let added = repository.optional_json("added_tokens.json")?;
    let added = added.as_object().into_iter().flatten().map(|(text, id)| (text.as_str(), id.clone(), false));
    let mut all =
        Vec::from_iter(marks.into_iter().map(|(text, id)| (text, id, true)).chain(added).filter(|own| own.1.is_u64()));
    all.sort_by_key(|own| own.1.as_u64());
    all.dedup_by_key(|own| own.0);
    let token = |(text, id, is_special): (&str, Json, bool)| {
        json!({
            "id": id, "content": text, "special": is_special, "normalized": !is_special,
            "single_word": false, "lstrip": text == "<mask>", "rstrip": false,
        })
    };
    description["added_tokens"] = all.into_iter().map(token).collect();
    Ok((description, path))
}

/// In transformers, what `tokenizer_config.json` says of these classes wins over `tokenizer.json`.
fn overruled(mut description: Json, class: &str, config: &Json) -> Json {
    let fields: &[_] = match class {
        "bert" | "distilbert" | "mpnet" => &[
            ("do_lower_case", "/normalizer/lowercase"),
            ("strip_accents", "/normalizer/strip_accents"),
            ("tokenize_chinese_chars", "/normalizer/handle_chinese_chars"),
        ],
        "roberta" => &[("add_prefix_space", "/pre_tokenizer/add_prefix_space")],
        _ => &[],
    };
    for (key, path) in fields.iter().filter(|(key, _)| config[key].is_boolean()) {
        description.pointer_mut(path).into_iter().for_each(|field| *field = config[key].clone());
    }
    description
}

fn word_pieces(lines: &str, config: &Json) -> Json {
    json!({
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": config["tokenize_chinese_chars"] != false,
            "strip_accents": config["strip_accents"],
            "lowercase": config["do_lower_case"] != false,
        },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "model": {
            "type": "WordPiece",
            "vocab": Json::from_iter(lines.lines().zip(0..)),
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        "post_processor": { "type": "BertProcessing" },
    })
}

fn byte_pairs(vocabulary: &Json, merges: &str, config: &Json) -> Json {
    let merges = Vec::from_iter(merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")));
    let step =
        |kind| json!({ "type": kind, "add_prefix_space": config["add_prefix_space"] == true, "trim_offsets": true });
    json!({
        "pre_tokenizer": step("ByteLevel"),
        "model": { "type": "BPE", "vocab": vocabulary, "merges": merges },
        "post_processor": step("RobertaProcessing"),
    })
}
