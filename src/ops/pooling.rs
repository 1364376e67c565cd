//! Average pooling.

use super::generators::check_table;
use crate::ir::{Reduction, Takes, Value, Window};
use crate::tensor::Scalar;

impl Value<'_> {
    /// The mean of each window, as [`sum_pool`](Self::sum_pool) takes them. Padding takes no part.
    #[track_caller]
    pub fn average_pool(self, size: impl AsRef<[usize]>, window: &Window) -> Self {
        self.average_pool_counting(size.as_ref(), window, &Window::default())
    }

    /// As if the padding of `counted` were zeros.
    #[track_caller]
    pub(crate) fn average_pool_counting(self, size: &[usize], window: &Window, counted: &Window) -> Self {
        self.compose("average_pool", &[], || {
            Takes::Floats.check(&self.of())?;
            let (shape, mut mean) = (self.shape(), self.widened().pool(Reduction::Sum, size, window)?);
            let ((window_axes, positions), counted) = (window.over(&shape, size)?, counted.axes(size)?);
            for (axis, (along, (margin, after))) in window_axes.into_iter().zip(counted).enumerate() {
                check_table(&[positions[axis]])?;
                let taps_before = |at, bound: isize| {
                    ((bound - along.position(at, 0)).max(0) as usize).div_ceil(along.dilation).min(along.taps)
                };
                let count = |at| taps_before(at, shape[2 + axis] as isize + after) - taps_before(at, -margin.before);
                let shares = (0..positions[axis]).map(|at| Scalar::Float(1.0 / count(at) as f64));
                mean *= self.graph.table(mean.dtype(), shares).along(2 + axis, shape.len());
            }
            Ok(mean.cast(self.dtype()))
        })
    }
}
