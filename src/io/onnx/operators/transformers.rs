//! The fused operators that ONNX Runtime's optimisers put into transformers.

use super::attention::{as_given, both, by_head, join_heads, options, rotate, split_heads};
use super::prelude::*;
use super::quantized::{dequantize, dequantized_product};
use super::shapes::pieces;
use crate::ops::Border;
use crate::tensor::DType::{F32, I32};

const EPSILON: f32 = 1e-12;

pub(super) const TABLE: &[Operator] = &[
    many("com.microsoft.SkipLayerNormalization", "epsilon", |c| {
        let sum = c.plus(c.x()?, 4)? + c.input(1)?;
        skip_results(c, c.plus(sum.layer_norm(c.float("epsilon", EPSILON)?) * c.input(2)?, 3)?, sum)
    }),
    many("com.microsoft.SkipSimplifiedLayerNormalization", "epsilon", |c| {
        let sum = c.plus(c.x()?, 3)? + c.input(1)?;
        skip_results(c, sum.rms_norm(c.float("epsilon", EPSILON)?) * c.input(2)?, sum)
    }),
    many("com.microsoft.EmbedLayerNormalization", "epsilon mask_index_type", |c| {
        embed(c, c.optional(8)?, |_, x| Ok(x))
    }),
    many("com.microsoft.QEmbedLayerNormalization", "epsilon", |c| {
        embed(c, None, |index, x| Ok(dequantize((x, c.input(index + 6)?, c.optional(index + 11)?))))
    }),
    one("com.microsoft.GroupNorm", "activation channels_last epsilon groups", |c| {
        let ([x, scale, bias], channels) = (c.first()?, if c.int("channels_last", 1)? != 0 { -1 } else { 1 });
        let [scale, bias] = [scale, bias].map(|vector| vector.cast(x.dtype()).along(1, x.rank()));
        let result = x.move_axis(channels, 1).group_norm(c.count("groups")?, c.float("epsilon", 1e-5)?) * scale + bias;
        Ok(if c.flag("activation")? { result.silu() } else { result }.move_axis(1, channels))
    }),
    one("com.microsoft.RotaryEmbedding", "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary),
    one(
        "com.microsoft.MRotaryEmbedding",
        "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale",
        rotary,
    ),
    many(
        "com.microsoft.Attention",
        "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale unidirectional",
        |c| projected_attention(c, c.plus(c.x()?.matmul(c.input(1)?), 2)?, [3, 4], c.optional(5)?),
    ),
    many(
        "com.microsoft.QAttention",
        "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
        |c| {
            let product = dequantized_product(
                c,
                (c.x()?, c.input(3)?, c.optional(6)?),
                (c.input(1)?, c.input(4)?, c.optional(7)?),
            )?;
            projected_attention(c, c.plus(product, 2)?, [5, 8], None)
        },
    ),
    many("com.microsoft.MultiHeadAttention", "mask_filter_value num_heads scale unidirectional", multi_head),
    many(
        "com.microsoft.GroupQueryAttention",
        "do_rotary kv_num_heads local_window_size num_heads qk_norm_epsilon qk_output rotary_interleaved scale smooth_softmax softcap",
        grouped,
    ),
];

fn skip_results<'g>(c: &Call<'_, 'g>, result: Value<'g>, sum: Value<'g>) -> Outcome<Vec<Value<'g>>> {
    let mean = sum.cast(F32).mean(-1).unsqueeze(-1);
    let spread = ((sum.cast(F32) - mean).pow(2).mean(-1).unsqueeze(-1) + c.float("epsilon", EPSILON)?).rsqrt();
    Ok(vec![result, mean, spread, sum])
}

/// `real` gives the floats for what was taken from an input.
fn embed<'g>(
    c: &Call<'_, 'g>,
    positions: Option<Value<'g>>,
    real: impl Fn(usize, Value<'g>) -> Outcome<Value<'g>>,
) -> Outcome<Vec<Value<'g>>> {
    let ([batch, length], rows) = (dims(c.x()?)?, |table, indices| real(table, c.input(table)?.gather(0, indices)));
    let mut sum = rows(2, c.x()?)? + rows(3, positions.unwrap_or(c.g.arange(length)))?;
    if let Some(segments) = c.optional(1)?.filter(|_| c.has(4)) {
        sum += rows(4, segments)?;
    }
    let lengths = c.optional(7)?.map_or(c.g.zeros(I32, [batch]), |mask| mask.equal(1).cast(I32).sum(1));
    Ok(vec![sum.layer_norm(c.float("epsilon", EPSILON)?) * real(5, c.input(5)?)? + real(6, c.input(6)?)?, lengths, sum])
}

