//! A text that has been read, with its cache.

use super::caches::Caches;
use super::cursor::{CacheRules, Cursor, FEW_TOKENS, Step};
use crate::models::logits::not_finite;
use crate::{Error, Result};

/// A clone has the same cache, so it is only for finding which runs would follow.
#[derive(Clone)]
pub(super) struct Sequence {
    pub cache: Caches,
    pub rules: CacheRules,
    pub cursor: Cursor,
    /// The tokens that are known to be in the cache.
    pub tokens: Vec<u32>,
    /// How many of a prompt's last tokens get a run of their own.
    tail: usize,
}

/// One run of a model, before it is made.
pub(super) struct Run {
    pub step: Step,
    /// The tokens that the cache holds after it, and its cursor.
    pub end: usize,
    pub next: Cursor,
}

impl Sequence {
    pub fn new(cache: Caches, rules: CacheRules) -> Self {
        Self { cache, rules, cursor: Cursor::default(), tokens: Vec::new(), tail: 0 }
    }

    /// Makes the next call read all of its text.
    pub fn forget(&mut self) {
        self.tokens.clear();
        self.resume();
    }

    /// Frees the cache if a run has failed while it wrote that.
    pub fn recover(&mut self) {
        if !self.cache.is_sound() {
            self.free();
        }
    }

    pub fn free(&mut self) {
        self.cache.reset();
        (self.cursor, self.tokens) = Default::default();
    }

    /// Keeps as much of the start of `text` as it can, short of the `last` tokens, and gives the number of those kept.
    pub fn rewind(&mut self, text: &[u32], last: usize) -> usize {
        self.recover();
        let shared = self.shared_with(&text[..text.len() - last]);
        // A chat's template may rewrite the end of the last prompt, so the checkpoint is best taken just before that.
        self.tail = if self.rules.is_recurrent && shared > 0 { FEW_TOKENS } else { 0 };
        self.tokens.truncate(shared);
        self.resume();
        self.tokens.len()
    }

    pub fn shared_with(&self, text: &[u32]) -> usize {
        self.tokens.iter().zip(text).take_while(|(own, other)| own == other).count()
    }

    /// See [`Cursor::trimmed`].
    pub fn trimmed(&self, tokens: usize) -> (Cursor, usize) {
        self.cursor.trimmed(self.rules, if self.cache.is_sound() { tokens } else { 0 })
    }

    /// One with its own copy of the cache of the first `tokens`. The rows may lie in a pool, from where each kind starts there.
    pub async fn forked(&self, tokens: usize, pool: Option<(&Caches, [usize; 4])>) -> Result<Self> {
        let (cursor, tokens) = self.trimmed(tokens);
        let fork = Self { cursor, tokens: self.tokens[..tokens].to_vec(), ..Self::new(self.cache.fresh(), self.rules) };
        for (source, starts) in [(&self.cache, [0; 4])].into_iter().chain(pool) {
            for (name, kind) in source.tensors() {
                let ([used, all], start) = (cursor.rows(self.rules, kind, tokens), starts[kind as usize]);
                if used > 0 {
                    fork.cache.copy_rows(&name, all, 0, source, start..start + used).await?;
                }
            }
        }
        Ok(fork)
    }

    /// Goes back to the last of its tokens that reading can go on from.
    pub fn resume(&mut self) {
        self.tokens.truncate(self.cursor.rewind(self.rules, self.tokens.len()));
    }

    /// The run that reads on from `position`, up to `most` tokens of a text of `len`.
    pub fn run(&self, position: usize, len: usize, most: usize, saves: bool) -> Run {
        let end = len.min(position + most.min(self.rules.chunk));
        let (step, next) = self.cursor.step(self.rules, position..end, len, saves);
        Run { step, end, next }
    }

    /// The runs that would read the rest of a prompt, which it takes as made. That is for a clone.
    pub fn rehearse(&mut self, prompt: &[u32]) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || {
            let run = (self.tokens.len() < prompt.len()).then(|| self.run_of_prompt(prompt.len()))?;
            self.cursor = run.next;
            self.reach(&prompt[..run.end]);
            Some(run)
        })
    }

    /// The next run of a prompt of `len` tokens. The last one takes a checkpoint.
    pub fn run_of_prompt(&self, len: usize) -> Run {
        let (position, left) = (self.tokens.len(), len - self.tokens.len());
        let most = if left > self.tail { left - self.tail } else { left };
        self.run(position, len, most, most.min(self.rules.chunk) == left)
    }

    /// Has `start` make runs, one after another, which may fail or be dropped at any point.
    pub async fn make<T>(&mut self, runs: &[Run], start: impl Future<Output = Result<T>>) -> Result<T> {
        self.cursor = runs.iter().fold(self.cursor, |cursor, run| cursor.on_the_way_to(run.next));
        let outcome = start.await;
        match (&outcome, runs) {
            (Ok(_), [.., last]) => self.cursor = last.next,
            // A shorter text may still fit.
            (Err(Error::OutOfMemory { .. } | Error::OverBudget { .. }), _) => self.free(),
            _ => {}
        }
        outcome
    }

    /// Notes that all of `text` has been read, unless the cache has been freed since.
    pub fn reach(&mut self, text: &[u32]) {
        if self.cursor.has_rows() {
            self.tokens.extend_from_slice(&text[self.tokens.len()..]);
        }
    }

    /// The error for logits that are not finite. One token's overflow spoils the keys of those that were read with it, so
    /// none is kept.
    pub fn overflow(&mut self) -> Error {
        let node = format!("the logits after {} tokens", self.tokens.len());
        self.forget();
        not_finite(node)
    }
}
