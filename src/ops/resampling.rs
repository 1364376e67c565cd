//! Padding and resizing, an axis at a time. Where each element comes from is worked out on the host.

use super::generators::check_table;
use crate::ir::{Checked, Takes, Value, axes};
use crate::tensor::{DType, Scalar};

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Border {
    /// Zeros.
    Zeros,
    /// The nearest element.
    Edge,
    /// The axis, mirrored in its first and last elements.
    Reflect,
    /// The axis again, from its other end.
    Wrap,
}

/// How to read between elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// The nearest element.
    Nearest,
    /// A line through two elements.
    Linear,
    /// Keys' cubic through four elements, with a = -0.75 as in PyTorch and OpenCV.
    Cubic,
}

pub(super) const CUBIC_A: f64 = -0.75;
/// Up to this many taps are each gathered and added to the rest. More are gathered at once, then summed.
const FEW_TAPS: usize = 4;

/// The weights of the elements around a position.
#[derive(Clone, Copy)]
pub(crate) struct Filter {
    /// None for a line, or Keys' a.
    pub cubic: Option<f64>,
    /// Above 1, it takes in more elements, so that shrinking does not alias.
    pub width: f64,
    /// Whether elements beyond the ends have no weight, rather than the edge's value.
    pub excludes_outside: bool,
}

impl Filter {
    fn weight(self, distance: f64) -> f64 {
        let x = distance.abs() / self.width;
        match self.cubic {
            None => (1.0 - x).max(0.0),
            Some(a) if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Some(a) if x < 2.0 => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
            Some(_) => 0.0,
        }
    }

    fn radius(self) -> usize {
        (self.width * if self.cubic.is_some() { 2.0 } else { 1.0 }).ceil() as usize
    }
}

/// # Padding and resizing
impl Value<'_> {
    /// Lengthens an axis by `before` elements at its start and `after` at its end.
    #[track_caller]
    pub fn pad(self, axis: isize, before: usize, after: usize, border: Border) -> Self {
        self.compose("pad", &[], || {
            let size = self.dim(axis) as i64;
            let source: fn(i64, i64) -> i64 = match border {
                Border::Zeros => return Ok(self.pad_with(axis, before, after, self.graph.number(self.dtype(), 0.0))),
                _ if before == 0 && after == 0 => return Ok(self),
                _ if size == 0 => return Err(format!("axis {axis} of {:?} has no element to repeat", self.shape())),
                Border::Edge => |at, size| at.clamp(0, size - 1),
                Border::Wrap => i64::rem_euclid,
                Border::Reflect => |at, size| size - 1 - (at.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs(),
            };
            let len = before.saturating_add(after).saturating_add(size as usize);
            self.take(axis, len, |at| source(at as i64 - before as i64, size))
        })
    }

    pub(crate) fn pad_with(self, axis: isize, before: usize, after: usize, fill: Self) -> Self {
        self.compose("pad", &[fill], || {
            let (shape, at) = (self.shape(), axes::resolve(axis, &self.shape())?);
            let margin = |len: usize| fill.broadcast_to([&shape[..at], &[len], &shape[at + 1..]].concat());
            Ok(if before == 0 && after == 0 {
                self
            } else {
                self.graph.concat(axis, [margin(before), self, margin(after)])
            })
        })
    }

    /// Moves the elements on along an axis, or back if `by` is negative. `fill` takes the places that they leave.
    #[track_caller]
    pub(crate) fn shifted(self, axis: isize, by: isize, fill: Self) -> Self {
        let [before, after] = [by, -by].map(|own| own.max(0) as usize);
        self.pad_with(axis, before, after, fill).slice(axis, after..after + self.dim(axis))
    }

    /// Stretches or shrinks an axis to `size`, as PyTorch's `interpolate` does by default.
    #[track_caller]
    pub fn resize(self, axis: isize, size: usize, interpolation: Interpolation) -> Self {
        self.compose("resize", &[], || {
            let old = self.dim(axis);
            let cubic = match interpolation {
                Interpolation::Nearest => return self.take(axis, size, |at| at as i64 * old as i64 / size as i64),
                Interpolation::Linear => None,
                Interpolation::Cubic => Some(CUBIC_A),
            };
            let source = |at: usize| (at as f64 + 0.5) * old as f64 / size as f64 - 0.5;
            self.interpolate(axis, size, source, Filter { cubic, width: 1.0, excludes_outside: false })
        })
    }

    /// An axis of `len` elements, each from the index that `source` gives.
    pub(crate) fn take(self, axis: isize, len: usize, source: impl Fn(usize) -> i64) -> Checked<Self> {
        check_table(&[len])?;
        Ok(self.gather(axis, self.graph.table(DType::I32, (0..len).map(source).map(Scalar::Int))))
    }

    /// An axis of `len` elements, each from around the position that `source` gives.
    pub(crate) fn interpolate(
        self,
        axis: isize,
        len: usize,
        source: impl Fn(usize) -> f64,
        filter: Filter,
    ) -> Checked<Self> {
        Takes::Floats.check(&self.of())?;
        let (g, rank, at) = (self.graph, self.rank(), axes::resolve(axis, &self.shape())?);
        let (last, taps) = (self.dim(axis) as i64 - 1, filter.radius().saturating_mul(2));
        check_table(&[len, taps])?;
        let (mut indices, mut weights) = (Vec::new(), Vec::new());
        for centre in (0..len).map(source) {
            let first = (centre.floor() as i32 as i64) + 1 - filter.radius() as i64;
            let counts = |index: i64| !filter.excludes_outside || (0..=last).contains(&index);
            let weight = |index: i64| if counts(index) { filter.weight(index as f64 - centre) } else { 0.0 };
            let around = || first..first + taps as i64;
            let total: f64 = around().map(weight).sum();
            indices.extend(around().map(|index| Scalar::Int(index.min(last).max(0))));
            weights.extend(around().map(|index| Scalar::Float(weight(index) / total)));
        }
        let (indices, weights) = (g.table(DType::I32, indices.into_iter()), g.table(DType::F32, weights.into_iter()));
        let term = |indices: Self, weights: Self| self.gather(axis, indices).cast(DType::F32) * weights.along(at, rank);
        let mixed = if taps <= FEW_TAPS {
            let tap = |tap: usize| [indices, weights].map(|table| table.reshape([len, taps]).at(1, tap));
            let terms = (0..taps).map(tap).map(|[indices, weights]| term(indices, weights));
            terms.reduce(|sum, term| sum + term).unwrap_or(self)
        } else {
            let shape = self.shape();
            term(indices, weights).reshape([&shape[..at], &[len, taps], &shape[at + 1..]].concat()).sum(at as isize + 1)
        };
        Ok(mixed.cast(self.dtype()))
    }
}