fn rotary<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [x, positions, cosines, sines] = c.first()?;
    if c.flag("is_packed_batching")? || c.float("scale", 1.0)? != 1.0 {
        return unsupported("RotaryEmbedding with packed batches or a scale");
    }
    let head_dim = Some(size(c.int("rotary_embedding_dim", 0)?)?).filter(|&head_dim| head_dim > 0);
    let heads = match c.int("num_heads", 0)? {
        0 if x.rank() == 3 => split_heads(x, x.dim(2) / (2 * cosines.dim(-1)).max(1))?,
        _ => by_head(c, x, "num_heads")?,
    };
    // A single position is that of the first token.
    let positions =
        if positions.rank() < 2 { positions.reshape([1, 1]).cast(I32) + c.g.arange(heads.dim(2)) } else { positions };
    let streams = c.ints("mrope_section")?.map(|sections| streams(c, &sections, cosines.dim(-1))).transpose()?;
    let angles = [cosines, sines].map(|table| table.gather(0, positions));
    let angles = angles.map(|own| streams.map_or(own, |streams| own.gather_along(0, streams).squeeze(0)));
    Ok(as_given(x, rotate(heads, angles, head_dim.unwrap_or(heads.dim(-1)), c.flag("interleaved")?)))
}

/// For M-RoPE: which of a token's three positions each pair turns by.
fn streams<'g>(c: &Call<'_, 'g>, sections: &[i64], pairs: usize) -> Outcome<Value<'g>> {
    let (sections, is_interleaved) = (sizes(sections)?, c.flag("mrope_layout")?);
    let [first, second, _] = sections[..] else { return invalid("it needs three sections") };
    let pair = c.g.arange(pairs);
    let streams = if is_interleaved {
        (pair / 3).less(c.vector(sections).cast(I32).gather(0, pair % 3)).select(pair % 3, 0)
    } else {
        let is_past = |end: usize| pair.greater_equal(end.min(pairs)).cast(I32);
        is_past(first) + is_past(first.saturating_add(second))
    };
    Ok(streams.reshape([1, 1, 1, pairs]))
}

/// What to add to the scores for padding, which is given as lengths, as ends and starts, or as ones and zeros.
fn padding<'g>(c: &Call<'_, 'g>, given: Option<Value<'g>>, batch: usize, keys: usize) -> Outcome<Option<Value<'g>>> {
    let Some(given) = given.map(|given| given.cast(I32)) else { return Ok(None) };
    let (key, bound) = (c.g.arange(keys), |part: usize| given.slice(0, part * batch..(part + 1) * batch).along(0, 4));
    let sees = match given.shape()[..] {
        [len] if len == batch => key.less(bound(0)),
        [len] if len == 2 * batch => key.less(bound(0)) & key.greater_equal(bound(1)),
        [_, _] => given.greater(0).unsqueeze(1).unsqueeze(1),
        [_, _, _] => given.greater(0).unsqueeze(1),
        _ => return unsupported(format!("attention with a mask of shape {:?}", given.shape())),
    };
    Ok(Some(sees.select(0.0, c.float("mask_filter_value", -10000.0)?)))
}

/// `past` is how many of the keys come from a cache.
fn attend<'g>(
    c: &Call<'_, 'g>,
    [queries, keys, values]: [Value<'g>; 3],
    past: usize,
    mask: Option<Value<'g>>,
    bias: Option<Value<'g>>,
) -> Outcome<Value<'g>> {
    let mask = both(padding(c, mask, queries.dim(0), keys.dim(2))?, bias);
    let causal = c.flag("unidirectional")?;
    if causal && queries.dim(2) > 1 && keys.dim(2) != past + queries.dim(2) {
        return unsupported("unidirectional attention whose new keys are not as many as its queries");
    }
    Ok(join_heads(queries.attention(keys, values, &options(c, mask)?.causal(causal))))
}

/// `mask` and `past` say which inputs those are.
fn projected_attention<'g>(
    c: &Call<'_, 'g>,
    all: Value<'g>,
    [mask, past]: [usize; 2],
    bias: Option<Value<'g>>,
) -> Outcome<Vec<Value<'g>>> {
    if c.flag("do_rotary")? || c.flag("past_present_share_buffer")? {
        return unsupported("Attention with do_rotary or past_present_share_buffer");
    }
    let widths = c.ints("qkv_hidden_sizes")?.map_or(Ok(vec![all.dim(-1) / 3; 3]), |widths| sizes(&widths))?;
    let parts = pieces(all, -1, &widths)?.into_iter().map(|part| split_heads(part, c.count("num_heads")?));
    let [queries, mut keys, mut values] = parts.collect::<Outcome<Vec<_>>>()?[..] else {
        return invalid("it needs three qkv_hidden_sizes");
    };
    if let Some(past) = c.optional(past)? {
        (keys, values) = (c.g.concat(2, [past.at(0, 0), keys]), c.g.concat(2, [past.at(0, 1), values]));
    }
    let present = c.wants(1).then(|| c.g.concat(0, [keys.unsqueeze(0), values.unsqueeze(0)]));
    Ok([attend(c, [queries, keys, values], keys.dim(2).saturating_sub(queries.dim(2)), c.optional(mask)?, bias)?]
        .into_iter()
        .chain(present)
        .collect())
}

