//! An answer's tokens as text: whole characters, told apart from reasoning and calls, and cut at a stop text.

use crate::Result;
use crate::models::chat::{Pieces, ReplyParser, start_of_partial};
use crate::models::tokenizer::{Stream, Tokenizer};

pub(super) struct Transcript {
    tokenizer: Tokenizer,
    stream: Stream,
    pub parser: ReplyParser,
    stops: Vec<String>,
    /// The end of the answer, while a stop text starts with that.
    held: String,
    pub has_stopped: bool,
}

impl Transcript {
    /// For what follows the tokens `before`.
    pub fn new(tokenizer: &Tokenizer, before: &[u32], parser: ReplyParser, stops: &[String]) -> Result<Self> {
        let (stream, tokenizer) = (Stream::after(tokenizer, before)?, tokenizer.clone());
        Ok(Self { tokenizer, stream, parser, stops: stops.to_vec(), held: String::new(), has_stopped: false })
    }

    /// A token that ends the text counts as none. After the last, nothing is held back.
    pub fn push(&mut self, token: Option<u32>, is_last: bool) -> Result<Pieces> {
        let text = token.map(|token| self.stream.push(token)).transpose()?.unwrap_or_default();
        let mut pieces = match token.and_then(|token| self.tokenizer.special(token)) {
            Some(spelling) => self.parser.push_special(spelling),
            None => self.parser.push(&text),
        };
        if is_last {
            self.parser.finish(&mut pieces);
        }
        self.held += &pieces.text;
        let stop = self.stops.iter().filter_map(|stop| self.held.find(stop)).min();
        let sure = if is_last { self.held.len() } else { start_of_partial(&self.held, &self.stops) };
        self.has_stopped = stop.is_some();
        Ok(Pieces { text: self.held.drain(..stop.unwrap_or(sure)).collect(), ..pieces })
    }
}
