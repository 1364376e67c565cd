//! A text that has been read, with its KV cache.

use crate::{Error, Gpu, State};

pub(super) struct Conversation {
    pub cache: State,
    /// The tokens whose keys and values are in the cache.
    pub tokens: Vec<u32>,
}

impl Conversation {
    pub fn new(gpu: &Gpu) -> Self {
        Self { cache: State::new(gpu), tokens: Vec::new() }
    }

    /// How many tokens of `text` are in the cache, short of the `last` that must be read again.
    pub fn reusable(&self, text: &[u32], last: usize) -> usize {
        self.tokens.iter().zip(&text[..text.len() - last]).take_while(|(own, other)| own == other).count()
    }

    /// Forgets all but the [reusable](Self::reusable) tokens, and gives their number.
    pub fn rewind(&mut self, text: &[u32], last: usize) -> usize {
        if self.cache.validate().is_err() {
            self.cache.reset();
            self.tokens.clear();
        }
        self.tokens.truncate(self.reusable(text, last));
        self.tokens.len()
    }

    /// Notes that all of `text` has been read.
    pub fn reach(&mut self, text: &[u32]) {
        self.tokens.extend_from_slice(&text[self.tokens.len()..]);
    }

    /// The error for logits that are not finite. One token's overflow spoils the keys of those that were read with it, so
    /// none is kept.
    pub fn overflow(&mut self) -> Error {
        let node = format!("the logits after {} tokens", std::mem::take(&mut self.tokens).len());
        Error::data(node, "they are not finite. The weights are damaged, or the model needs f32 precision")
    }
}
