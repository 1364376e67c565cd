//! Builds the tokenizer that a GGUF file's metadata describes.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value as Json, json};

use super::template::Template;
use super::{Parts, Tokenizer, sentencepiece_decoder};
use crate::models::settings::Settings;
use crate::models::tokenizer_json;
use crate::{Error, Result};

/// The kinds of token that are matched before the text is cut up. The last is not special, so it is shown.
const UNKNOWN: f64 = 2.0;
const CONTROL: f64 = 3.0;
const USER_DEFINED: f64 = 4.0;

const NORMAL: f64 = 1.0;
const UNUSED: f64 = 5.0;

/// The tokens that llama.cpp ends a text at, whatever the file says.
const USUAL_ENDS: &str = "<|eot_id|> <|eom_id|> <|end_of_text|> <|im_end|> <|endoftext|> <|end|> <|return|> <|call|> </s> \
    <end_of_turn> <end_of_utterance> <EOT> _<EOT> [EOT] [EOS] <eos> <turn|> <|tool_response> <｜end▁of▁sentence｜>";
/// It also ends at the token of each of these keys. If the file does not have the key, it looks for these spellings.
const NAMED_ENDS: [(&str, &str); 6] = [
    ("eos_token_id", ""),
    ("eot_token_id", ""),
    ("eom_token_id", ""),
    ("fim_pad_token_id", "<|fim_pad|> <fim-pad> <fim_pad> <PAD>"),
    ("fim_rep_token_id", "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>"),
    ("fim_sep_token_id", "<|file_sep|>"),
];

/// A template's name for each token, the file's key for it, and its usual place in a SentencePiece vocabulary.
const NAMED_TOKENS: [(&str, &str, Option<usize>); 6] = [
    ("unk_token", "unknown_token_id", Some(0)),
    ("bos_token", "bos_token_id", Some(1)),
    ("eos_token", "eos_token_id", Some(2)),
    ("pad_token", "padding_token_id", None),
    // The format spells it so.
    ("sep_token", "seperator_token_id", None),
    ("mask_token", "mask_token_id", None),
];

/// Finding merges takes time in the square of a token's length.
const LONGEST_MERGED: usize = 256;

const GPT2_WORDS: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";

