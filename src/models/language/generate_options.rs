//! How to generate with a language model.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::speculation::Draft;
use super::{Grammar, LanguageModel};
use crate::{Cancel, Error, Result};

const MOST_STOPS: usize = 64;
const LONGEST_STOP: usize = 256;
const MOST_ALTERNATIVES: usize = 100;

/// How tokens are chosen, and when to stop.
///
/// The steps go in this order: the penalties and biases, any grammar, the temperature, top-k, top-p and min-p. One that
/// is not set here is as the model's own files say, and has the default that is given below only if they are silent.
#[derive(Clone, Debug, Default)]
pub struct GenerateOptions {
    pub(super) max_tokens: Option<usize>,
    pub(super) temperature: Option<f32>,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f32>,
    pub(super) min_p: Option<f32>,
    pub(super) repeat_penalty: Option<f32>,
    pub(super) repeat_window: Option<usize>,
    pub(super) seed: Option<u64>,
    pub(super) end_tokens: Option<Vec<u32>>,
    pub(super) cancel: Cancel,
    pub(super) presence_penalty: f32,
    pub(super) frequency_penalty: f32,
    pub(super) logit_bias: BTreeMap<u32, f32>,
    pub(super) log_probabilities: Option<usize>,
    pub(super) stops: Vec<String>,
    pub(super) grammar: Option<Grammar>,
    /// The name of the tool, if any will not do.
    pub(super) required_call: Option<Option<String>>,
    pub(super) draft: Option<Draft>,
}

/// The numbers of a generation's sampling, with none left open.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    pub temperature: f32,
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub repeat_penalty: f32,
    pub repeat_window: usize,
}

impl GenerateOptions {
    /// The most new tokens. By default only the model or a full context ends the text.
    #[must_use]
    pub fn max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// What the logits are divided by, 0.7 by default. At 0 the likeliest token is always taken.
    #[must_use]
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Keeps this many of the likeliest tokens, 40 by default. 0 keeps all.
    #[must_use]
    pub fn top_k(self, top_k: usize) -> Self {
        Self { top_k: Some(top_k), ..self }
    }

    /// Keeps the fewest tokens whose chances add up to more than this, 0.95 by default. 1 keeps all.
    #[must_use]
    pub fn top_p(self, top_p: f32) -> Self {
        Self { top_p: Some(top_p), ..self }
    }

    /// Keeps the tokens that have at least this share of the likeliest one's chance. The default is 0.
    #[must_use]
    pub fn min_p(self, min_p: f32) -> Self {
        Self { min_p: Some(min_p), ..self }
    }

    /// Divides the logits of recent tokens by this, or multiplies them if they are negative. The default is 1.
    #[must_use]
    pub fn repeat_penalty(self, repeat_penalty: f32) -> Self {
        Self { repeat_penalty: Some(repeat_penalty), ..self }
    }

    /// How many tokens count as recent, the prompt's among them. The default is 64.
    #[must_use]
    pub fn repeat_window(self, repeat_window: usize) -> Self {
        Self { repeat_window: Some(repeat_window), ..self }
    }

    /// Takes this off the logit of each token that the answer has had so far.
    #[must_use]
    pub fn presence_penalty(self, presence_penalty: f32) -> Self {
        Self { presence_penalty, ..self }
    }

    /// The same, for each time that it has had it.
    #[must_use]
    pub fn frequency_penalty(self, frequency_penalty: f32) -> Self {
        Self { frequency_penalty, ..self }
    }

    /// Adds to one token's logit. Minus infinity bans it. Call it for each such token.
    #[must_use]
    pub fn logit_bias(mut self, token: u32, bias: f32) -> Self {
        self.logit_bias.insert(token, bias);
        self
    }

    /// Gives each token its [log-probabilities](crate::Token::log_probabilities), with up to 100 of the likeliest.
    #[must_use]
    pub fn log_probabilities(self, likeliest: usize) -> Self {
        Self { log_probabilities: Some(likeliest), ..self }
    }

