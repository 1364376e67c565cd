//! Linear attention, and the gates around it in Gated DeltaNet.

use super::attention::{join_heads, split_heads};
use super::prelude::*;
use crate::io::onnx::limits::{MOST_TRIPS, at_most};
use crate::ir::DeltaRule;
use crate::tensor::DType::F32;

pub(super) const TABLE: &[Operator] = &[
    many("LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", linear_attention),
    many("com.microsoft.LinearAttention", "chunk_size kv_num_heads q_num_heads scale update_rule", linear_attention),
    many("com.microsoft.LinearAttentionGate", "", |c| {
        let [x, bias, scale] = c.first()?;
        Ok([(x + bias).softplus() * scale].into_iter().chain(c.optional(3)?.map(Value::sigmoid)).collect())
    })
    .in_f32(),
    one("com.microsoft.GatedRMSNorm", "activation epsilon", |c| {
        let [x, scale, gate] = c.first()?;
        let rows = x.reshape([x.len() / scale.len().max(1), scale.len()]);
        let is_silu = c.choice("activation", &["silu", "swish", "sigmoid"])? != "sigmoid";
        let normed = (rows.rms_norm(c.float("epsilon", 1e-5)?) * scale).reshape(x.shape());
        Ok(normed * if is_silu { gate.silu() } else { gate.sigmoid() })
    })
    .in_f32(),
];

/// `[batch, heads, ..]`, with each head repeated so that there are `count`.
fn repeated(x: Value<'_>, count: usize) -> Value<'_> {
    let shape = x.shape();
    let each = [&shape[..2], &[count / shape[1].max(1)], &shape[2..]].concat();
    x.unsqueeze(2).broadcast_to(each).reshape([&[shape[0], count], &shape[2..]].concat())
}

fn linear_attention<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let (given, rule) = (c.first::<3>()?, c.choice("update_rule", &["gated_delta", "linear", "gated", "delta"])?);
    let (is_gated, recalls) = (rule.starts_with("gated"), rule.ends_with("delta"));
    if is_gated != c.has(4) || recalls != c.has(5) {
        return invalid(format!("its decay and beta do not suit the rule {rule:?}"));
    }
    let heads = if c.flag("v_num_heads")? { c.count("v_num_heads")? } else { c.count("kv_num_heads")? };
    let queries = split_heads(given[0].cast(F32), c.count("q_num_heads")?)?;
    let ([batch, query_heads, tokens, key_dim], values) = (dims(queries)?, split_heads(given[2].cast(F32), heads)?);
    let keys = split_heads(given[1].cast(F32), given[1].dim(2) / key_dim.max(1))?;
    let gate = |x: Value<'g>| split_heads(x.cast(F32), if x.dim(-1) == 1 { 1 } else { heads });
    let one = c.g.number(F32, 1.0).broadcast_to([batch, 1, tokens, 1]);
    let decay = c.optional(4)?.map_or(Ok(one), |own| gate(own).map(Value::exp))?;
    let (beta, state_shape) = (c.optional(5)?.map_or(Ok(one), gate)?, [batch, heads, key_dim, values.dim(3)]);
    let state = c.optional(3)?.unwrap_or(c.g.zeros(given[0].dtype(), state_shape));
    dims::<4>(state)?;
    c.g.validate()?;

    // The queries that share a state have an axis of their own.
    let (all, shared) = (query_heads.max(heads), |x: Value<'g>| x.unsqueeze(2));
    let queries = repeated(queries, all).reshape([batch, heads, all / heads, tokens, key_dim]);
    let [keys, values, decay, beta, first] = [repeated(keys, heads), values, decay, beta, state.cast(F32)].map(shared);
    let usual = (key_dim as f32).powf(-0.5);
    let scale = c.maybe_float("scale")?.filter(|&own| own != 0.0).unwrap_or(usual);
    let (outputs, last, states) = if decay.dim(4) == 1 && !c.wants(2) && tokens > 0 && key_dim <= DeltaRule::LONGEST_KEY
    {
        let inputs = [queries, keys, values, decay.squeeze(4), beta.squeeze(4), first];
        let (outputs, last) = DeltaRule { normalizes: false, recalls }.of(inputs);
        (outputs * (scale / usual), last.slice(2, ..1), None)
    } else {
        at_most(tokens, MOST_TRIPS, "tokens that are taken one by one")?;
        let (outputs, last, states) = step_by_step([queries, keys, values, decay, beta, first], recalls);
        (outputs * scale, last, Some(states.transpose(1, 2)))
    };
    let outputs = join_heads(outputs.reshape([batch, all, tokens, state_shape[3]])).cast(given[0].dtype());
    Ok([outputs, last.squeeze(2).cast(state.dtype())]
        .into_iter()
        .chain(states.map(|own| own.cast(state.dtype())))
        .collect())
}

/// For a decay of each of a key's numbers, or for the state after each token. Gives the outputs, the last state and those.
fn step_by_step<'g>(
    [queries, keys, values, decay, beta, mut state]: [Value<'g>; 6],
    recalls: bool,
) -> (Value<'g>, Value<'g>, Value<'g>) {
    let (mut outputs, mut states) = (vec![queries.slice(3, ..0).matmul(state)], vec![state.slice(2, ..0)]);
    for token in 0..keys.dim(3) {
        let [query, key, value, decay, beta] =
            [queries, keys, values, decay, beta].map(|own| own.slice(3, token..=token));
        state *= decay.transpose(3, 4);
        state += key.transpose(3, 4) * (if recalls { value - key.matmul(state) } else { value } * beta);
        outputs.push(query.matmul(state));
        states.push(state);
    }
    (state.graph().concat(3, outputs), state, state.graph().concat(2, states))
}
