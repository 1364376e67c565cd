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
            self.check_vectors(&[scale, bias, mean, variance])?;
            let x = self.widened();
            let [scale, bias, mean, variance] = [scale, bias, mean, variance].map(|vector| vector.cast(x.dtype()));
            let factor = scale / (variance + epsilon).sqrt();
            let [factor, shift] = [factor, bias - mean * factor].map(|x| x.along(1, self.rank()));
            // The two terms may nearly cancel.
            Ok((x * factor + shift).cast(self.dtype()))
        })
    }

    /// A [batch norm](Self::batch_norm) by the batch's own statistics, as in training. Also gives the mean and the variance of
    /// each channel, the latter without Bessel's correction.
    #[track_caller]
    pub fn batch_norm_training(self, scale: Self, bias: Self, epsilon: f32) -> (Self, Self, Self) {
        let all = self.graph.compose("batch_norm_training", &[self, scale, bias], || {
            self.check_vectors(&[scale, bias])?;
            let [scale, bias] = [scale, bias].map(|own| own.cast(self.dtype().widened()).along(1, self.rank()));
            // Each use has a difference of its own, so that none is stored.
            let (x, mean) = (|| self.widened(), channel_mean(self.widened()));
            let centred = x() - mean;
            let variance = channel_mean(centred * centred);
            let inverse = (variance + epsilon).rsqrt();
            let y = ((x() - mean) * (inverse * scale) + bias).cast(self.dtype());
            let y = y.with_gradient(&[self, scale, bias, mean, inverse], |dy, given| {
                let (dy, &[x, scale, _, mean, inverse]) = (dy.widened(), given) else { unreachable!() };
                let (centred, count) = (|| x.widened() - mean, x.len() / x.dim(1));
                let (by_bias, by_scale) = (channel_mean(dy), channel_mean(dy * centred()) * inverse);
                let by_x = (dy - by_bias - centred() * (by_scale * inverse)) * (inverse * scale);
                vec![by_x, by_scale * count, by_bias * count]
            });
            Ok([y, mean.reshape([self.dim(1)]), variance.reshape([self.dim(1)])])
        });
        all.into()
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

    fn check_vectors(self, vectors: &[Self]) -> Checked<()> {
        let channels = self.channels()?;
        match vectors.iter().find(|vector| vector.shape() != [channels]) {
            Some(odd) => Err(format!("{:?} is not a vector for the channels of {:?}", odd.shape(), self.shape())),
            None => Ok(()),
        }
    }

    fn channels(self) -> Checked<usize> {
        Takes::Floats.check(&self.of())?;
        self.shape().get(1).copied().ok_or_else(|| format!("{:?} has no axis of channels", self.shape()))
    }
}

/// In a shape that broadcasts to `x`.
fn channel_mean(x: Value<'_>) -> Value<'_> {
    x.mean(Vec::from_iter((0..x.rank() as isize).filter(|&axis| axis != 1))).along(1, x.rank())
}
