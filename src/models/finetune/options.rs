//! The settings of a fine-tuning.

use crate::{Error, Format, Precision, Result, TrainOptions};

const MOST_RANK: usize = 1024;
const LARGEST_BATCH: usize = 1 << 16;

/// How a [`FineTuner`](crate::FineTuner) trains. It uses AdamW, and clips the gradients' norm to 1. The learning rate rises over the
/// first twentieth of the steps, and then falls in a line.
#[derive(Clone, Debug, Default)]
pub struct FineTuneOptions {
    pub(super) steps: Option<u64>,
    pub(super) batch_size: Option<usize>,
    pub(super) rank: Option<usize>,
    pub(super) learning_rate: Option<f32>,
    pub(super) seed: u64,
    pub(super) precision: Precision,
    pub(super) quantize: Option<Format>,
    pub(super) recompute: Option<bool>,
    pub(super) base_name: Option<String>,
}

impl FineTuneOptions {
    /// By default it goes through the data three times, in at least 30 steps.
    #[must_use]
    pub fn steps(self, steps: u64) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The lines of a step, by default 8 for a language model and 16 for a classifier. They may take several runs.
    #[must_use]
    pub fn batch_size(self, lines: usize) -> Self {
        Self { batch_size: Some(lines), ..self }
    }

    /// That of a LoRA, by default 16. Its alpha is the same.
    #[must_use]
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// The highest, by default 5e-4 for a LoRA and 1e-4 for a classifier.
    #[must_use]
    pub fn learning_rate(self, learning_rate: f32) -> Self {
        Self { learning_rate: Some(learning_rate), ..self }
    }

    /// It decides the new weights, the order of the lines, and which are kept aside.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// See [`TrainOptions::precision`]. By default it is f32.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Packs a language model's float weights as they load, to q8_0 or q4_0.
    #[must_use]
    pub fn quantize(self, format: Format) -> Self {
        Self { quantize: Some(format), ..self }
    }

    /// Whether a language model's layers are [computed again](crate::Graph::recompute) in the backward pass. By default they are
    /// where keeping their values would take more than 2 GiB.
    #[must_use]
    pub fn recompute(self, recomputes: bool) -> Self {
        Self { recompute: Some(recomputes), ..self }
    }

    /// The name or the folder by which PEFT finds the model that a LoRA is for. [`FineTuner::open`](crate::FineTuner::open) sets it.
    #[must_use]
    pub fn base_name(self, name: impl Into<String>) -> Self {
        Self { base_name: Some(name.into()), ..self }
    }

    pub(super) fn check(&self, is_classifier: bool) -> Result<()> {
        let within = |size: Option<usize>, most| size.is_none_or(|own| (1..=most).contains(&own));
        let is_for_lora = self.rank.is_some() || self.quantize.is_some() || self.recompute.is_some();
        let rules = [
            ("steps", self.steps != Some(0), "there must be at least one".into()),
            ("batch size", within(self.batch_size, LARGEST_BATCH), format!("it must be 1 to {LARGEST_BATCH}")),
            ("rank", within(self.rank, MOST_RANK), format!("it must be 1 to {MOST_RANK}")),
            ("learning rate", self.learning_rate.is_none_or(|own| own > 0.0), "it must be a positive number".into()),
            (
                "quantize",
                self.quantize.is_none_or(|own| [Format::Q8_0, Format::Q4_0].contains(&own)),
                "it must be q8_0 or q4_0".into(),
            ),
            (
                "rank, quantize or recompute",
                !(is_classifier && is_for_lora),
                "a classifier trains all its weights, with no LoRA".into(),
            ),
        ];
        rules
            .into_iter()
            .find(|rule| !rule.1)
            .map_or(Ok(()), |(name, _, reason): (_, _, String)| Err(Error::input(name, reason)))
    }

    /// Each step sets its own rate.
    pub(super) fn optimizer(&self) -> TrainOptions {
        TrainOptions::adamw(self.learning_rate.unwrap_or_default()).clip_norm(1.0).precision(self.precision)
    }
}
