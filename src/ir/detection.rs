//! What object detectors do after their network: non-maximum suppression, and RoI Align (He et al., 2017).

use std::ops::Range;

use super::{Array, Backward, Checked, Operation, TensorType, Value};
use crate::tensor::{DType, Scalar};

/// Adds each candidate in turn to the boxes that are kept, unless it overlaps one of those or no place is left.
///
/// Its inputs are the f32 boxes `[batch, boxes, 4]`, as their low and their high corner; the candidates `[batch, classes, _]`
/// and those kept so far, which is the same; and the intersection over union that two may have. The lists are i32 indices
/// of boxes, and end at the first that is negative.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Suppress;

impl Suppress {
    /// A thread compares its box with all that are kept, and its loops are limited.
    pub const MOST_KEPT: usize = 1 << 15;
}

impl Operation for Suppress {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        match inputs[2].shape[2] {
            ..=Self::MOST_KEPT => Ok([inputs[2].clone()]),
            _ => Err(format!("it could keep more boxes of a class than the limit of {}", Self::MOST_KEPT)),
        }
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let ([boxes, candidates, before, limit], &[_, classes, most]) = (inputs, &result.shape[..]) else {
            unreachable!()
        };
        let mut all = Vec::new();
        for list in 0..result.len() / most {
            let listed = |lists: &Array| {
                let own = lists[list * lists.shape[2]..][..lists.shape[2]].iter();
                Vec::from_iter(own.map_while(|index| usize::try_from(index.int()).ok()))
            };
            let corners = |index: usize| {
                [0, 1, 2, 3].map(|at| boxes[(list / classes * boxes.shape[1] + index) * 4 + at].float() as f32)
            };
            let mut kept = listed(before);
            for own in listed(candidates) {
                let overlaps = |&other: &usize| overlap(corners(own), corners(other)) > limit[0].float() as f32;
                if kept.len() < most && !kept.iter().any(overlaps) {
                    kept.push(own);
                }
            }
            all.extend((0..most).map(|place| Scalar::Int(kept.get(place).map_or(-1, |&own| own as i64))));
        }
        Ok([all])
    }

    fn gradient(&self, _: &mut Backward) -> Checked<()> {
        Ok(())
    }
}

/// Intersection over union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |own: [f32; 4]| (own[2] - own[0]) * (own[3] - own[1]);
    let shared = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
    let both = shared(0) * shared(1);
    if both > 0.0 { both / (area(a) + area(b) - both) } else { 0.0 }
}

/// Pools each bin of some regions, from a grid of bilinear samples. The result is f32 `[regions, rows, columns, channels]`.
///
/// Its inputs are the images `[batch, height, width, channels]`; each region's image, as an i32 that is in range; and
/// for its rows and then for its columns, `[regions, bins, 3]`: where a bin's first sample lies, the step, and their number.
/// A sample more than a pixel outside the image is zero.
#[derive(Clone, Debug, Hash)]
pub(crate) struct RoiAlign {
    /// The rows of a bin's samples that it takes.
    pub rows: Range<usize>,
    /// The most columns that it takes.
    pub columns: usize,
    /// Whether it gives the largest weighted corner of any sample, as ONNX does, rather than the sum of all.
    pub is_max: bool,
}

impl Operation for RoiAlign {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let shape = [inputs[1].shape[0], inputs[2].shape[1], inputs[3].shape[1], inputs[0].shape[3]];
        Ok([TensorType::new(DType::F32, shape)])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (&[_, height, width, channels], &[_, rows, columns, _]) = (&inputs[0].shape[..], &result.shape[..]) else {
            unreachable!()
        };
        // The pixels on both sides of each sample, with their weights.
        let taps = |lines: &Array, bin: usize, taken: Range<usize>, size: usize| {
            let ([first, step, count], mut all) = ([0, 1, 2].map(|at| lines[bin * 3 + at].float()), Vec::new());
            for sample in taken.start..taken.end.min(count as usize) {
                let at = first + step * sample as f64;
                let (inside, kept) =
                    (f64::from((-1.0..=size as f64).contains(&at)), at.max(0.0).min(size as f64 - 1.0));
                let (low, part) = (kept as usize, kept.fract());
                all.extend([(low, (1.0 - part) * inside), ((low + 1).min(size - 1), part * inside)]);
            }
            all
        };
        let mut all = Vec::new();
        for bin in 0..result.len() / channels {
            let region = bin / columns / rows;
            let down = taps(&inputs[2], bin / columns, self.rows.clone(), height);
            let across = taps(&inputs[3], region * columns + bin % columns, 0..self.columns, width);
            let image = &inputs[0][inputs[1][region].int() as usize * height * width * channels..];
            for channel in 0..channels {
                let mut total = if self.is_max { f64::NEG_INFINITY } else { 0.0 };
                for (&(y, a), &(x, b)) in down.iter().flat_map(|row| across.iter().map(move |column| (row, column))) {
                    let term = a * b * image[(y * width + x) * channels + channel].float();
                    total = if self.is_max { total.max(term) } else { total + term };
                }
                all.push(Scalar::Float(total));
            }
        }
        Ok([all])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        if self.is_max {
            return Err("RoI Align by the largest term has no rule".into());
        }
        // As in torchvision, the regions get none. A bin is a weighted sum of rows and of columns.
        let ([images, picks, down, across], dy) = at.operands();
        let (g, &[batch, height, width, channels]) = (dy.graph, &images.shape()[..]) else { unreachable!() };
        let (down, across) = (shares(down, self.rows.clone(), height), shares(across, 0..self.columns, width));
        let lines = picks.len() * dy.dim(1);
        let spread = across.transpose(1, 2).unsqueeze(1).matmul(dy).reshape([lines, width * channels]);
        let own = picks.equal(g.arange(batch).unsqueeze(1)).reshape([batch, picks.len(), 1, 1]).select(down, 0.0);
        at.give(0, || own.reshape([batch, lines, height]).transpose(1, 2).matmul(spread).reshape(images.shape()))
    }
}

/// The weight of each of an axis's pixels in each bin, as `[regions, bins, size]`.
fn shares(lines: Value<'_>, taken: Range<usize>, size: usize) -> Value<'_> {
    let (g, [first, step, count]) = (lines.graph, [0, 1, 2].map(|part| lines.slice(2, part..=part).unsqueeze(-1)));
    let samples = (g.arange(taken.len()) + taken.start).cast(DType::F32);
    let at = first + step * samples;
    let counts = samples.less(count) & at.greater_equal(-1.0) & at.less_equal(size);
    let distance = (at.clamp(0.0, size - 1) - g.arange(size).cast(DType::F32).unsqueeze(1)).abs();
    counts.select((1.0 - distance).relu(), 0.0).sum(-1)
}
