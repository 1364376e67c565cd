//! The discrete Fourier transform of one axis.

use std::f64::consts::TAU;

use super::{Array, Backward, Checked, Operation, TensorType, axes};
use crate::tensor::{DType, Scalar, checked_len};

/// The last axis of its input is 2 for complex numbers, and 1 for real ones. The input may have fewer points than the
/// length, and the rest are then zero. It gives f32.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Dft {
    pub axis: usize,
    pub length: usize,
    pub is_inverse: bool,
    /// Whether each point past the middle is the conjugate of the one as far before it.
    pub is_mirrored: bool,
    /// How many of the first bins it gives.
    pub bins: usize,
    /// 2, or 1 to give only the real parts.
    pub parts: usize,
}

impl Dft {
    /// The bins from `first_bin` on, as the sum is written. Each is rotated by the share of a full turn that
    /// `twiddle` gives for its transform and its bin.
    pub fn spectrum(self, x: &Array, first_bin: usize, twiddle: impl Fn(usize, usize) -> f64) -> Vec<Scalar> {
        let Self { axis, length, is_inverse, is_mirrored, bins, parts } = self;
        let ([outer, given, inner], given_parts) = (x.around(axis), x.shape[x.shape.len() - 1]);
        let (sign, scale) = if is_inverse { (1.0, 1.0 / length as f64) } else { (-1.0, 1.0) };
        let (inner, root) = (inner / given_parts, |share: f64| (sign * TAU * share).sin_cos());
        let times = |[re, im]: [f64; 2], (sine, cosine): (f64, f64)| [re * cosine - im * sine, re * sine + im * cosine];
        let roots: Vec<(f64, f64)> = (0..length).map(|power| root(power as f64 / length as f64)).collect();

        let mut spectrum = Vec::new();
        for index in 0..outer * bins * inner {
            let (outer, bin, across) = (index / inner / bins, first_bin + index / inner % bins, index % inner);
            let mut sum = [0.0; 2];
            for point in 0..length {
                let (own, sign) = if is_mirrored && 2 * point > length { (length - point, -1.0) } else { (point, 1.0) };
                if own < given {
                    let own = &x[((outer * given + own) * inner + across) * given_parts..][..given_parts];
                    let value = [own[0].float(), own.get(1).map_or(0.0, |part| sign * part.float())];
                    let term = times(value, roots[(point as u64 * bin as u64 % length as u64) as usize]);
                    sum = [sum[0] + term[0], sum[1] + term[1]];
                }
            }
            let share = twiddle(outer * inner + across, bin);
            let rotated = if share == 0.0 { sum } else { times(sum, root(share)) };
            spectrum.extend(rotated[..parts].iter().map(|part| Scalar::Float(part * scale)));
        }
        spectrum
    }
}

impl Operation for Dft {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        checked_len(&[self.length, 2])?;
        let shape = axes::resized(&inputs[0].shape, self.axis, self.bins);
        Ok([TensorType::new(DType::F32, axes::resized(&shape, shape.len() - 1, self.parts))])
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([self.spectrum(&inputs[0], 0, |_, _| 0.0)])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        // The conjugate transpose of a transform is the one the other way, but for its scale.
        let (([x], dy), length, axis) = (at.operands(), self.length, self.axis as isize);
        let back = Self { is_inverse: !self.is_inverse, is_mirrored: false, bins: length, parts: 2, ..*self };
        let points = dy.apply(back, &[])?.slice(axis, ..x.dim(axis)).slice(-1, ..x.dim(-1));
        let scale = if self.is_inverse { 1.0 / length as f64 } else { length as f64 };
        let times = |point: usize| if self.is_mirrored && point > 0 && 2 * point < length { 2.0 } else { 1.0 };
        let scales = x.graph.table(DType::F32, (0..x.dim(axis)).map(|point| Scalar::Float(scale * times(point))));
        at.give(0, || points * scales.along(self.axis, x.rank()))
    }
}
