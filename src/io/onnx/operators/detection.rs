//! What object detectors do after their network.

use super::indexing::where_true;
use super::prelude::*;
use crate::tensor::DType::{F32, I32, I64};

pub(super) const TABLE: &[Operator] = &[
    one("NonMaxSuppression", "center_point_box", suppress),
    one(
        "RoiAlign",
        "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
        align,
    ),
];

/// Only the best boxes are compared, and more of them if too few of those stay.
fn suppress<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [boxes, scores] = c.first()?;
    let [batch, classes, count] = dims(scores)?;
    if boxes.shape() != [batch, count, 4] {
        return invalid(format!("boxes {:?} do not suit scores {:?}", boxes.shape(), scores.shape()));
    }
    let number =
        |index, dtype, default| Outcome::Ok(c.optional(index)?.map_or(c.g.number(dtype, default), |x| x.reshape([])));
    let (most, overlap) = (number(2, I64, 0.0)?, number(3, F32, 0.0)?);
    let qualifies = scores.greater(number(4, F32, f64::NEG_INFINITY)?) | !c.has(4);
    let (order, qualified) = (scores.argsort_as_i32(2, true), qualifies.cast(I32).sum(2));
    let boxes = boxes.unsqueeze(1).broadcast_to([batch, classes, count, 4]);
    let mut compared = count.min(128);
    loop {
        let order = order.slice(2, ..compared);
        let stays =
            survivors(c, boxes.gather_along(2, order.unsqueeze(-1)), qualifies.gather_along(2, order), overlap)?;
        let is_enough = (stays.cast(I64).sum(2).greater_equal(most) | qualified.less_equal(compared)).min(..);
        if compared == count || c.read_one(is_enough)?.int() != 0 {
            let chosen = where_true(c, stays & stays.cast(I64).cumsum(2).less_equal(most))?;
            let lists = chosen / compared;
            let columns = [lists / classes, lists % classes, order.reshape([order.len()]).gather(0, chosen)];
            return Ok(c.g.concat(1, columns.map(|column| column.unsqueeze(1))).cast(I64));
        }
        compared = count.min(2 * compared);
    }
}

/// A box stays if no better one that stays overlaps it. Applying that rule again and again settles
/// at least one more box each time, and in practice all of them within a few.
fn survivors<'g>(c: &Call<'_, 'g>, sorted: Value<'g>, qualifies: Value<'g>, overlap: Value<'g>) -> Outcome<Value<'g>> {
    let (a, b) = (sorted.slice(3, ..2), sorted.slice(3, 2..));
    let (low, high) =
        if c.flag("center_point_box")? { (a - b * 0.5, a + b * 0.5) } else { (a.minimum(b), a.maximum(b)) };
    // Rows are the boxes that may go, and columns those that may push them out.
    let pair = |x: Value<'g>, join: fn(Value<'g>, Value<'g>) -> Value<'g>| join(x.unsqueeze(3), x.unsqueeze(2));
    let shared = |axis| (pair(high.at(3, axis), Value::minimum) - pair(low.at(3, axis), Value::maximum)).relu();
    let (both, area, ranks) = (shared(0) * shared(1), (high - low).product(3), c.g.arange(sorted.dim(2)));
    let yields = (both / (pair(area, |a, b| a + b) - both)).greater(overlap) & ranks.less(ranks.unsqueeze(1));

    let (mut stays, mut rounds) = (qualifies, 4);
    loop {
        let mut before = stays;
        for _ in 0..rounds {
            (before, stays) = (stays, qualifies & !(yields & stays.unsqueeze(2)).max(3));
        }
        if c.read_one((before ^ stays).max(..))?.int() == 0 {
            return Ok(stays);
        }
        rounds *= 2;
    }
}

fn align<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [image, regions, batches] = c.first()?;
    let ([batch, channels, height, width], [count, _]) = (dims(image)?, dims(regions)?);
    let is_centred = c.choice("coordinate_transformation_mode", &["half_pixel", "output_half_pixel"])? == "half_pixel"
        && c.opset >= 16;
    let corners = regions.cast(F32) * c.float("spatial_scale", 1.0)? - if is_centred { 0.5 } else { 0.0 };

    // For one axis, as `[regions, bins, samples]`: the two elements around each sample with their
    // weights, and whether the region takes that many samples.
    let line = |column: usize, bins: usize, size: usize| {
        let [start, end] = [column, column + 2].map(|column| corners.at(1, column).along(0, 3));
        let bin = if is_centred { end - start } else { (end - start).maximum(1.0) } / bins;
        let samples = match c.int("sampling_ratio", 0)? {
            ..=0 => bin.ceil(),
            ratio => c.g.number(F32, ratio as f64),
        };
        let steps = c.g.arange(self::size(c.read_one(samples.max(..).maximum(1.0))?.int())?).cast(F32);
        let at = start + bin * (c.g.arange(bins).cast(F32).unsqueeze(1) + (steps + 0.5) / samples.maximum(1.0));
        let (counts, last) = (steps.less(samples).broadcast_to(at.shape()), size as f32 - 1.0);
        let (inside, kept) = ((at.greater_equal(-1.0) & at.less_equal(size)).cast(F32), at.clamp(0.0, last));
        let (low, part) = (kept.floor(), kept - kept.floor());
        Outcome::Ok(([(low, (1.0 - part) * inside), ((low + 1.0).minimum(last), part * inside)], counts))
    };
    let bins = |name| size(c.int(name, 1)?);
    let ((rows, row_counts), (columns, column_counts)) =
        (line(1, bins("output_height")?, height)?, line(0, bins("output_width")?, width)?);
    // Everything below is `[regions, rows, samples, columns, samples, channels]`.
    let down = |x: Value<'g>| x.unsqueeze(-1).unsqueeze(-1).unsqueeze(-1);
    let across = |x: Value<'g>| x.unsqueeze(1).unsqueeze(1).unsqueeze(-1);
    let pixels = image.cast(F32).move_axis(1, -1).reshape([batch * height * width, channels]);
    let first_row = batches.reshape([count]).cast(I32).along(0, 6) * height;
    let terms =
        rows.into_iter().flat_map(|row| columns.map(|column| (row, column))).map(|((y, y_weight), (x, x_weight))| {
            let pixel = (first_row + down(y).cast(I32)) * width + across(x).cast(I32);
            pixels.gather(0, pixel.squeeze(-1)) * (down(y_weight) * across(x_weight))
        });
    let counts = down(row_counts) & across(column_counts);
    let pooled = match c.choice("mode", &["avg", "max"])? {
        "max" => counts.select(terms.reduce(Value::maximum).unwrap_or(image), f32::NEG_INFINITY).max([2, 4]),
        _ => {
            counts.select(terms.reduce(|a, b| a + b).unwrap_or(image), 0.0).sum([2, 4])
                / counts.cast(F32).sum([2, 4]).maximum(1.0)
        }
    };
    Ok(counts.max([2, 4]).select(pooled, 0.0).cast(image.dtype()).move_axis(-1, 1))
}
