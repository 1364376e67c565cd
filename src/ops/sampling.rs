//! Reading an image at positions that are data.

use super::resampling::CUBIC_A;
use super::{Border, Interpolation};
use crate::ir::{Takes, Value};
use crate::tensor::DType;

/// Positions are held within this, where an f32 still counts by ones.
const FARTHEST: f32 = 8e6;

/// # Sampling
impl<'g> Value<'g> {
    /// Reads `[batch, channels, positions..]` at the points of `grid`, as PyTorch's `grid_sample` does.
    ///
    /// `grid` is `[batch, points.., axes]`. A point's coordinates name the last axis first, and run
    /// from -1 to 1: between the centres of the end elements with `align_corners`, and otherwise
    /// between their outer edges. The result is `[batch, channels, points..]`.
    #[track_caller]
    pub fn grid_sample(self, grid: Self, interpolation: Interpolation, border: Border, align_corners: bool) -> Self {
        self.sample(grid, interpolation, border, if align_corners { Span::Centres } else { Span::Edges })
    }

    #[track_caller]
    pub(crate) fn sample(self, grid: Self, interpolation: Interpolation, border: Border, span: Span) -> Self {
        self.compose("grid_sample", &[grid], || {
            [self, grid].into_iter().try_for_each(|x| Takes::Floats.check(&x.of()))?;
            let (shape, points, axes) = (self.shape(), grid.shape(), self.rank().saturating_sub(2));
            if !(1..=3).contains(&axes)
                || points.len() != shape.len()
                || [points[0], points[axes + 1]] != [shape[0], axes]
            {
                return Err(format!("a grid of {points:?} does not suit {shape:?}"));
            }
            let coordinates = grid.cast(DType::F32).reshape([shape[0], points[1..=axes].iter().product(), axes]);
            // Each tap is an index into the flattened positions, and a weight.
            let mut taps = vec![(self.graph.number(DType::I32, 0.0), self.graph.number(DType::F32, 1.0))];
            for (axis, &size) in shape[2..].iter().enumerate() {
                let line = Line { size, border, span };
                let along = line.taps(coordinates.slice(2, axes - 1 - axis..axes - axis), interpolation);
                let combined = |&(index, weight): &(Self, Self)| {
                    along.iter().map(move |&(at, share)| (index * size + at, weight * share))
                };
                taps = taps.iter().flat_map(combined).collect();
            }
            let image = self.move_axis(1, -1).reshape([shape[0], shape[2..].iter().product(), shape[1]]);
            // A tap outside the image reads its edge, which may be infinite.
            let terms = taps.into_iter().map(|(index, weight)| {
                weight.equal(0.0).select(0.0, image.gather_along(1, index).cast(DType::F32) * weight)
            });
            let sampled = terms.reduce(|sum, term| sum + term).unwrap_or(self).cast(self.dtype());
            Ok(sampled.reshape([&points[..=axes], &shape[1..2]].concat()).move_axis(-1, 1))
        })
    }
}

/// What coordinates from -1 to 1 lie between, unless they count pixels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Span {
    Centres,
    Edges,
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    Pixels,
}

/// One axis of the image.
#[derive(Clone, Copy)]
struct Line {
    size: usize,
    border: Border,
    span: Span,
}

impl Line {
    fn taps<'g>(self, coordinate: Value<'g>, interpolation: Interpolation) -> Vec<(Value<'g>, Value<'g>)> {
        let size = self.size as f32;
        let at = match self.span {
            Span::Centres => (coordinate + 1.0) * ((size - 1.0) / 2.0),
            Span::Edges => ((coordinate + 1.0) * size - 1.0) * 0.5,
            Span::Pixels => coordinate,
        };
        let at = at.clamp(-FARTHEST, FARTHEST);
        let (whole, a) = (at.floor(), CUBIC_A);
        let part = at - whole;
        let near = |x: Value<'g>| (x * (a + 2.0) - (a + 3.0)) * x * x + 1.0;
        let far = |x: Value<'g>| ((x - 5.0) * x + 8.0) * x * a - 4.0 * a;
        let (first, weights) = match interpolation {
            // Mirrored before it is rounded, because a half rounds to the even side.
            Interpolation::Nearest => (self.mirrored(at).round(), vec![at.graph().number(DType::F32, 1.0)]),
            Interpolation::Linear => (whole, vec![1.0 - part, part]),
            Interpolation::Cubic => (whole - 1.0, vec![far(part + 1.0), near(part), near(1.0 - part), far(2.0 - part)]),
        };
        let tap = |(step, weight): (usize, Value<'g>)| {
            let at = self.mirrored(first + step);
            let at = if self.border == Border::Wrap { at - (at / size).floor() * size } else { at };
            let inside = at.clamp(0.0, size - 1.0);
            (
                inside.cast(DType::I32),
                if self.border == Border::Zeros { inside.equal(at).select(weight, 0.0) } else { weight },
            )
        };
        weights.into_iter().enumerate().map(tap).collect()
    }

    fn mirrored(self, at: Value<'_>) -> Value<'_> {
        let (start, span) =
            if self.span == Span::Centres { (0.0, self.size as f32 - 1.0) } else { (-0.5, self.size as f32) };
        if self.border != Border::Reflect || span == 0.0 {
            return at;
        }
        let from_start = at - start;
        (from_start - (from_start / (2.0 * span)).round() * (2.0 * span)).abs() + start
    }
}
