//! The operators of `ai.onnx.ml` that are arithmetic on tensors, as scikit-learn's pipelines export them.

use super::prelude::*;
use super::shapes::flatten;
use crate::ops::Border;
use crate::tensor::DType::{F32, I32, I64};

pub(super) const TABLE: &[Operator] = &[
    one("ai.onnx.ml.ArrayFeatureExtractor", "", |c| {
        Ok(rows(c.x()?).gather(-1, c.input(1)?.reshape([c.input(1)?.len()])))
    }),
    one("ai.onnx.ml.Binarizer", "threshold", |c| Ok(c.x()?.greater(c.float("threshold", 0.0)?).cast(c.x()?.dtype()))),
    one("ai.onnx.ml.FeatureVectorizer", "inputdimensions", |c| {
        let widths = sizes(&c.ints("inputdimensions")?.unwrap_or_default())?;
        let mut parts = Vec::new();
        for (index, width) in widths.into_iter().enumerate() {
            let x = flatten(rows(c.input(index)?), 1)?.cast(F32);
            parts.push(x.slice(1, ..width).pad(1, 0, width.saturating_sub(x.dim(1)), Border::Zeros));
        }
        Ok(c.g.concat(1, parts))
    }),
    one(
        "ai.onnx.ml.Imputer",
        "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
        |c| {
            let (x, replaced) = (c.x()?, c.float("replaced_value_float", 0.0)?);
            let (is_missing, name) = match x.dtype().is_float() {
                true => (if replaced.is_nan() { x.not_equal(x) } else { x.equal(replaced) }, "imputed_value_floats"),
                false => (x.equal(c.int("replaced_value_int64", 0)?), "imputed_value_int64s"),
            };
            Ok(is_missing.select(c.numbers(name)?.cast(x.dtype()), x))
        },
    ),
    many("ai.onnx.ml.LinearClassifier", "classlabels_ints coefficients intercepts multi_class post_transform", |c| {
        let labels = c.numbers("classlabels_ints")?;
        if c.numbers("intercepts")?.len() != labels.len() {
            return unsupported("a LinearClassifier with no score for each label");
        }
        let scores = linear(c, labels.len())?;
        let chances = match c.maybe_text("post_transform")?.unwrap_or("NONE") {
            "NONE" => scores,
            "SOFTMAX" => scores.softmax(1),
            "LOGISTIC" => scores.sigmoid(),
            other => return unsupported(format!("the post_transform {other:?}")),
        };
        Ok(vec![labels.gather(0, scores.argmax(1)), chances])
    }),
    one("ai.onnx.ml.LinearRegressor", "coefficients intercepts post_transform targets", |c| {
        match c.maybe_text("post_transform")?.unwrap_or("NONE") {
            "NONE" => linear(c, size(c.int("targets", 1)?)?),
            other => unsupported(format!("the post_transform {other:?}")),
        }
    }),
    one("ai.onnx.ml.Normalizer", "norm", |c| {
        let x = c.x()?.cast(F32);
        let norm = match c.choice("norm", &["MAX", "L1", "L2"])? {
            "MAX" => x.max(-1),
            "L1" => x.abs().sum(-1),
            _ => (x * x).sum(-1).sqrt(),
        };
        Ok(x / norm.equal(0.0).select(1.0, norm).unsqueeze(-1))
    }),
    one("ai.onnx.ml.OneHotEncoder", "cats_int64s zeros", |c| {
        let hot = c.x()?.cast(I64).unsqueeze(-1).equal(c.numbers("cats_int64s")?);
        if c.int("zeros", 1)? != 0 {
            return Ok(hot.cast(F32));
        }
        // A category that is not known must fail the run, as an index past the end does.
        Ok(hot
            .cast(F32)
            .unsqueeze(-1)
            .gather_along(-1, (!hot.max(-1)).cast(I32).unsqueeze(-1).unsqueeze(-1))
            .squeeze(-1))
    }),
    one("ai.onnx.ml.Scaler", "offset scale", |c| Ok((c.x()?.cast(F32) - c.numbers("offset")?) * c.numbers("scale")?)),
];

/// A vector is one row.
fn rows(x: Value<'_>) -> Value<'_> {
    if x.rank() < 2 { x.reshape([1, x.len()]) } else { x }
}

fn linear<'g>(c: &Call<'_, 'g>, outputs: usize) -> Outcome<Value<'g>> {
    let x = rows(c.x()?).cast(F32);
    let sums = x.matmul(c.numbers("coefficients")?.reshape([outputs, x.dim(-1)]).transpose(0, 1));
    Ok(if c.floats("intercepts")?.is_some_and(|own| !own.is_empty()) { sums + c.numbers("intercepts")? } else { sums })
}
