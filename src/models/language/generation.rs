//! A text as it is generated, a token at a time.

use std::fmt;

use super::conversation::Conversation;
use super::job::Job;
use super::token::{StopReason, Token};
use crate::Result;

/// The tokens that follow a prompt. The device works one token ahead at most, so dropping this stops it.
#[must_use = "nothing is generated until it is iterated"]
pub struct Generation<'m> {
    conversation: &'m mut Conversation,
    job: Job,
}

impl<'m> Generation<'m> {
    pub(super) fn new(conversation: &'m mut Conversation, mut job: Job) -> Self {
        job.begin(conversation);
        Self { conversation, job }
    }
}

impl Generation<'_> {
    /// The async form of [`next`](Iterator::next).
    pub async fn next_async(&mut self) -> Option<Result<Token>> {
        let token = self.token().await;
        self.job.has_failed |= token.is_err();
        token.transpose()
    }

    /// Why it ended, once it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.job.stop
    }

    /// The tokens at the start of the prompt that were in the cache already.
    pub fn reused_tokens(&self) -> usize {
        self.job.reused
    }

    /// The tokens that it answers.
    pub fn prompt(&self) -> &[u32] {
        self.job.prompt()
    }

    async fn token(&mut self) -> Result<Option<Token>> {
        while !self.job.has_ended() {
            match self.job.give(self.conversation)? {
                None => self.job.advance(self.conversation, true).await?,
                token => return Ok(token),
            }
        }
        Ok(None)
    }
}

#[cfg(not(target_family = "wasm"))]
impl Generation<'_> {
    /// All that is left of the answer.
    pub fn text(&mut self) -> Result<String> {
        self.map(|token| Ok(token?.text)).collect()
    }
}

#[cfg(not(target_family = "wasm"))]
impl Iterator for Generation<'_> {
    type Item = Result<Token>;

    fn next(&mut self) -> Option<Self::Item> {
        crate::block_on(self.next_async())
    }
}

impl fmt::Debug for Generation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation")
            .field("tokens", &self.job.text.len())
            .field("stop", &self.job.stop)
            .finish_non_exhaustive()
    }
}
