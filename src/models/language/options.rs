//! How to load a language model.

use crate::{Format, Precision};

/// How a [`LanguageModel`](crate::LanguageModel) is put on the device.
#[derive(Clone, Debug, Default)]
pub struct LanguageOptions {
    pub(super) context: Option<usize>,
    pub(super) chunk: Option<usize>,
    pub(super) quantize: Option<Format>,
    pub(super) cache_format: Option<Format>,
    pub(super) precision: Option<Precision>,
    pub(super) split: Option<Vec<f64>>,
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

    /// Each device's share of the layers of a [split](crate::LanguageModel::split) model, such as 3 and 1.
    #[must_use]
    pub fn split(self, shares: impl Into<Vec<f64>>) -> Self {
        Self { split: Some(shares.into()), ..self }
    }
}
