//! What object detectors do after their network.

use super::indexing::where_true;
use super::prelude::*;
use crate::tensor::DType::{F32, I32, I64};

/// The places for a class's boxes, past which it is worth a wait to count how many may be needed.
const UNCOUNTED: usize = 2048;

pub(super) const TABLE: &[Operator] = &[
    one("NonMaxSuppression", "center_point_box", suppress),
    one(
        "RoiAlign",
        "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
        align,
    ),
];

fn suppress<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [boxes, scores] = c.first()?;
    let [batch, classes, count] = dims(scores)?;
    let number = |index| Outcome::Ok(c.optional(index)?.map_or(c.g.number(F32, 0.0), |x| x.reshape([]).cast(F32)));
    let candidates = scores.cast(F32).greater(number(4)?) | !c.has(4);
    let mut most = if c.has(2) { c.read_one(c.input(2)?)?.int().clamp(0, count as i64) as usize } else { 0 };
    if most > UNCOUNTED && batch * classes > 0 {
        // Rounded up, so that few plans serve all scenes.
        let steps = (candidates.cast(I32).sum(2).max(..) + (UNCOUNTED - 1)) / UNCOUNTED;
        most = most.min(size(c.read_one(steps)?.int())? * UNCOUNTED);
    }
    let (middle, half) = (boxes.slice(2, ..2), boxes.slice(2, 2..) * 0.5);
    let boxes = if c.flag("center_point_box")? { c.g.concat(2, [middle - half, middle + half]) } else { boxes };
    let overlap = number(3)?;
    let kept = c.once(|| boxes.non_max_suppression(scores, candidates, overlap, most))?;

    let chosen = where_true(c, kept.greater_equal(0))?;
    let (lists, classes) = (chosen / most.max(1), classes.max(1));
    let columns = [lists / classes, lists % classes, kept.reshape([kept.len()]).gather(0, chosen)];
    Ok(c.g.concat(1, columns.map(|column| column.unsqueeze(1))).cast(I64))
}

fn align<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [image, regions, batches] = c.first()?;
    let is_centred = c.choice("coordinate_transformation_mode", &["half_pixel", "output_half_pixel"])? == "half_pixel"
        && c.opset >= 16;
    let (regions, is_max) =
        (regions.cast(F32) * c.float("spatial_scale", 1.0)?, c.choice("mode", &["avg", "max"])? == "max");
    let (bins, ratio) =
        ([size(c.int("output_height", 1)?)?, size(c.int("output_width", 1)?)?], c.int("sampling_ratio", 0)?);
    Ok(image.pool_regions([regions, batches], bins, size(ratio.max(0))?, [is_centred, is_max]))
}
