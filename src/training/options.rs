//! The optimiser and its settings.

use crate::error::{Error, Result};
use crate::tensor::Precision;

/// How a [`Trainer`](crate::Trainer) changes its parameters. The optimisers and their defaults are PyTorch's.
#[derive(Clone, Copy, Debug)]
pub struct TrainOptions {
    pub(super) is_adam: bool,
    pub(super) learning_rate: f32,
    /// For SGD, the first is its momentum.
    pub(super) betas: [f32; 2],
    pub(super) epsilon: f32,
    pub(super) weight_decay: f32,
    pub(super) clip_norm: Option<f32>,
    pub(super) precision: Precision,
    pub(super) seed: i64,
}

impl TrainOptions {
    /// Stochastic gradient descent, by default with no momentum and no weight decay.
    pub fn sgd(learning_rate: f32) -> Self {
        Self { is_adam: false, betas: [0.0; 2], weight_decay: 0.0, ..Self::adamw(learning_rate) }
    }

    /// AdamW, by default with betas of 0.9 and 0.999, an epsilon of 1e-8 and a weight decay of 0.01.
    pub fn adamw(learning_rate: f32) -> Self {
        let (betas, precision) = ([0.9, 0.999], Precision::F32);
        Self {
            is_adam: true,
            learning_rate,
            betas,
            epsilon: 1e-8,
            weight_decay: 0.01,
            clip_norm: None,
            precision,
            seed: 0,
        }
    }

    /// SGD's momentum, or AdamW's first beta.
    #[must_use]
    pub fn momentum(self, momentum: f32) -> Self {
        Self { betas: [momentum, self.betas[1]], ..self }
    }

    /// How much AdamW keeps, at each step, of the mean of the gradients and of that of their squares.
    #[must_use]
    pub fn betas(self, first: f32, second: f32) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// What AdamW adds to the root that it divides by.
    #[must_use]
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// It applies to every parameter.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f32) -> Self {
        Self { weight_decay, ..self }
    }

    /// Scales the gradients down where the norm of all of them together is more than this.
    #[must_use]
    pub fn clip_norm(self, largest: f32) -> Self {
        Self { clip_norm: Some(largest), ..self }
    }

    /// With f16, products are of f16 and the parameters stay f32. The loss is then scaled up, so that small gradients keep
    /// their digits. A step that overflows is skipped, and halves that scale.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// That of [dropout](crate::Forward::dropout) and of all other [random numbers](crate::Forward::random).
    #[must_use]
    pub fn seed(self, seed: i64) -> Self {
        Self { seed, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_size = |number: f32| number.is_finite() && number >= 0.0;
        let rules = [
            ("learning rate", is_size(self.learning_rate), "a number that is not negative"),
            ("weight decay", is_size(self.weight_decay), "a number that is not negative"),
            ("momentum or beta", self.betas.iter().all(|own| (0.0..1.0).contains(own)), "at least 0 and less than 1"),
            ("epsilon", self.epsilon.is_normal() && self.epsilon > 0.0, "a positive number"),
            ("clip norm", self.clip_norm.is_none_or(|own| own > 0.0), "a positive number"),
        ];
        let broken = rules.into_iter().find(|(_, holds, _)| !holds);
        broken.map_or(Ok(()), |(name, _, wanted)| Err(Error::input(name, format!("it must be {wanted}"))))
    }
}
