//! Speculative decoding: where guesses of the next tokens come from, and when they are worth checking.

use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::cursor::FEW_TOKENS;
use super::engine::Engine;
use super::pass::Wanted;
use super::reader::Reader;
use super::sampling::{Choice, Chosen};
use super::sequence::Sequence;
use crate::{Cancel, Error, Result};

/// With the token before it, a draft then takes the kernels that one token does, and their rounding.
pub(super) const LONGEST_DRAFT: usize = FEW_TOKENS - 1;
/// How many of the text's last tokens must have come before, and how many count towards the best such place.
const NGRAMS: std::ops::RangeInclusive<usize> = 2..=8;
const LONGEST_PAUSE: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum Draft {
    Ngrams,
    Model(Arc<Engine>),
}

impl Draft {
    /// A model with other tokens would give the right text, but only ever slow it down.
    pub fn validate(&self, target: &Checkpoint) -> Result<()> {
        let Self::Model(engine) = self else { return Ok(()) };
        let (Ok(own), Ok(other)) = (engine.checkpoint.tokenizer(), target.tokenizer()) else { return Ok(()) };
        // Models of one family differ in their last few, which are special.
        let shared = engine.checkpoint.vocabulary_len().min(target.vocabulary_len()) as u32;
        match (1..32).map(|part| shared / 40 * part).all(|token| own.token_bytes(token) == other.token_bytes(token)) {
            true => Ok(()),
            false => Err(Error::input("draft", format!("{engine:?} has another tokenizer than {target:?}"))),
        }
    }
}

/// A wrong draft costs time, so each in a row doubles the tokens that are then decoded without one.
#[derive(Default)]
pub(super) struct Patience {
    pause: usize,
    /// The length of the text from which drafts are tried again.
    pub resumes_at: usize,
}

impl Patience {
    pub fn note(&mut self, accepted: usize, len: usize) {
        self.pause = if accepted > 0 { 0 } else { (2 * self.pause).clamp(1, LONGEST_PAUSE) };
        self.resumes_at = len + self.pause;
    }
}

/// Up to `count` tokens that followed the text's last ones before: the latest of the places that match best.
pub(super) fn by_ngrams(text: &[u32], count: usize) -> Vec<u32> {
    let matched = |end: usize| {
        text[..end].iter().rev().zip(text.iter().rev()).take(*NGRAMS.end()).take_while(|(a, b)| a == b).count()
    };
    let best = (1..text.len()).map(|end| (matched(end), end)).max().filter(|(len, _)| NGRAMS.contains(len));
    best.map_or(Vec::new(), |(_, end)| text[end..].iter().cycle().take(count).copied().collect())
}

/// The `count` tokens that a model finds likeliest after `text`, or none if it cannot read that.
pub(super) async fn by_model(
    engine: &Engine,
    sequence: &mut Sequence,
    text: &[u32],
    count: usize,
    cancel: &Cancel,
) -> Result<Vec<u32>> {
    if engine.validate(text).is_err() || text.len() + count > engine.setup.rules.context {
        return Ok(Vec::new());
    }
    sequence.rewind(text, 1);
    let (mut reader, greedy, mut runs) = (Reader::new(engine, sequence).await?, Choice::greedy(), Vec::new());
    while runs.len() < count && !cancel.is_cancelled() {
        let run = match runs.last() {
            None => reader.advance(text, Wanted::Token(&greedy), true).await?,
            Some(last) => Some(reader.advance_after(text.len() + runs.len() - 1, last, Wanted::Token(&greedy)).await?),
        };
        runs.extend(run);
    }
    let mut draft = Vec::new();
    for run in runs {
        let token = Chosen::read(&run.wait_async().await?, 0)?.token;
        draft.push(token.ok_or_else(|| reader.sequence.overflow())?);
    }
    if let Some((_, read)) = draft.split_last() {
        reader.sequence.reach(&[text, read].concat());
    }
    Ok(draft)
}
