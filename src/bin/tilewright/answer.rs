//! Shows a generation as it comes, and says how it went.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use tilewright::{Generation, LanguageModel, StopReason, Token};

use crate::Result;

/// A generation that has ended.
pub struct Answer {
    pub tokens: Vec<Token>,
    pub stop: StopReason,
    /// The tokens of the prompt that were not in the cache.
    pub read: usize,
    /// Up to the first token, and from there to the last.
    pub prefill: Duration,
    pub decode: Duration,
}

impl Answer {
    /// Writes the text to `out` as it comes, and any reasoning to `aside`.
    pub fn of(mut generation: Generation, out: &mut impl Write, aside: &mut impl Write) -> Result<Self> {
        let (start, mut prefill, mut tokens, mut is_reasoning) = (Instant::now(), None, Vec::new(), false);
        for token in &mut generation {
            let token = token?;
            prefill.get_or_insert_with(|| start.elapsed());
            is_reasoning |= !token.reasoning.is_empty();
            let gap = if !token.text.is_empty() && std::mem::take(&mut is_reasoning) { "\n\n" } else { "" };
            _ = write!(aside, "{}{gap}", token.reasoning);
            out.write_all(token.text.as_bytes()).and_then(|()| out.flush())?;
            tokens.push(token);
        }
        let (prefill, stop) =
            (prefill.unwrap_or_default(), generation.stop_reason().ok_or("the generation did not end")?);
        let read = if tokens.is_empty() { 0 } else { generation.prompt().len() - generation.reused_tokens() };
        Ok(Self { tokens, stop, read, prefill, decode: start.elapsed() - prefill })
    }

    pub fn unseen(generation: Generation) -> Result<Self> {
        Self::of(generation, &mut io::sink(), &mut io::sink())
    }

    /// Tokens a second, for the prompt and for the tokens after the first.
    pub fn rates(&self) -> [f64; 2] {
        let rate = |tokens: usize, time: Duration| if tokens == 0 { 0.0 } else { tokens as f64 / time.as_secs_f64() };
        [rate(self.read, self.prefill), rate(self.tokens.len().saturating_sub(1), self.decode)]
    }

    pub fn report(&self, model: &LanguageModel) {
        if self.stop == StopReason::ContextFull {
            let context = model.context();
            let advice = if context < model.checkpoint().context_limit() {
                "See --context"
            } else {
                "That is the model's limit"
            };
            note!("note: the answer stopped because the context of {context} tokens is full. {advice}.");
        }
        let [prefill, decode] =
            self.rates().map(|rate| if rate > 0.0 { format!(" at {rate:.1} tokens/s") } else { String::new() });
        note!("tokens read: {}{prefill}; written: {}{decode}", self.read, self.tokens.len());
    }
}
