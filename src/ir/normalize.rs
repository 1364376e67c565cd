//! Softmax and norms.

use std::ops::Range;

use super::{Array, Checked, Operation, Takes, TensorType, Value};
use crate::tensor::Scalar;

/// # Softmax and norms
impl Value<'_> {
    /// `exp(x) / sum(exp(x))` along an axis, without overflow.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Self {
        self.normalize(Normalizer::Softmax, axis)
    }

    /// The logarithm of [`softmax`](Self::softmax), without underflow.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Self {
        self.normalize(Normalizer::LogSoftmax, axis)
    }

    /// `(x - mean) / sqrt(variance + epsilon)` along the last axis.
    ///
    /// Write a scale and a bias as `x.layer_norm(1e-5) * scale + bias`: they fuse into it.
    #[track_caller]
    pub fn layer_norm(self, epsilon: f32) -> Self {
        self.normalize(Normalizer::LayerNorm { epsilon: epsilon.to_bits() }, -1)
    }

    /// `x / sqrt(mean(x * x) + epsilon)` along the last axis.
    #[track_caller]
    pub fn rms_norm(self, epsilon: f32) -> Self {
        self.normalize(Normalizer::RmsNorm { epsilon: epsilon.to_bits() }, -1)
    }

    #[track_caller]
    fn normalize(self, normalizer: Normalizer, axis: isize) -> Self {
        self.compose(normalizer.name(), &[], || {
            Takes::Floats.check(&self.of())?;
            self.apply(Normalize { normalizer, axes: self.axis(axis).map(|axis| axis..axis + 1)? }, &[])
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Normalize {
    pub normalizer: Normalizer,
    /// One, or else the last few, of a layer norm.
    pub axes: Range<usize>,
}

impl Operation for Normalize {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let mut rows = inputs[0].clone();
        rows.shape.splice(self.axes.clone(), [result.shape[self.axes.clone()].iter().product()]);
        Ok([rows.map_lines(self.axes.start, |row| self.normalizer.of(row))])
    }
}

/// A norm's epsilon is held as the bits of an f32, so that it can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Normalizer {
    Softmax,
    LogSoftmax,
    LayerNorm { epsilon: u32 },
    RmsNorm { epsilon: u32 },
}

impl Normalizer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::LayerNorm { .. } => "layer_norm",
            Self::RmsNorm { .. } => "rms_norm",
        }
    }

    pub fn epsilon(self) -> f32 {
        match self {
            Self::Softmax | Self::LogSoftmax => 0.0,
            Self::LayerNorm { epsilon } | Self::RmsNorm { epsilon } => f32::from_bits(epsilon),
        }
    }

    pub fn of(self, row: &[Scalar]) -> Vec<Scalar> {
        let row = || row.iter().map(|x| x.float());
        let count = row().len() as f64;
        let centre = match self {
            Self::Softmax | Self::LogSoftmax => row().fold(f64::NEG_INFINITY, f64::max),
            Self::LayerNorm { .. } => row().sum::<f64>() / count,
            Self::RmsNorm { .. } => 0.0,
        };
        let centred = move || row().map(move |x| x - centre);
        let total: f64 = match self {
            Self::Softmax => centred().map(f64::exp).sum(),
            // This leaves out the largest power, which is 1 and would swallow small ones.
            Self::LogSoftmax => {
                let peak = centred().position(|x| x == 0.0);
                centred().enumerate().filter(|&(at, _)| Some(at) != peak).map(|(_, x)| x.exp()).sum()
            }
            _ => centred().map(|x| x * x).sum(),
        };
        let normalized = |x: f64| match self {
            Self::Softmax => x.exp() / total,
            Self::LogSoftmax => x - total.ln_1p(),
            _ => x / (total / count + f64::from(self.epsilon())).sqrt(),
        };
        centred().map(normalized).map(Scalar::Float).collect()
    }
}
