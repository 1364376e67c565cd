//! The backward pass of attention, which needs no stored scores (Dao and others, 2022).

use super::host::dot;
use super::{Array, Backward, Checked, LogTotal, Operation, ScaledDotProduct, TensorType, Value};
use crate::tensor::{DType, Layout, Scalar};

/// Gives the gradients by the queries, the keys and the values, as f32. Each head has its own keys and values.
///
/// Its inputs are those of the attention, then the gradient by the result, and then three f32s for each query. Its weights
/// are `exp(score - first) * second`, and the third is the mean gradient by those.
#[derive(Clone, Debug)]
pub(crate) struct AttentionGradient(pub ScaledDotProduct);

impl AttentionGradient {
    pub(super) fn of<'g>(op: &ScaledDotProduct, inputs: &[Value<'g>], dy: Value<'g>) -> Checked<[Value<'g>; 3]> {
        // Attending again costs less than keeping the result, and leaves the forward pass as it is in inference.
        let again = ScaledDotProduct { gives_log_total: true, ..op.clone() };
        let (means, LogTotal { coarse, fine }) = inputs[0].apply(again, &inputs[1..])?.means_and_log_total();
        let by_means = dy.slice(-1, ..means.dim(-1));
        let mut mean = (means * by_means.cast(DType::F32)).sum(-1).unsqueeze(-1);
        if op.gives_log_total {
            mean -= dy.means_and_log_total().1.coarse;
        }
        let (g, rank) = (dy.graph, dy.rank().max(3));
        let with_heads = |x: Value<'g>| [vec![1; rank.saturating_sub(x.rank())], x.shape()].concat();
        let (heads, kv_heads) = (with_heads(dy)[rank - 3], with_heads(inputs[1])[rank - 3]);
        // The heads become two axes: those of the keys, and the queries' that share each.
        let grouped = |x: Value<'g>| {
            let (shape, count) = (with_heads(x), with_heads(x)[rank - 3]);
            let split = [count.min(kv_heads), count.div_ceil(kv_heads)];
            x.reshape([&shape[..rank - 3], &split, &shape[rank - 2..]].concat())
        };
        let mut all = [inputs, &[by_means, g.concat(-1, [coarse, (-fine).exp(), mean])]].concat();
        let position = op.causal.is_some_and(|own| own.has_position).then(|| inputs.len() - 1);
        (0..all.len()).filter(|&own| Some(own) != position).for_each(|own| all[own] = grouped(all[own]));
        for shared in &mut all[1..3] {
            *shared = shared.broadcast_to(super::axes::resized(&shared.shape(), rank - 2, heads / kv_heads));
        }
        let gradients = g.apply(Self(ScaledDotProduct { gives_log_total: false, ..op.clone() }), &all)?;
        Ok([0, 1, 2].map(|own| gradients[own].sum_to(&grouped(inputs[own]).shape()).reshape(inputs[own].shape())))
    }

    /// With the scores stored.
    fn spelled_out<'g>(&self, inputs: &[Value<'g>]) -> [Value<'g>; 3] {
        let (own, &[dy, statistics]) = inputs.split_last_chunk().expect("those come last");
        let (stored, flipped) = (self.0.matrices(own), |x: Value<'g>| x.transpose(-2, -1));
        let [queries, keys, values, dy] = [own[0], stored.keys, stored.values, dy].map(|x| x.cast(DType::F32));
        let weights = (stored.masked - statistics.slice(-1, ..1)).exp() * statistics.slice(-1, 1..2);
        let by_scores = weights * (dy.matmul(flipped(values)) - statistics.slice(-1, 2..)) * self.0.scale;
        let slope = |cap: f32| 1.0 - stored.scores * stored.scores / (cap * cap);
        let by_products = self.0.softcap.map_or(by_scores, |cap| by_scores * slope(cap));
        [by_products.matmul(keys), flipped(by_products).matmul(queries), flipped(weights).matmul(dy)]
    }
}

impl Operation<3> for AttentionGradient {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 3]> {
        Ok([0, 1, 2].map(|own| TensorType::new(DType::F32, &*inputs[own].shape)))
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 3]> {
        let (Self(op), [queries, keys, values, .., dy, statistics]) = (self, inputs) else { unreachable!() };
        let (axis, (mask, rest)) = (queries.shape.len() - 2, op.mask_and_ranges(inputs));
        let ([_, m, head_dim], [_, n, value_dim]) = (queries.around(axis), values.around(axis));
        let scores = [&queries.shape[..axis], &[m, n]].concat();
        let mask = mask.and_then(|mask| Some((mask, Layout::contiguous(&mask.shape).broadcast(&scores)?)));
        let position = if op.causal.is_some_and(|own| own.has_position) { rest[0][0].int() } else { 0 };
        let mut sums = [queries, keys, values].map(|own| vec![0.0; own.len()]);
        for index in 0..scores.iter().product() {
            let (row, column) = (index / n, index / n / m * n + index % n);
            let (query, key) = (&queries[row * head_dim..][..head_dim], &keys[column * head_dim..][..head_dim]);
            let (dy, value) = (&dy[row * value_dim..][..value_dim], &values[column * value_dim..][..value_dim]);
            let times = |a: &[Scalar], b: &[Scalar]| dot(a.iter().copied().zip(b.iter().copied()), DType::F32).float();
            let product = times(query, key);
            let score = op.score(product, mask.as_ref().map(|(mask, own)| mask[own.position(index)]));
            if op.causal.is_some_and(|own| own.age(position, row % m, index % n).is_none()) {
                continue;
            }
            let [coarse, factor, mean] = [0, 1, 2].map(|own| statistics[3 * row + own].float());
            let weight = (f64::from(score as f32) - coarse).exp() * factor;
            let slope = op.softcap.map_or(1.0, |cap| 1.0 - (op.score(product, None) / f64::from(cap)).powi(2));
            let by_product = weight * (times(dy, value) - mean) * slope * f64::from(op.scale);
            let terms = [(row, by_product, key), (column, by_product, query), (column, weight, dy)];
            for (sums, (line, factor, own)) in sums.iter_mut().zip(terms) {
                sums[line * own.len()..].iter_mut().zip(own).for_each(|(sum, x)| *sum += factor * x.float());
            }
        }
        Ok(sums.map(|all| all.into_iter().map(Scalar::Float).collect()))
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        at.through(|inputs| Ok(self.spelled_out(inputs).into()))
    }
}