fn multi_head<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    if c.has(8) || c.has(9) {
        return unsupported("MultiHeadAttention with a shared cache or beams");
    }
    // Packed inputs are `[batch, length, heads, parts, head_dim]`.
    let unpacked = |packed: Value<'g>, part| {
        packed.at(3, part).reshape([packed.dim(0), packed.dim(1), packed.dim(2) * packed.dim(4)])
    };
    let given = match (c.x()?, c.optional(1)?) {
        (packed, _) if packed.rank() == 5 => [0, 1, 2].map(|part| unpacked(packed, part)),
        (queries, Some(packed)) if packed.rank() == 5 => [queries, unpacked(packed, 0), unpacked(packed, 1)],
        _ => c.first()?,
    };
    let (mut parts, mut start) = (given, 0);
    for (index, part) in parts.iter_mut().enumerate() {
        if let Some(bias) = c.optional(3)?.filter(|_| part.rank() == 3) {
            (*part, start) = (*part + bias.slice(0, start..start + part.dim(2)), start + part.dim(2));
        }
        *part = by_head(c, *part, "num_heads")?;
        if let Some(past) = c.optional(5 + index)?.filter(|_| index > 0 && given[index].rank() == 3) {
            *part = c.g.concat(2, [past, *part]);
        }
    }
    Ok(vec![
        attend(c, parts, c.optional(6)?.map_or(0, |past| past.dim(2)), c.optional(4)?, c.optional(5)?)?,
        parts[1],
        parts[2],
    ])
}

fn grouped<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    if [12, 13].into_iter().chain(16..c.inputs.len()).any(|index| c.has(index)) {
        return unsupported("GroupQueryAttention with a quantised cache, or lengths for its queries");
    }
    let (heads, shared) = (c.count("num_heads")?, c.count("kv_num_heads")?);
    let [mut queries, mut keys, values] = if c.has(1) {
        [split_heads(c.x()?, heads)?, split_heads(c.input(1)?, shared)?, split_heads(c.input(2)?, shared)?]
    } else {
        let all = split_heads(c.x()?, heads.saturating_add(2 * shared))?;
        [0..heads, heads..heads + shared, heads + shared..heads + 2 * shared].map(|range| all.slice(1, range))
    };
    if c.has(14) {
        let (epsilon, [query_weight, key_weight]) = (c.float("qk_norm_epsilon", 1e-6)?, [c.input(14)?, c.input(15)?]);
        [queries, keys] = [queries.rms_norm(epsilon) * query_weight, keys.rms_norm(epsilon) * key_weight];
    }
    // A first prompt starts at 0, and may be padded on the right. Later tokens end at each sequence's last.
    let (length, total, last) =
        (queries.dim(2), size(c.read_one(c.input(6)?)?.int())?, c.input(5)?.cast(I32).along(0, 2));
    let positions = c.g.arange(length) + if length == total { c.g.zeros(I32, last.shape()) } else { last + 1 - length };
    if c.flag("do_rotary")? {
        let at = c.optional(9)?.unwrap_or(positions);
        let (angles, interleaved) =
            ([c.input(7)?, c.input(8)?].map(|table| table.gather(0, at)), c.flag("rotary_interleaved")?);
        [queries, keys] = [queries, keys].map(|x| rotate(x, angles, 2 * angles[0].dim(-1), interleaved));
    }
    let (positions, last) = (positions.unsqueeze(1).unsqueeze(-1), last.along(0, 4));
    // For one token, a select is quicker than a scatter. The gather fails the run as that would, on a position past the end.
    let rows = c.optional(3)?.map_or(0, |past| past.dim(2)).max(total);
    let is_new = (length == 1).then(|| c.g.arange(rows).unsqueeze(1).equal(c.g.arange(rows).gather(0, positions)));
    let cached = |new: Value<'g>, past| {
        let past = c.optional(past)?.unwrap_or(new.slice(2, ..0));
        let (row, held) = (c.g.arange(rows), past.dim(2));
        // Unlike a pad, a gather takes the select into its own dispatch.
        let past = match is_new {
            Some(_) if (1..rows).contains(&held) => {
                row.less(held).unsqueeze(1).select(past.gather(2, row.minimum(held - 1)), 0.0)
            }
            _ => past.pad(2, 0, rows.saturating_sub(held), Border::Zeros),
        };
        Outcome::Ok(is_new.map_or_else(|| past.scatter(2, positions, new), |is_new| is_new.select(new, past)))
    };
    let (keys, values, key) = (cached(keys, 3)?, cached(values, 4)?, c.g.arange(total));
    let window = Some(signed(c.int("local_window_size", -1)?)).filter(|&window| window >= 0);
    let sees =
        both(Some(key.less_equal(positions.minimum(last))), window.map(|window| (positions - key).less(window as i64)));
    let options = options(c, both(sees, c.optional(10)?.map(|bias| bias.slice(-1, ..total))))?;
    let sinks = c.optional(11)?.or((c.int("smooth_softmax", 0)? > 0).then(|| c.g.number(F32, 0.0)));
    let options = sinks.into_iter().fold(options, Attention::sinks);
    Ok(vec![join_heads(queries.attention(keys.slice(2, ..total), values.slice(2, ..total), &options)), keys, values])
}
