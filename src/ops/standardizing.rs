//! The norms of `[batch, channels, positions..]`.

use crate::ir::{Checked, Normalize, Normalizer, Takes, Value};

/// # Norms of images
///
/// Each takes `[batch, channels, positions..]`.
impl Value<'_> {
    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with a vector of each for the channels.
    ///
    /// After a convolution, constant statistics are folded into its weight.
    #[track_caller]
    pub fn batch_norm(self, scale: Self, bias: Self, mean: Self, variance: Self, epsilon: f32) -> Self {
        self.compose("batch_norm", &[scale, bias, mean, variance], || {
            let channels = self.channels()?;
            if let Some(odd) = [scale, bias, mean, variance].iter().find(|vector| vector.shape() != [channels]) {
                return Err(format!("{:?} is not a vector for the channels of {:?}", odd.shape(), self.shape()));
            }
            let x = self.widened();
            let [scale, bias, mean, variance] = [scale, bias, mean, variance].map(|vector| vector.cast(x.dtype()));
            let factor = scale / (variance + epsilon).sqrt();
            let [factor, shift] = [factor, bias - mean * factor].map(|x| x.along(1, self.rank()));
            // The two terms may nearly cancel.
            Ok((x * factor + shift).cast(self.dtype()))
        })
    }

    /// Gives each channel of each image a mean of 0 and a variance of 1. Write a scale and a bias after it.
    #[track_caller]
    pub fn instance_norm(self, epsilon: f32) -> Self {
        self.compose("instance_norm", &[], || Ok(self.group_norm(self.channels()?.max(1), epsilon)))
    }

    /// Gives each group of channels of each image a mean of 0 and a variance of 1. Write a scale and a
    /// bias after it.
    #[track_caller]
    pub fn group_norm(self, groups: usize, epsilon: f32) -> Self {
        self.compose("group_norm", &[], || {
            let (shape, channels) = (self.shape(), self.channels()?);
            if groups == 0 || channels % groups != 0 {
                return Err(format!("the channels of {shape:?} do not fall into {groups} groups"));
            }
            let grouped = self.reshape([shape[0], groups, channels / groups, shape[2..].iter().product()]);
            let normalizer = Normalizer::LayerNorm { epsilon: epsilon.to_bits() };
            Ok(grouped.apply(Normalize { normalizer, axes: 2..4 }, &[])?.reshape(shape))
        })
    }

    fn channels(self) -> Checked<usize> {
        Takes::Floats.check(&self.of())?;
        self.shape().get(1).copied().ok_or_else(|| format!("{:?} has no axis of channels", self.shape()))
    }
}
