//! Pooling, and running totals, which are made of it.

use super::elementwise::Takes;
use super::generators::check_table;
use super::{Axes, Checked, Op, Reduction, Slide, Value, Window, axes};
use crate::tensor::Scalar;

/// The taps in each round of a running total.
const RADIX: usize = 16;

/// # Pooling
///
/// Each takes `[batch, channels, positions..]` and a window of `size`. Padding takes no part.
impl Value<'_> {
    /// The largest element of each window.
    #[track_caller]
    pub fn max_pool(self, size: impl AsRef<[usize]>, window: &Window) -> Self {
        self.compose("max_pool", &[], || self.pool(Reduction::Max, size.as_ref(), window))
    }

    /// The sum of each window. Divide by the window's size for a mean that counts padding as zeros.
    #[track_caller]
    pub fn sum_pool(self, size: impl AsRef<[usize]>, window: &Window) -> Self {
        self.compose("sum_pool", &[], || self.pool(Reduction::Sum, size.as_ref(), window))
    }

    /// The mean of each window.
    #[track_caller]
    pub fn average_pool(self, size: impl AsRef<[usize]>, window: &Window) -> Self {
        self.average_pool_counting(size.as_ref(), window, &Window::default())
    }

    /// As if the padding of `counted` were zeros.
    #[track_caller]
    pub(crate) fn average_pool_counting(self, size: &[usize], window: &Window, counted: &Window) -> Self {
        self.compose("average_pool", &[], || {
            Takes::Floats.check_value(self)?;
            let (shape, mut mean) = (self.shape(), self.widened().pool(Reduction::Sum, size, window)?);
            let ((slides, positions), counted) = (window.over(&shape, size)?, counted.slides(size)?);
            for (axis, (slide, (margin, after))) in slides.into_iter().zip(counted).enumerate() {
                check_table(&[positions[axis]])?;
                let taps_before = |at, bound: isize| {
                    ((bound - slide.position(at, 0)).max(0) as usize).div_ceil(slide.dilation).min(slide.taps)
                };
                let count = |at| taps_before(at, shape[2 + axis] as isize + after) - taps_before(at, -margin.before);
                let shares = (0..positions[axis]).map(|at| Scalar::Float(1.0 / count(at) as f64));
                mean *= self.graph.table(mean.dtype(), shares).along(2 + axis, shape.len());
            }
            Ok(mean.cast(self.dtype()))
        })
    }

    fn pool(self, reduction: Reduction, size: &[usize], window: &Window) -> Checked<Self> {
        Takes::Numbers.check_value(self)?;
        let shape = self.shape();
        let (slides, positions) = window.over(&shape, size)?;
        if size == &shape[2..]
            && slides.iter().all(|s| (s.before, s.dilation) == (0, 1))
            && positions.iter().all(|&n| n == 1)
        {
            let all = Axes::from((2..shape.len() as isize).collect::<Vec<_>>());
            let reduced = if reduction == Reduction::Max { self.max(all) } else { self.sum(all) };
            return Ok(reduced.reshape([&shape[..2], &positions].concat()));
        }
        let result = [&shape[..1], &positions, &shape[1..2]].concat();
        Ok(self.move_axis(1, -1).windows(Op::Pool(reduction, slides), &[], &result).move_axis(-1, 1))
    }

    /// The sum of each element and those before it on an axis.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        self.running("cumsum", Reduction::Sum, axis)
    }

    /// After round `r`, each element holds the total of the `RADIX` to the `r` that end with it.
    #[track_caller]
    pub(crate) fn running(self, operation: &'static str, reduction: Reduction, axis: isize) -> Self {
        self.compose(operation, &[], || {
            Takes::Numbers.check_value(self)?;
            let (shape, axis) = (self.shape(), axes::resolve(axis, &self.shape())?);
            let rows = [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()];
            let (mut totals, mut dilation) = (self.widened().reshape(rows), 1);
            while dilation < shape[axis] {
                let taps = shape[axis].div_ceil(dilation).min(RADIX);
                let slide = Slide { taps, stride: 1, dilation, before: ((taps - 1) * dilation) as isize };
                totals = totals.windows(Op::Pool(reduction, vec![slide]), &[], &rows);
                dilation = dilation.saturating_mul(RADIX);
            }
            Ok(totals.reshape(shape).cast(self.dtype()))
        })
    }
}
