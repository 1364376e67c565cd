//! A text as it is generated, a token at a time.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use super::model::LanguageModel;
use super::options::{GenerateOptions, Sampling};
use super::pass::Wanted;
use crate::models::tokenizer::Stream;
use crate::{Queued, Result};

/// The tokens that follow a prompt. The device works one token ahead at most, so dropping this stops it.
#[must_use = "nothing is generated until it is iterated"]
pub struct Generation<'m> {
    model: &'m mut LanguageModel,
    options: GenerateOptions,
    sampling: Sampling,
    seed: u64,
    /// The prompt, and the tokens since.
    text: Vec<u32>,
    prompt_len: usize,
    reused: usize,
    /// The choice of the token after `text`, if that is under way.
    ahead: Option<Queued>,
    stream: Option<Stream>,
    stop: Option<StopReason>,
    has_failed: bool,
}

/// One new token. That which ends the text is given too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// Its number in the vocabulary.
    pub id: u32,
    /// The whole characters that it completes. A special token has none, and nor has a model with no tokenizer.
    pub text: String,
}

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The model ended its text.
    EndOfText,
    /// It gave as many tokens as the options allow.
    MaxTokens,
    /// The prompt and the answer fill the [context](crate::LanguageOptions::context).
    ContextFull,
    /// Its [`Cancel`](crate::Cancel) was turned.
    Cancelled,
}

impl LanguageModel {
    /// The tokens that follow `prompt`, which a [`Tokenizer`](crate::Tokenizer) makes of a text or a chat.
    pub fn generate(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Generation<'_>> {
        self.validate(prompt).and(options.validate())?;
        Ok(Generation {
            options: options.clone(),
            sampling: self.sampling(options),
            seed: options.seed.unwrap_or_else(|| RandomState::new().hash_one(())),
            text: prompt.to_vec(),
            prompt_len: prompt.len(),
            reused: self.conversation.rewind(prompt, 1),
            stream: self.tokenizer().ok().map(|tokenizer| Stream::after(tokenizer, prompt)).transpose()?,
            ahead: None,
            stop: None,
            has_failed: false,
            model: self,
        })
    }
}

impl Generation<'_> {
    /// The async form of [`next`](Iterator::next).
    pub async fn next_async(&mut self) -> Option<Result<Token>> {
        let token = self.token().await;
        self.has_failed |= token.is_err();
        token.transpose()
    }

    /// Why it ended, once it has.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop
    }

    /// The tokens at the start of the prompt that were in the cache already.
    pub fn reused_tokens(&self) -> usize {
        self.reused
    }

    async fn token(&mut self) -> Result<Option<Token>> {
        loop {
            self.stop = self.stop.or(self.limit());
            if self.stop.is_some() || self.has_failed {
                return Ok(None);
            }
            let Some(id) = self.advance().await? else { continue };
            self.text.push(id);
            if self.options.end_tokens.as_ref().unwrap_or(&self.model.checkpoint.end_tokens).contains(&id) {
                self.stop = Some(StopReason::EndOfText);
                return Ok(Some(Token { id, text: String::new() }));
            }
            let text = self.stream.as_mut().map(|stream| stream.push(id)).transpose()?;
            return Ok(Some(Token { id, text: text.unwrap_or_default() }));
        }
    }

    /// The next token, unless more of the prompt has to be read first.
    async fn advance(&mut self) -> Result<Option<u32>> {
        let (text, options, made) = (&self.text, &self.options, self.text.len() - self.prompt_len);
        let (context, mut reader) = (self.model.context(), self.model.engine.with(&mut self.model.conversation)?);
        let token = Wanted::Token(self.sampling, self.seed);
        let queued = match self.ahead.take() {
            None => reader.advance(text, token, made == 0).await?,
            ahead => ahead,
        };
        let Some(queued) = queued else { return Ok(None) };
        // Nothing may delay the first token.
        let goes_on = made > 0 && options.max_tokens.is_none_or(|most| made + 1 < most) && text.len() + 1 < context;
        let ahead = match goes_on {
            // If that fails, it does so again when its token is asked for.
            true => reader.advance_after(text, &queued, token).await.ok(),
            false => None,
        };
        let id = queued.wait_async().await?["token"].as_slice::<i32>()?[0];
        reader.conversation.reach(text);
        let id = u32::try_from(id).map_err(|_| reader.conversation.overflow())?;
        reader.conversation.tokens.extend(ahead.is_some().then_some(id));
        self.ahead = ahead;
        Ok(Some(id))
    }

    fn limit(&self) -> Option<StopReason> {
        let limits = [
            (
                self.options.max_tokens.is_some_and(|most| self.text.len() - self.prompt_len >= most),
                StopReason::MaxTokens,
            ),
            (self.text.len() >= self.model.context(), StopReason::ContextFull),
            (self.options.cancel.is_cancelled(), StopReason::Cancelled),
        ];
        limits.into_iter().find_map(|(is_met, stop)| is_met.then_some(stop))
    }
}

#[cfg(not(target_family = "wasm"))]
impl Iterator for Generation<'_> {
    type Item = Result<Token>;

    fn next(&mut self) -> Option<Self::Item> {
        crate::block_on(self.next_async())
    }
}

/// As `end_of_text`, `max_tokens`, `context_full` or `cancelled`.
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::EndOfText => "end_of_text",
            Self::MaxTokens => "max_tokens",
            Self::ContextFull => "context_full",
            Self::Cancelled => "cancelled",
        })
    }
}

impl fmt::Debug for Generation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("tokens", &self.text.len()).field("stop", &self.stop).finish_non_exhaustive()
    }
}
