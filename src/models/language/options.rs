//! How to load a language model, and how to generate with it.

use crate::{Cancel, Error, Format, Precision, Result};

/// How a [`LanguageModel`](crate::LanguageModel) is put on the device.
#[derive(Clone, Debug, Default)]
pub struct LanguageOptions {
    pub(super) context: Option<usize>,
    pub(super) chunk: Option<usize>,
    pub(super) quantize: Option<Format>,
    pub(super) cache_format: Option<Format>,
    pub(super) precision: Option<Precision>,
}

impl LanguageOptions {
    /// The most tokens in a prompt and its answer, which the cache may grow to. The default is
    /// [`Checkpoint::usual_context`](crate::Checkpoint::usual_context).
    #[must_use]
    pub fn context(self, tokens: usize) -> Self {
        Self { context: Some(tokens), ..self }
    }

    /// The most tokens of a prompt that are read in one run, by default 512, or 1,024 on tensor cores. Fewer take
    /// less memory, and can be cancelled sooner.
    #[must_use]
    pub fn chunk(self, tokens: usize) -> Self {
        Self { chunk: Some(tokens), ..self }
    }

    /// Packs a float model as it loads, in `Q8_0` or `Q4_0`. The embedding table and the head keep eight bits.
    #[must_use]
    pub fn quantize(self, format: Format) -> Self {
        Self { quantize: Some(format), ..self }
    }

    /// Keeps keys and values as `F16`, or as `Q8_0` in about half of that. By default they have the precision's type.
    #[must_use]
    pub fn cache_format(self, format: Format) -> Self {
        Self { cache_format: Some(format), ..self }
    }

    /// With f16, the cache is f16 too, and prompts are read on tensor cores. That is the default, except for a
    /// model whose weights stay f32.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }
}

/// How tokens are chosen, and when to stop.
///
/// The steps go in this order: the repeat penalty, the temperature, top-k, top-p and min-p. One that is not set here
/// is as the model's own files say, and has the default that is given below only if they are silent.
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
        ];
        match numbers.into_iter().find(|(_, value, range, _)| !range.contains(value)) {
            Some((name, value, _, range)) => Err(Error::input(name, format!("it must be {range}, not {value}"))),
            None => Ok(()),
        }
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
