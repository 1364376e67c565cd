//! Losses.

use super::prelude::*;

pub(super) const TABLE: &[Operator] = &[
    one("NegativeLogLikelihoodLoss", "ignore_index reduction", |c| likelihood_loss(c, c.x()?)).in_f32(),
    many("SoftmaxCrossEntropyLoss", "ignore_index reduction", |c| {
        let logarithms = c.x()?.log_softmax(1);
        Ok(vec![likelihood_loss(c, logarithms)?, logarithms])
    })
    .in_f32(),
];

fn likelihood_loss<'g>(c: &Call<'_, 'g>, logarithms: Value<'g>) -> Outcome<Value<'g>> {
    let target = c.input(1)?;
    let counts = c.maybe_int("ignore_index")?.map_or(target.equal(target), |ignored| target.not_equal(ignored));
    let class = counts.select(target, 0);
    let weight = counts
        .select(c.optional(2)?.map_or(c.g.number(logarithms.dtype(), 1.0), |weights| weights.gather(0, class)), 0.0);
    let loss = counts.select(-logarithms.gather_along(1, class.unsqueeze(1)).squeeze(1) * weight, 0.0);
    Ok(match c.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => loss.sum(..) / weight.sum(..),
        "sum" => loss.sum(..),
        _ => loss,
    })
}
