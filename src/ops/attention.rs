//! Attention with its scores stored, for heads that flash attention cannot take and for callers who want them.

use crate::ir::{Causal, LogTotal, ScaledDotProduct, Value};
use crate::tensor::DType;

/// The steps of an attention, each stored whole.
pub(crate) struct Matrices<'g> {
    /// With zeros for those that no query reaches. A cache may hold anything there, even a NaN.
    pub keys: Value<'g>,
    pub values: Value<'g>,
    /// These three are f32.
    pub scores: Value<'g>,
    pub masked: Value<'g>,
    pub weights: Value<'g>,
}

impl ScaledDotProduct {
    /// `inputs` are the operation's.
    pub fn matrices<'g>(&self, inputs: &[Value<'g>]) -> Matrices<'g> {
        let (queries, hidden, mask) = (inputs[0], f32::NEG_INFINITY, self.mask_and_ranges(inputs).0);
        let causal = self.causal_mask(inputs);
        let is_seen = causal.map(|sees| sees.cast(DType::I32).sum(-2).unsqueeze(-1).greater(0));
        let [keys, values] = [inputs[1], inputs[2]].map(|rows| is_seen.map_or(rows, |own| own.select(rows, 0.0)));
        let flipped = for_each_head(keys, queries).cast(DType::F32).transpose(-2, -1);
        let scores = queries.cast(DType::F32).matmul(flipped) * self.scale;
        let scores = self.softcap.map_or(scores, |softcap| (scores / softcap).tanh() * softcap);
        let masked = match mask.copied() {
            Some(sees) if sees.dtype() == DType::Bool => sees.select(scores, hidden),
            Some(bias) => scores + bias.cast(DType::F32),
            None => scores,
        };
        let masked = causal.map_or(masked, |sees| sees.select(masked, hidden));
        // The softmax of such a row would be NaN, and so would its gradient.
        let sees_none = masked.max(-1).unsqueeze(-1).equal(hidden);
        let weights = sees_none.select(0.0, sees_none.select(0.0, masked).softmax(-1));
        Matrices { keys, values, scores, masked, weights }
    }

    fn causal_mask<'g>(&self, inputs: &[Value<'g>]) -> Option<Value<'g>> {
        let (Causal { offset, window, .. }, ranges) = (self.causal?, self.mask_and_ranges(inputs).1);
        let [queries, keys] = [0, 1].map(|own| inputs[0].graph().arange(inputs[own].dim(-2)).cast(DType::I64));
        let of_sequence =
            |x: &Value<'g>| x.reshape(if self.is_ragged() { vec![x.len(), 1, 1, 1] } else { vec![] }).cast(DType::I64);
        let own = queries.unsqueeze(1) + offset as i64;
        let age = ranges.last().map_or(own, |position| own + of_sequence(position)) - keys;
        let sees = age.greater_equal(0) & age.less(window.map_or(i64::MAX, |keys| keys as i64));
        Some(if self.is_ragged() { sees & age.less(of_sequence(&ranges[0])) } else { sees })
    }

    pub fn unfused<'g>(&self, inputs: &[Value<'g>]) -> Value<'g> {
        let Matrices { values, masked, weights, .. } = self.matrices(inputs);
        let dtype = if self.gives_log_total { DType::F32 } else { inputs[0].dtype() };
        let means = weights.cast(dtype).matmul(for_each_head(values.cast(dtype), inputs[0]));
        if !self.gives_log_total {
            return means;
        }
        let coarse = masked.max(-1).maximum(f32::MIN).unsqueeze(-1);
        // The peak's own term is 1, so only a query with no key has less.
        let fine = (masked - coarse).exp().sum(-1).unsqueeze(-1).maximum(0.5).log();
        means.with_log_total(LogTotal { coarse, fine })
    }
}

/// Keys or values, with each head repeated for the queries that share it.
fn for_each_head<'g>(shared: Value<'g>, queries: Value<'g>) -> Value<'g> {
    let mut shape = shared.shape();
    let Some(heads) = shape.len().checked_sub(3).filter(|&heads| shape[heads] > 0) else { return shared };
    let group = queries.dim(-3) / shape[heads];
    let repeated = shared.unsqueeze(-3).broadcast_to([&shape[..=heads], &[group], &shape[heads + 1..]].concat());
    shape[heads] *= group;
    repeated.reshape(shape)
}
