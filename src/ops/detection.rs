//! Non-maximum suppression and RoI Align, from boxes as models give them.

use crate::ir::{RoiAlign, Suppress, Takes, Value};
use crate::tensor::DType::{Bool, F32, I32};

/// # Detection
impl Value<'_> {
    /// Picks the best boxes of each class, leaving out any whose intersection over union with a better pick is above `overlap`.
    ///
    /// These boxes are `[batch, boxes, 4]`, as two opposite corners. `scores` are `[batch, classes, boxes]`, the bools
    /// `candidates` broadcast to those and say which take part, and `overlap` is one float. It gives the i32 indices
    /// `[batch, classes, most]`, the best first, and then -1. `most` may be up to 32,768.
    #[track_caller]
    pub fn non_max_suppression(self, scores: Self, candidates: Self, overlap: Self, most: usize) -> Self {
        self.compose("non_max_suppression", &[scores, candidates, overlap], || {
            [self, scores, overlap].iter().try_for_each(|x| Takes::Floats.check(&x.of()))?;
            let (batch, classes) = match scores.shape()[..] {
                [batch, classes, count] if self.shape() == [batch, count, 4] => (batch, classes),
                ref other => return Err(format!("boxes {:?} do not suit scores {other:?}", self.shape())),
            };
            // The list ends at the first that is no candidate, so those come after even the lowest score.
            let candidates = candidates.cast(Bool).broadcast_to(scores.shape());
            let order =
                candidates.select(scores.widened().maximum(f32::MIN), f32::NEG_INFINITY).argsort_as_i32(2, true);
            let listed = candidates.gather_along(2, order).select(order, -1);
            let (a, b) = (self.cast(F32).slice(2, ..2), self.cast(F32).slice(2, 2..));
            let none = self.graph.number(I32, -1.0).broadcast_to([batch, classes, most]);
            let corners = self.graph.concat(2, [a.minimum(b), a.maximum(b)]);
            corners.apply(Suppress, &[listed, none, overlap.cast(F32).reshape([])])
        })
    }

    /// Pools regions of these images `[batch, channels, height, width]` to `[regions, channels, size[0], size[1]]`, as
    /// torchvision's `roi_align` does with `aligned`.
    ///
    /// `regions` are `[regions, 4]`, as left, top, right and bottom in pixels, and the integers `images` say which image
    /// each is in. A bin is the mean of `samples` by `samples` bilinear ones, or with 0, of one for each of its pixels.
    #[track_caller]
    pub fn roi_align(self, regions: Self, images: Self, size: [usize; 2], samples: usize) -> Self {
        self.pool_regions([regions, images], size, samples, [true, false])
    }

    /// The flags say whether a pixel's middle lies at a half, and whether a bin is its [largest](RoiAlign::is_max) term.
    #[track_caller]
    pub(crate) fn pool_regions(
        self,
        [regions, images]: [Self; 2],
        size: [usize; 2],
        ratio: usize,
        [is_centred, is_max]: [bool; 2],
    ) -> Self {
        self.compose("roi_align", &[regions, images], || {
            Takes::Floats.check(&self.of())?;
            let (&[batch @ (1..), _, height @ (1..), width @ (1..)], &[count, 4]) =
                (&self.shape()[..], &regions.shape()[..])
            else {
                return Err(format!("it cannot pool regions {:?} of images {:?}", regions.shape(), self.shape()));
            };
            let (g, corners) = (self.graph, regions.cast(F32) - if is_centred { 0.5 } else { 0.0 });
            // For one axis: the samples that each bin takes, the most of those, how many it has, and whether it skips any.
            let line = |column: usize, bins: usize, pixels: usize| {
                let [start, end] = [column, column + 2].map(|own| corners.at(1, own).along(0, 3));
                let bin = if is_centred { end - start } else { (end - start).maximum(1.0) } / bins;
                let samples = if ratio > 0 { g.number(F32, ratio as f64) } else { bin.ceil().maximum(0.0) };
                let step = bin / samples.maximum(1.0);
                let first = start + bin * g.arange(bins).cast(F32).unsqueeze(1) + step * 0.5;
                // Those that follow a region's size are about a pixel apart, so only so many can lie in the image.
                let most = if ratio > 0 { ratio } else { pixels + 6 };
                let before = ((-2.0 - first) / step.maximum(0.5)).floor().maximum(0.0).minimum(samples);
                let (skips, skipped) = (samples.greater(most), samples.greater(most).select(before, 0.0));
                let parts =
                    [first + skipped * step, step, samples - skipped].map(|own| own.broadcast_to([count, bins, 1]));
                (g.concat(2, parts), most, samples, skips)
            };
            let (down, rows, row_samples, skips_rows) = line(1, size[0], height);
            let (across, columns, column_samples, skips_columns) = line(0, size[1], width);
            let (picks, op) =
                (g.arange(batch).gather(0, images.reshape([count])), RoiAlign { rows: 0..rows, columns, is_max });
            let pooled = self.cast(F32).move_axis(1, -1).apply(op, &[picks, down, across])?;
            let samples = (row_samples * column_samples).unsqueeze(-1);
            let pooled = match is_max {
                true => ((skips_rows | skips_columns).unsqueeze(-1) | samples.equal(0.0)).select(pooled.relu(), pooled),
                false => pooled / samples.maximum(1.0),
            };
            Ok(pooled.cast(self.dtype()).move_axis(-1, 1))
        })
    }
}
