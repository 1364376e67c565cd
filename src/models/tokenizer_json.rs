//! Builds a tokenizer from its description, as `tokenizer.json` has it.

use serde_json::Value as Json;
use tokenizers::Tokenizer;

/// The library panics on some bad JSON, which cannot come of a `Json`, and on a merge that is longer than any token.
pub(super) fn parse(description: &Json) -> Result<Tokenizer, String> {
    let model = &description["model"];
    let longest = model["vocab"].as_object().and_then(|tokens| tokens.keys().map(String::len).max()).unwrap_or(0);
    let prefix = model["continuing_subword_prefix"].as_str().unwrap_or_default();
    let is_bad = |merge: &&Json| {
        let halves = merge.as_str().map_or(merge[0].as_str().zip(merge[1].as_str()), |both| both.split_once(' '));
        halves.is_some_and(|(left, right)| {
            right.strip_prefix(prefix).is_none_or(|rest| left.len() + rest.len() > longest)
        })
    };
    match model["merges"].as_array().into_iter().flatten().find(is_bad) {
        Some(merge) => Err(format!("its merge {merge} makes no token")),
        None => description.to_string().parse().map_err(|error: tokenizers::Error| error.to_string()),
    }
}
