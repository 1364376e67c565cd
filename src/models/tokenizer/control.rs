//! Keeps a message from spelling a control token, such as the one that ends its turn.
//!
//! While the template is rendered, a character of each such spelling is swapped for a stand-in from Unicode's private
//! planes. It is swapped back once the tokenizer has found the template's own control tokens.

use std::collections::{BTreeSet, HashMap, HashSet};

use aho_corasick::AhoCorasick;
use serde_json::Value as Json;
use tokenizers::{Model, NormalizedString, Normalizer, OffsetReferential, OffsetType, PreTokenizer, Token};

use super::Parts;
use crate::{Error, Result};

pub(super) struct ControlTokens {
    ids: HashSet<u32>,
    spellings: AhoCorasick,
    /// The characters that they start or end with.
    edges: BTreeSet<char>,
}

/// A conversation as text, in which only the template's own control tokens are spelled out.
pub(super) struct Guarded {
    text: String,
    /// The character that each stand-in is for.
    originals: HashMap<char, char>,
}

impl ControlTokens {
    /// The special tokens and the named ones. Some models, as DeepSeek's, do not call their turns' markers special, so
    /// those are known by their shape and by being in the template.
    pub fn of(Parts { vocabulary, template, named_tokens, .. }: &Parts) -> tokenizers::Result<Self> {
        let template = template.as_ref().map_or("", |template| &template.source);
        let builds_markers = ["<|'", "<|\"", "<|{{"].iter().any(|start| template.contains(start));
        let is_marker = |text: &str| {
            builds_markers && text.starts_with("<|")
                || ["<|", "<｜", "["].iter().any(|start| text.starts_with(start)) && template.contains(text)
        };
        let is_named = |text: &str| named_tokens.values().any(|own| own == text);
        let mut tokens = vocabulary.get_added_tokens_decoder();
        tokens.retain(|_, token| token.special || is_named(&token.content) || is_marker(&token.content));
        let texts = || tokens.values().map(|token| &token.content);
        let edges = texts().flat_map(|text| text.chars().take(1).chain(text.chars().last())).collect();
        let spellings = AhoCorasick::new(texts())?;
        Ok(Self { ids: tokens.keys().copied().collect(), spellings, edges })
    }

    /// `plain` is what `render` makes of the variables as they are.
    pub fn guard(
        &self,
        vocabulary: &tokenizers::Tokenizer,
        variables: &Json,
        plain: String,
        render: impl Fn(&Json) -> Result<String>,
    ) -> Result<Guarded> {
        let in_use: BTreeSet<char> = variables.to_string().chars().chain(plain.chars()).collect();
        let edges = in_use.iter().copied().filter(|&c| self.is_edge(vocabulary, c));
        let stand_ins = stand_ins(edges.collect(), &in_use)?;
        let hide_spellings = |text: &str| {
            let starts: HashSet<usize> = self.spellings.find_overlapping_iter(text).map(|own| own.start()).collect();
            text.char_indices().map(|(at, c)| if starts.contains(&at) { stand_ins[&c] } else { c }).collect::<String>()
        };
        let hide_edges = |text: &str| text.chars().map(|c| *stand_ins.get(&c).unwrap_or(&c)).collect::<String>();
        let rendered = |hide: Hide| render(&hidden(variables, hide, &hide_spellings));
        let found = |text: &str| self.found_in(vocabulary, text);
        // Most conversations need nothing hidden. Hiding whole spellings leaves the rest of what a template may look for
        // in a message, such as `</think>`.
        let light = rendered(&hide_spellings)?;
        let light = if light == plain || found(&light) == found(&plain) { plain } else { light };
        // But a template that joins or cuts messages, or a normalizer, can make a spelling out of pieces.
        let text = rendered(&hide_edges).ok().filter(|strict| found(strict) != found(&light)).unwrap_or(light);
        Ok(Guarded { text, originals: stand_ins.into_iter().map(|(original, own)| (own, original)).collect() })
    }

    /// Whether a control token starts or ends with it, or with what the normalizer makes of it.
    fn is_edge(&self, vocabulary: &tokenizers::Tokenizer, c: char) -> bool {
        let mut normalized = NormalizedString::from(c.to_string());
        _ = vocabulary.get_normalizer().map(|normalizer| normalizer.normalize(&mut normalized));
        normalized.get().chars().chain([c]).any(|own| self.edges.contains(&own))
    }

    /// The control tokens that the tokenizer finds in a text.
    fn found_in(&self, vocabulary: &tokenizers::Tokenizer, text: &str) -> Vec<u32> {
        let pieces = vocabulary.get_added_vocabulary().extract_and_normalize(vocabulary.get_normalizer(), text);
        let pieces = pieces.get_splits(OffsetReferential::Normalized, OffsetType::None);
        let added = pieces.into_iter().flat_map(|(_, _, tokens)| tokens).flatten();
        added.map(|token| token.id).filter(|id| self.ids.contains(id)).collect()
    }

    /// The steps of the library's own `encode`, with the stand-ins put right after the first.
    pub fn encode(&self, vocabulary: &tokenizers::Tokenizer, guarded: &Guarded) -> tokenizers::Result<Vec<u32>> {
        let Guarded { text, originals } = guarded;
        let mut pieces = vocabulary.get_added_vocabulary().extract_and_normalize(vocabulary.get_normalizer(), text);
        pieces.normalize(|piece| {
            if piece.get().contains(|c| originals.contains_key(&c)) {
                piece.map(|c| *originals.get(&c).unwrap_or(&c));
            }
            Ok(())
        })?;
        vocabulary.get_pre_tokenizer().map_or(Ok(()), |own| own.pre_tokenize(&mut pieces))?;
        pieces.tokenize(|word| self.plain_tokens(vocabulary.get_model(), word.get()))?;
        Ok(pieces.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec())
    }

    /// A vocabulary may have a control token as a word too, or merge its way to one.
    fn plain_tokens(&self, model: &impl Model, word: &str) -> tokenizers::Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for token in model.tokenize(word)? {
            if self.ids.contains(&token.id) && word.contains(&token.value) {
                for c in token.value.chars() {
                    tokens.extend(model.tokenize(c.encode_utf8(&mut [0; 4]))?);
                }
            } else {
                tokens.push(token);
            }
        }
        Ok(tokens)
    }
}

type Hide<'a> = &'a dyn Fn(&str) -> String;

/// Keys and roles get only `hide_names`: a template looks for them, and a role may be a part of a token, as in `<|user|>`.
fn hidden(value: &Json, hide: Hide, hide_names: Hide) -> Json {
    let entry = |(key, own): (&String, &Json)| {
        (hide_names(key), hidden(own, if key == "role" || key == "type" { hide_names } else { hide }, hide_names))
    };
    match value {
        Json::String(text) => hide(text).into(),
        Json::Array(all) => all.iter().map(|own| hidden(own, hide, hide_names)).collect(),
        Json::Object(all) => all.iter().map(entry).collect(),
        other => other.clone(),
    }
}

/// For each of `characters`, one that is not `in_use`.
fn stand_ins(characters: Vec<char>, in_use: &BTreeSet<char>) -> Result<HashMap<char, char>> {
    let free = super::jinja::PRIVATE_PLANES.filter(|c| !in_use.contains(c));
    let stand_ins: HashMap<char, char> = characters.iter().copied().zip(free).collect();
    match stand_ins.len() == characters.len() {
        true => Ok(stand_ins),
        false => Err(Error::input("messages", "they hold nearly every character of Unicode's two private planes")),
    }
}
