//! Keeps a message from spelling a control token, such as the one that ends its turn.
//!
//! While the template is rendered, a character of each such spelling is swapped for a stand-in from Unicode's private
//! planes. It is swapped back once the tokenizer has found the template's own control tokens.

use std::collections::{HashMap, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use tokenizers::{Model, OffsetType, PreTokenizer, Token};

use super::Message;
use crate::error::{Error, Result};

pub(super) struct ControlTokens {
    ids: HashSet<u32>,
    spellings: AhoCorasick,
    /// The characters that they start or end with.
    edges: Vec<char>,
}

/// A conversation as text, in which only the template's own control tokens are spelled out.
pub(super) struct Guarded {
    text: String,
    /// The character that each stand-in is for.
    originals: HashMap<char, char>,
}

impl ControlTokens {
    /// The special tokens. Some models, as DeepSeek's, do not call their turns' markers special, so those are known
    /// by their shape and by being in the template.
    pub fn of(vocabulary: &tokenizers::Tokenizer, template: &str) -> tokenizers::Result<Self> {
        let is_marker = |text: &str| (text.starts_with("<|") || text.starts_with("<｜")) && template.contains(text);
        let mut tokens = vocabulary.get_added_tokens_decoder();
        tokens.retain(|_, token| token.special || is_marker(&token.content));
        let texts = || tokens.values().map(|token| &token.content);
        let edges: HashSet<char> = texts().flat_map(|text| text.chars().take(1).chain(text.chars().last())).collect();
        let spellings = AhoCorasick::builder().match_kind(MatchKind::Standard).build(texts())?;
        Ok(Self { ids: tokens.keys().copied().collect(), spellings, edges: edges.into_iter().collect() })
    }

    pub fn guard(&self, messages: &[Message], render: impl Fn(&[Message]) -> Result<String>) -> Result<Guarded> {
        let plain = render(messages)?;
        let texts = messages.iter().flat_map(|message| [&message.role, &message.content]).chain([&plain]);
        let stand_ins = stand_ins(&self.edges, texts.flat_map(|text| text.chars()))?;
        let hide_spellings = |text: &str| {
            let starts: HashSet<usize> = self.spellings.find_overlapping_iter(text).map(|own| own.start()).collect();
            text.char_indices().map(|(at, c)| if starts.contains(&at) { stand_ins[&c] } else { c }).collect::<String>()
        };
        let hide_edges = |text: &str| text.chars().map(|c| *stand_ins.get(&c).unwrap_or(&c)).collect::<String>();
        let rendered = |hide: &dyn Fn(&str) -> String| {
            // A role may be a part of a token, as in `<|user|>`.
            render(&Vec::from_iter(
                messages.iter().map(|own| Message::new(hide_spellings(&own.role), hide(&own.content))),
            ))
        };
        // The first leaves what a template looks for in a message, such as `</think>`. But a template that joins or
        // cuts messages can make a spelling out of pieces, and the second shows that it has.
        let (light, strict) = (rendered(&hide_spellings)?, rendered(&hide_edges).ok());
        let found = |text: &str| Vec::from_iter(self.spellings.find_overlapping_iter(text).map(|own| own.pattern()));
        let text = strict.filter(|strict| found(strict) != found(&light)).unwrap_or(light);
        Ok(Guarded { text, originals: stand_ins.into_iter().map(|(original, own)| (own, original)).collect() })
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

/// For each of `characters`, one that is not `in_use`.
fn stand_ins(characters: &[char], in_use: impl Iterator<Item = char>) -> Result<HashMap<char, char>> {
    let private = '\u{f0000}'..='\u{10fffd}';
    let taken: HashSet<char> = in_use.filter(|c| private.contains(c)).collect();
    let stand_ins: HashMap<char, char> =
        characters.iter().copied().zip(private.filter(|c| !taken.contains(c))).collect();
    match stand_ins.len() == characters.len() {
        true => Ok(stand_ins),
        false => Err(Error::input("messages", "they hold nearly every character of Unicode's two private planes")),
    }
}