    /// Ends the answer before this text, no part of which is given. Call it for each such text.
    #[must_use]
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stops.push(text.into());
        self
    }

    /// Lets the answer be only a text of this grammar. It is a whole one if the stop reason is
    /// [`EndOfText`](crate::StopReason::EndOfText).
    #[must_use]
    pub fn grammar(self, grammar: &Grammar) -> Self {
        Self { grammar: Some(grammar.clone()), ..self }
    }

    /// Makes a reply be a call of the chat's tool of this name, or of any of them, with arguments that fit its schema.
    #[must_use]
    pub fn require_call(self, name: Option<&str>) -> Self {
        Self { required_call: Some(name.map(str::to_owned)), ..self }
    }

    /// Has a small model with the same tokenizer guess a few tokens, which one run then checks. The text stays the same.
    #[must_use]
    pub fn draft_model(self, model: &LanguageModel) -> Self {
        Self { draft: Some(Draft::Model(Arc::clone(&model.conversation.engine))), ..self }
    }

    /// The same, but the guess is what followed the last few tokens earlier in the text. It pays where an answer quotes.
    #[must_use]
    pub fn draft_ngrams(self) -> Self {
        Self { draft: Some(Draft::Ngrams), ..self }
    }

    /// Makes the draws repeat. By default each generation has a new seed.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// The tokens that end the text, in place of the model's own.
    #[must_use]
    pub fn end_tokens(self, tokens: impl Into<Vec<u32>>) -> Self {
        Self { end_tokens: Some(tokens.into()), ..self }
    }

    /// Lets another thread stop the generation, between tokens or between the chunks of a prompt.
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// Says which number is out of its range, if any is.
    pub fn validate(&self) -> Result<()> {
        let Sampling { temperature, top_p, min_p, repeat_penalty, .. } = self.sampling();
        let numbers = [
            ("temperature", temperature, 0.0..=f32::MAX, "0 or more"),
            ("top-p", top_p, 0.0..=1.0, "from 0 to 1"),
            ("min-p", min_p, 0.0..=1.0, "from 0 to 1"),
            ("repeat penalty", repeat_penalty, 1e-6..=1e6, "from 1e-6 to 1e6"),
            ("presence penalty", self.presence_penalty, -100.0..=100.0, "from -100 to 100"),
            ("frequency penalty", self.frequency_penalty, -100.0..=100.0, "from -100 to 100"),
        ];
        let biases = self.logit_bias.values().map(|&bias| ("logit bias", bias, f32::NEG_INFINITY..=1e6, "at most 1e6"));
        if let Some((name, value, _, range)) =
            numbers.into_iter().chain(biases).find(|(_, value, range, _)| !range.contains(value))
        {
            return Err(Error::input(name, format!("it must be {range}, not {value}")));
        }
        if self.stops.len() > MOST_STOPS || self.stops.iter().any(|stop| !(1..=LONGEST_STOP).contains(&stop.len())) {
            return Err(Error::input(
                "stop",
                format!("there may be up to {MOST_STOPS}, of 1 to {LONGEST_STOP} bytes each"),
            ));
        }
        if self.log_probabilities > Some(MOST_ALTERNATIVES) {
            return Err(Error::input("log-probabilities", format!("they are for at most {MOST_ALTERNATIVES} tokens")));
        }
        Ok(())
    }

    /// These, with the sampling of `others` wherever they leave it open.
    pub(super) fn or(self, others: &Self) -> Self {
        Self {
            temperature: self.temperature.or(others.temperature),
            top_k: self.top_k.or(others.top_k),
            top_p: self.top_p.or(others.top_p),
            min_p: self.min_p.or(others.min_p),
            repeat_penalty: self.repeat_penalty.or(others.repeat_penalty),
            repeat_window: self.repeat_window.or(others.repeat_window),
            ..self
        }
    }

    pub(super) fn sampling(&self) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(0.7),
            top_k: self.top_k.unwrap_or(40),
            top_p: self.top_p.unwrap_or(0.95),
            min_p: self.min_p.unwrap_or(0.0),
            repeat_penalty: self.repeat_penalty.unwrap_or(1.0),
            repeat_window: self.repeat_window.unwrap_or(64),
        }
    }
}
