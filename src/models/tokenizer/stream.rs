//! Tokens to whole characters, as they come.
//!
//! `tokenizers`' own `DecodeStream` knows nothing of a GGUF file's plain tokens, and fails where a broken character
//! changes the text before it.

use super::Tokenizer;
use crate::Result;

/// What a decoder gives for bytes that are not a whole character.
const BROKEN: char = char::REPLACEMENT_CHARACTER;
const LONGEST_CHARACTER: usize = 4;

/// A token's text depends on the one before, which says whether a space is kept.
pub(in crate::models) struct Stream {
    tokenizer: Tokenizer,
    /// The tokens that were last given as text, and those that wait for the rest of a character.
    given: Vec<u32>,
    waiting: Vec<u32>,
}

impl Stream {
    pub fn after(tokenizer: &Tokenizer, prompt: &[u32]) -> Result<Self> {
        let mut stream = Self { tokenizer: tokenizer.clone(), given: Vec::new(), waiting: Vec::new() };
        for len in 1..=prompt.len().min(LONGEST_CHARACTER) {
            let end = &prompt[prompt.len() - len..];
            if !tokenizer.decode(end)?.contains(BROKEN) {
                stream.given = end.to_vec();
                break;
            }
        }
        Ok(stream)
    }

    pub fn push(&mut self, token: u32) -> Result<String> {
        self.waiting.push(token);
        let before = self.tokenizer.decode(&self.given)?;
        let both = self.tokenizer.decode(&[&self.given[..], &self.waiting].concat())?;
        // Some decoders let a broken character spoil the one before it.
        let new =
            both.strip_prefix(&before).map_or_else(|| self.tokenizer.decode(&self.waiting), |new| Ok(new.into()))?;
        if new.is_empty() || new.ends_with(BROKEN) {
            return Ok(String::new());
        }
        self.given = std::mem::take(&mut self.waiting);
        Ok(new)
    }
}