/// The words of Tekken and of GPT-4o, which end where a capital follows a small letter. Each may take an `ending`.
fn cased_words_with(digits: usize, ending: &str) -> String {
    let (lead, upper, lower) =
        (r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
    let rest = r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    format!(r"{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}|\p{{N}}{{1,{digits}}}|{rest}")
}

/// The words of Llama 3 and of Qwen, which differ in how many digits stay together, and in which `marks` count as letters.
fn words_with(digits: usize, marks: &str) -> String {
    let rest = format!(r" ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+");
    format!(r"{CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?[\p{{L}}{marks}]+|\p{{N}}{{1,{digits}}}|{rest}")
}

impl Tokenizer {
    pub(in crate::models) fn from_gguf(metadata: &Settings) -> Result<Self> {
        let (own, path) = (metadata.under("tokenizer.ggml"), metadata.path.to_owned());
        let kind = own.text("model")?.filter(|kind| !["none", "no_vocab"].contains(kind));
        let kind = kind.ok_or_else(|| Error::file(&path, "it has no vocabulary, so it cannot read text"))?;
        let tokens = own.required("tokens", Settings::texts)?;
        let (mut description, usually_begins) = match kind {
            "gpt2" => of_bytes(&own)?,
            "llama" => (of_pieces(&own, &tokens)?, true),
            "gemma4" => (of_characters(&own)?, true),
            other => {
                return Err(own
                    .unsupported(format!("the tokenizer {other:?}"), "the kinds that run are gpt2, llama and gemma4"));
            }
        };
        description["model"]["type"] = "BPE".into();
        let kinds = kinds(&own, &tokens)?;
        // The file does not say which added tokens swallow the space after them. llama.cpp goes by its name.
        let name = metadata.text("general.name")?.unwrap_or_default().to_lowercase();
        let strips = ["phi-3", "phi3"].iter().any(|own| name.contains(own));
        let vocabulary = vocabulary(description, &tokens, &kinds, strips);
        let vocabulary = vocabulary.map_err(|error| own.invalid(format!("its tokenizer: {error}")))?;
        let plain = (0..tokens.len()).filter(|&id| kind == "gpt2" && kinds[id] == USER_DEFINED);
        let plain = plain.map(|id| (id as u32, tokens[id].to_owned())).collect();

        // llama.cpp gives a template these two even if the model lacks them.
        let mut named_tokens = BTreeMap::from(["bos_token", "eos_token"].map(|name| (name.into(), String::new())));
        let mut first = None;
        for (name, key, usual) in NAMED_TOKENS {
            let mut places = own.count(key).ok().flatten().into_iter().chain(usual.filter(|_| kind == "llama"));
            let Some(id) = places.find(|&id| id < tokens.len()) else { continue };
            named_tokens.insert(name.into(), tokens[id].into());
            // The first files of Gemma 4 say that they need no such mark, and llama.cpp knows better.
            if name == "bos_token" && (own.flag("add_bos_token")?.unwrap_or(usually_begins) || kind == "gemma4") {
                first = Some(id as u32);
            }
        }
        let template = metadata
            .text("tokenizer.chat_template")?
            .map(|source| Template { source: source.into(), path: path.clone() });
        Self::new(Parts { path, vocabulary, plain, template, named_tokens, first })
    }
}

/// The tokens at which llama.cpp ends a text. A model with no vocabulary may still name some.
pub(in crate::models) fn end_tokens(metadata: &Settings) -> Vec<u32> {
    let own = metadata.under("tokenizer.ggml");
    let named = NAMED_ENDS.iter().filter_map(|(key, _)| own.count(key).ok().flatten());
    named
        .chain(spelled_ends(&own, &own.texts("tokens").ok().flatten().unwrap_or_default()))
        .map(|id| id as u32)
        .collect()
}

/// Those that it knows by their spelling.
fn spelled_ends(own: &Settings, tokens: &[&str]) -> Vec<usize> {
    let unnamed = NAMED_ENDS.iter().filter(|(key, _)| own.get(key).is_none()).map(|(_, spellings)| *spellings);
    let mut spellings: HashSet<&str> = unnamed.chain([USUAL_ENDS]).flat_map(str::split_whitespace).collect();
    // In gpt-oss this ends only the reasoning, and in Gemma 4 that is a tag of HTML.
    for (end, other) in [("<|end|>", "<|return|>"), ("</s>", "<|tool_response>")] {
        if tokens.contains(&other) {
            spellings.remove(end);
        }
    }
    (0..tokens.len()).filter(|&id| spellings.contains(tokens[id])).collect()
}

/// One for each token. As in llama.cpp, an end that is known by its spelling is a control token.
fn kinds(own: &Settings, tokens: &[&str]) -> Result<Vec<f64>> {
    let mut kinds = own.numbers("token_type")?.unwrap_or_default();
    kinds.resize(tokens.len(), NORMAL);
    spelled_ends(own, tokens).into_iter().for_each(|id| kinds[id] = CONTROL);
    Ok(kinds)
}

/// An added token may be spelled as an ordinary one is: `é` is also how a byte-level vocabulary writes the byte 0xE9. The
/// library would give the two one id, so the added tokens get theirs from a model that has nothing else.
fn vocabulary(
    mut description: Json,
    tokens: &[&str],
    kinds: &[f64],
    strips: bool,
) -> Result<tokenizers::Tokenizer, String> {
    let is_added = |&id: &usize| [UNKNOWN, CONTROL, USER_DEFINED].contains(&kinds[id]);
    let is_padding = |&id: &usize| kinds[id] == UNUSED && tokens[id].starts_with("[PAD");
    let (added, ordinary): (Vec<usize>, Vec<usize>) =
        (0..tokens.len()).filter(|id| !is_padding(id)).partition(is_added);
    let entry = |&id: &usize| (tokens[id], id);
    let mut model = description["model"].take();
    model["vocab"] = added.iter().chain(&ordinary).map(entry).collect();

    description["model"] = json!({ "type": "BPE", "vocab": added.iter().map(entry).collect::<Json>(), "merges": [] });
    let described = |&id: &usize| {
        let strips = strips && !["<unk>", "<s>", "<|endoftext|>"].contains(&tokens[id]);
        json!({
            "id": id, "content": tokens[id], "special": kinds[id] != USER_DEFINED,
            "single_word": false, "lstrip": false, "rstrip": strips, "normalized": false,
        })
    };
    description["added_tokens"] = added.iter().map(described).collect();
    let mut vocabulary = tokenizer_json::parse(&description)?;
    vocabulary.with_model(tokenizer_json::parse(&json!({ "model": model }))?.get_model().clone());
    Ok(vocabulary)
}

/// Merges of bytes, within words. Also gives whether such a model's texts usually start with a mark.
fn of_bytes(own: &Settings) -> Result<(Json, bool)> {
    let unnamed = || own.invalid("it does not name its pre-tokenizer, as early files did not. Convert the model again");
    // A word that is a token may be taken whole, whatever its merges would make of it.
    let (patterns, takes_words, begins) = match own.text("pre")?.ok_or_else(unnamed)? {
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" | "lfm2" => (vec![words_with(3, "")], true, true),
        "smaug-bpe" | "dbrx" => (vec![words_with(3, "")], false, false),
        "qwen2" | "deepseek-r1-qwen" => (vec![words_with(1, "")], false, false),
        "qwen35" => (vec![words_with(1, r"\p{M}")], false, false),
        "smollm" | "starcoder" | "refact" => (vec![r"\p{N}".into(), GPT2_WORDS.into()], false, false),
        "tekken" | "pixtral" => (vec![cased_words_with(1, "")], true, true),
        "gpt-4o" => (vec![cased_words_with(3, &format!("{CONTRACTION}?"))], false, false),
        "gpt-2" => (vec![GPT2_WORDS.into()], false, false),
        other => {
            let known =
                "the kinds that run are llama-bpe, qwen2, qwen35, lfm2, smollm, tekken, gpt-4o, refact, dbrx and gpt-2";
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

/// Merges of characters, within a line or a run of line ends.
fn of_characters(own: &Settings) -> Result<Json> {
    Ok(json!({
        "normalizer": { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
        "pre_tokenizer": { "type": "Split", "pattern": { "Regex": "\n+" }, "behavior": "Isolated", "invert": false },
        "model": { "merges": own.required("merges", Settings::texts)?, "byte_fallback": true },
        "decoder": sentencepiece_decoder(false),
    }))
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

    let adds_space = own.flag("add_space_prefix")?.unwrap_or(true);
    let mut normalizers = vec![json!({ "type": "Replace", "pattern": { "String": " " }, "content": "▁" })];
    normalizers.extend(adds_space.then(|| json!({ "type": "Prepend", "prepend": "▁" })));
    Ok(json!({
        "normalizer": { "type": "Sequence", "normalizers": normalizers },
        "model": {
            "merges": merges.into_iter().map(|(_, (left, right))| json!([left, right])).collect::<Json>(),
            "byte_fallback": true,
            "unk_token": tokens.get(own.count("unknown_token_id")?.unwrap_or(0)),
        },
        "decoder": sentencepiece_decoder(adds_space),
    }))
}
