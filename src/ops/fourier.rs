//! Fourier transforms over several axes, of real and complex numbers.

use crate::ir::{Axes, Checked, Dft, Takes, Value};

/// Which transform to take of an axis.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fourier {
    Forward,
    Inverse,
    /// Gives only the bins up to the middle.
    FromReal,
    /// The inverse of those, which is real.
    ToReal,
}

/// # Fourier transforms
///
/// Complex numbers lie on a last axis of two, with the real part first. `axes` do not count that one, so they
/// are those of numpy's complex array. As in numpy, only an inverse is divided by its length.
///
/// Any length works. Those with no prime factor over 31 are fastest, and take one dispatch up to 4,096 points.
impl Value<'_> {
    /// The transform of complex numbers.
    #[track_caller]
    pub fn fft(self, axes: impl Into<Axes>) -> Self {
        self.transforms("fft", Fourier::Forward, &axes.into(), None)
    }

    /// Undoes [`fft`](Self::fft).
    #[track_caller]
    pub fn ifft(self, axes: impl Into<Axes>) -> Self {
        self.transforms("ifft", Fourier::Inverse, &axes.into(), None)
    }

    /// The transform of real numbers. Of the `n` bins on the innermost of `axes`, in whatever order they are
    /// listed, it gives the first `n / 2 + 1`.
    #[track_caller]
    pub fn rfft(self, axes: impl Into<Axes>) -> Self {
        self.transforms("rfft", Fourier::FromReal, &axes.into(), None)
    }

    /// Undoes [`rfft`](Self::rfft), and gives `length` real numbers on the innermost of `axes`. The bins there are
    /// cut or padded with zeros to suit that.
    #[track_caller]
    pub fn irfft(self, axes: impl Into<Axes>, length: usize) -> Self {
        self.transforms("irfft", Fourier::ToReal, &axes.into(), Some(length))
    }

    /// `kind` and `length` are for the innermost axis.
    #[track_caller]
    fn transforms(self, operation: &'static str, kind: Fourier, axes: &Axes, length: Option<usize>) -> Self {
        self.compose(operation, &[], || {
            Takes::Floats.check(&self.of())?;
            let mut shape = self.shape();
            if kind != Fourier::FromReal && shape.pop() != Some(2) {
                return Err(format!("it takes complex numbers, on a last axis of 2, not {:?}", self.shape()));
            }
            let mut outer = axes.resolve(&shape).map_err(|why| match kind {
                Fourier::FromReal => why,
                _ => format!("without its last axis, which holds the two parts, {why}"),
            })?;
            let inner = outer.pop().ok_or("it needs at least one axis")?;
            let length = length.unwrap_or(shape[inner]);
            let over_outer = |x: Self, kind| outer.iter().try_fold(x, |x, &axis| x.dft(kind, axis, shape[axis]));
            let result = match kind {
                Fourier::FromReal => over_outer(self.unsqueeze(-1).dft(kind, inner, length)?, Fourier::Forward)?,
                Fourier::ToReal => over_outer(self, Fourier::Inverse)?.dft(kind, inner, length)?.squeeze(-1),
                _ => over_outer(self.dft(kind, inner, length)?, kind)?,
            };
            Ok(result.cast(self.dtype()))
        })
    }

    /// The f32 transform of one axis, which is first cut or padded with zeros to suit `length`. The last axis,
    /// here and in the result, is 1 for real numbers.
    pub(crate) fn dft(self, kind: Fourier, axis: usize, length: usize) -> Checked<Self> {
        let (half, size) = (length / 2 + 1, self.shape()[axis]);
        if length == 0 || size == 0 {
            return Err(format!("axis {axis} has {size} points and the length is {length}, but neither may be 0"));
        }
        let (is_inverse, is_mirrored) = (matches!(kind, Fourier::Inverse | Fourier::ToReal), kind == Fourier::ToReal);
        let (bins, parts) = (if kind == Fourier::FromReal { half } else { length }, if is_mirrored { 1 } else { 2 });
        let points = self.slice(axis as isize, ..if is_mirrored { half } else { length });
        points.apply(Dft { axis, length, is_inverse, is_mirrored, bins, parts }, &[])
    }
}
