//! A text as the tokens that a sentence encoder reads.

use std::sync::Arc;

use tokenizers::{Encoding, PostProcessor, Tokenizer, TruncationDirection};

use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct TextEncoder {
    pub tokenizer: Arc<Tokenizer>,
    pub lowercases: bool,
    /// With the marks that the tokenizer adds.
    pub most_tokens: usize,
}

impl TextEncoder {
    /// Also gives the number of tokens that were past the limit.
    pub fn encode(&self, text: &str) -> Result<(Encoding, usize)> {
        let failed = |error| Error::input("text", format!("the tokenizer refuses it: {error}"));
        let text = if self.lowercases { text.to_lowercase() } else { text.to_owned() };
        let mut encoding = self.tokenizer.encode(text, false).map_err(failed)?;
        let marks = self.tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(false));
        let room = self.most_tokens.saturating_sub(marks);
        let dropped = encoding.len().saturating_sub(room);
        encoding.truncate(room, 0, TruncationDirection::Right);
        encoding.take_overflowing();
        Ok((self.tokenizer.post_process(encoding, None, true).map_err(failed)?, dropped))
    }
}
