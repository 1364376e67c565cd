//! Builds the tokenizer that a GGUF file's metadata describes.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::chat::Template;
use super::{Parts, Tokenizer, USUAL_ENDS};
use crate::error::{Error, Result};
use crate::formats;
use crate::llm::settings::Settings;

/// The kinds of token that are matched before the text is cut up. The last is not special, so it is shown.
const UNKNOWN: f64 = 2.0;
const CONTROL: f64 = 3.0;
const USER_DEFINED: f64 = 4.0;

const NORMAL: f64 = 1.0;
const UNUSED: f64 = 5.0;

/// Finding merges takes time in the square of a token's length.
const LONGEST_MERGED: usize = 256;

const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// The words of Llama 3 and of Qwen, which differ in how many digits stay together.
fn words_with(digits: usize) -> String {
    let rest = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    format!(r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,{digits}}}|{rest}")
}

impl Tokenizer {
    pub(in crate::llm) fn from_gguf(metadata: &Settings) -> Result<Self> {
        let (own, path) = (metadata.under("tokenizer.ggml"), metadata.path.to_owned());
        let kind = own.text("model")?.filter(|kind| !["none", "no_vocab"].contains(kind));
        let kind = kind.ok_or_else(|| Error::file(&path, "it has no vocabulary, so it cannot read text"))?;
        let tokens = own.required("tokens", Settings::texts)?;
        let (mut description, usually_begins) = match kind {
            "gpt2" => of_bytes(&own)?,
            "llama" => (of_pieces(&own, &tokens)?, true),
            other => {
                return Err(
                    own.unsupported(format!("the tokenizer {other:?}"), "the kinds that run are gpt2 and llama")
                );
            }
        };
        description["model"]["type"] = "BPE".into();
        let kinds = kinds(&own, &tokens)?;
        let is_padding = |&(token, id): &(&str, usize)| kinds[id] == UNUSED && token.starts_with("[PAD");
        description["model"]["vocab"] = tokens.iter().copied().zip(0..).filter(|own| !is_padding(own)).collect();
        let added = |((id, token), kind): ((usize, &&str), f64)| {
            [UNKNOWN, CONTROL, USER_DEFINED].contains(&kind).then(|| {
                json!({
                    "id": id, "content": token, "special": kind != USER_DEFINED,
                    "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
                })
            })
        };
        description["added_tokens"] = tokens.iter().enumerate().zip(kinds).filter_map(added).collect();
        let vocabulary =
            formats::tokenizer(&description).map_err(|error| own.invalid(format!("its tokenizer: {error}")))?;

        // SentencePiece has its usual places for these.
        let mark = |key, usual| -> Result<_> {
            Ok(own.count(key)?.into_iter().chain((kind == "llama").then_some(usual)).find(|&id| id < tokens.len()))
        };
        let (begin, end) = (mark("bos_token_id", 1)?, mark("eos_token_id", 2)?);
        let marks = [begin, end].map(|id| Some(tokens[id?].to_owned()));
        let begins = own.flag("add_bos_token")?.unwrap_or(usually_begins);
        let first = begin.filter(|_| begins).map(|id| id as u32);
        let template = metadata
            .text("tokenizer.chat_template")?
            .map(|source| Template { source: source.into(), path: path.clone() });
        Ok(Self(Arc::new(Parts { path, vocabulary, template, marks, first })))
    }
}

/// One for each token. As in llama.cpp, the usual ends of a turn are special whatever the file says.
fn kinds(own: &Settings, tokens: &[&str]) -> Result<Vec<f64>> {
    let listed = own.numbers("token_type")?.into_iter().flatten().chain(std::iter::repeat(NORMAL));
    Ok(tokens.iter().zip(listed).map(|(token, kind)| if USUAL_ENDS.contains(token) { CONTROL } else { kind }).collect())
}

/// Merges of bytes, within words. Also gives whether such a model's texts usually start with a mark.
fn of_bytes(own: &Settings) -> Result<(Json, bool)> {
    let unnamed = || own.invalid("it does not name its pre-tokenizer, as early files did not. Convert the model again");
    // A word that is a token may be taken whole, whatever its merges would make of it.
    let (patterns, takes_words, begins) = match own.text("pre")?.ok_or_else(unnamed)? {
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => (vec![words_with(3)], true, true),
        "smaug-bpe" | "dbrx" => (vec![words_with(3)], false, false),
        "qwen2" | "deepseek-r1-qwen" => (vec![words_with(1)], false, false),
        "smollm" | "starcoder" => (vec![r"\p{N}".into(), GPT2_WORDS.into()], false, false),
        "tekken" | "pixtral" => (vec![TEKKEN_WORDS.into()], true, true),
        "gpt-2" => (vec![GPT2_WORDS.into()], false, false),
        other => {
            let known = "the kinds that run are llama-bpe, qwen2, smollm, tekken, smaug-bpe and gpt-2";
            return Err(own.unsupported(format!("the pre-tokenizer {other:?}"), known));
        }
    };
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false });
    let split =
        |pattern| json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false });
    let steps: Json = patterns.iter().map(split).chain([bytes.clone()]).collect();
    let description = json!({
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": steps },
        "model": { "merges": own.required("merges", Settings::texts)?, "ignore_merges": takes_words },
        "decoder": bytes,
    });
    Ok((description, begins))
}

/// SentencePiece's merges, which the file gives only as a score for each token.
fn of_pieces(own: &Settings, tokens: &[&str]) -> Result<Json> {
    let (scores, kinds) = (own.numbers("scores")?.unwrap_or_default(), kinds(own, tokens)?);
    let ids: HashMap<&str, usize> = tokens.iter().copied().zip(0..).collect();
    let mut merges = Vec::new();
    for (id, token) in
        tokens.iter().enumerate().filter(|(id, token)| token.len() <= LONGEST_MERGED && kinds[*id] != CONTROL)
    {
        let halves = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        let known = halves.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right));
        merges.extend(known.map(|pair| (scores.get(id).copied().unwrap_or(0.0), pair)));
    }
    merges.sort_by(|a, b| b.0.total_cmp(&a.0));

    let replace = |from, to| json!({ "type": "Replace", "pattern": { "String": from }, "content": to });
    let (mut normalizers, mut decoders) = (
        vec![replace(" ", "▁")],
        vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })],
    );
    if own.flag("add_space_prefix")?.unwrap_or(true) {
        normalizers.push(json!({ "type": "Prepend", "prepend": "▁" }));
        decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
    }
    Ok(json!({
        "normalizer": { "type": "Sequence", "normalizers": normalizers },
        "model": {
            "merges": merges.into_iter().map(|(_, (left, right))| json!([left, right])).collect::<Json>(),
            "byte_fallback": true,
            "unk_token": tokens.get(own.count("unknown_token_id")?.unwrap_or(0)),
        },
        "decoder": { "type": "Sequence", "decoders": decoders },
    }))
}
