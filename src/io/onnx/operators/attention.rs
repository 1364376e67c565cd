//! ONNX's own attention and rotary embedding, and the parts that other domains' share with them.

use super::prelude::*;
use crate::tensor::DType::{Bool, I32};

pub(super) const TABLE: &[Operator] = &[
    many(
        "Attention",
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap softmax_precision",
        attention,
    ),
    one("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", |c| {
        let [x, cosines, sines] = c.first()?;
        let positions = c.optional(3)?;
        let angles = [cosines, sines].map(|table| positions.map_or(table, |positions| table.gather(0, positions)));
        let heads = by_head(c, x, "num_heads")?;
        let head_dim =
            Some(size(c.int("rotary_embedding_dim", 0)?)?).filter(|&head_dim| head_dim > 0).unwrap_or(heads.dim(-1));
        Ok(as_given(x, rotate(heads, angles, head_dim, c.flag("interleaved")?)))
    }),
];

/// From `[batch, length, heads * head_dim]` to `[batch, heads, length, head_dim]`.
pub(super) fn split_heads(x: Value<'_>, heads: usize) -> Outcome<Value<'_>> {
    let [batch, length, width] = dims(x)?;
    Ok(x.reshape([batch, length, heads, width / heads.max(1)]).transpose(1, 2))
}

pub(super) fn join_heads(x: Value<'_>) -> Value<'_> {
    x.transpose(1, 2).reshape([x.dim(0), x.dim(2), x.dim(1) * x.dim(3)])
}

/// `x` with its heads apart, which an attribute counts unless they are already.
pub(super) fn by_head<'g>(c: &Call<'_, 'g>, x: Value<'g>, heads: &str) -> Outcome<Value<'g>> {
    if x.rank() == 4 { Ok(x) } else { split_heads(x, c.count(heads)?) }
}

/// `heads`, joined again if those of `given` were.
pub(super) fn as_given<'g>(given: Value<'g>, heads: Value<'g>) -> Value<'g> {
    if given.rank() == 4 { heads } else { join_heads(heads) }
}

/// RoPE on the first `size` numbers of each head, by angles that are `[batch, length, pairs]`.
pub(super) fn rotate<'g>(x: Value<'g>, angles: [Value<'g>; 2], size: usize, interleaved: bool) -> Value<'g> {
    let [cos, sin] = angles.map(|table| table.slice(-1, ..size / 2).unsqueeze(-3));
    let rotated = x.slice(-1, ..size).rope(cos, sin, interleaved);
    if size == x.dim(-1) { rotated } else { x.graph().concat(-1, [rotated, x.slice(-1, size..)]) }
}

/// One mask that does what both do. Each is bools that say what is seen, or floats to add.
pub(super) fn both<'g>(a: Option<Value<'g>>, b: Option<Value<'g>>) -> Option<Value<'g>> {
    let (Some(a), Some(b)) = (a, b) else { return a.or(b) };
    Some(match (a.dtype(), b.dtype()) {
        (Bool, Bool) => a & b,
        (Bool, _) => a.select(b, f32::NEG_INFINITY),
        (_, Bool) => b.select(a, f32::NEG_INFINITY),
        _ => a + b.cast(a.dtype()),
    })
}

/// The options that every attention operator has.
pub(super) fn options<'g>(c: &Call<'_, 'g>, mask: Option<Value<'g>>) -> Outcome<Attention<'g>> {
    let mut options = mask.into_iter().fold(Attention::default(), Attention::mask);
    options.softcap = c.maybe_float("softcap")?.filter(|&softcap| softcap > 0.0);
    // To ONNX Runtime's own operators, whose opset is 1, a scale of 0 means the default.
    Ok(c.maybe_float("scale")?.filter(|&scale| scale != 0.0 || c.opset > 1).into_iter().fold(options, Attention::scale))
}

fn attention<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let queries = by_head(c, c.x()?, "q_num_heads")?;
    let cached = |new, past| {
        let new = by_head(c, c.input(new)?, "kv_num_heads")?;
        Outcome::Ok(c.optional(past)?.map_or(new, |past| c.g.concat(2, [past, new])))
    };
    let (keys, values) = (cached(1, 4)?, cached(2, 5)?);
    let (m, n, past) = (queries.dim(2), keys.dim(2), c.optional(4)?.map_or(0, |past| past.dim(2)));

    // A short mask hides the keys that it does not reach. Opset 23 only broadcasts.
    let mut mask = c.optional(3)?.map(|mask| {
        let mask = if mask.dtype().is_integer() { mask.cast(queries.dtype()) } else { mask };
        if mask.rank() == 0 || c.opset < 24 && mask.dim(-1) == 1 {
            return mask;
        }
        let hidden = c.g.number(mask.dtype(), if mask.dtype() == Bool { 0.0 } else { f64::NEG_INFINITY });
        mask.pad_with(-1, 0, n.saturating_sub(mask.dim(-1)), hidden)
    });
    let lengths = c.optional(6)?.map(|lengths| lengths.cast(I32).along(0, 4));
    // How far each key lies before each query's own.
    let behind = c.g.arange(m).unsqueeze(1) + lengths.map_or(c.g.number(I32, past as f64), |lengths| lengths - m)
        - c.g.arange(n);
    let (causal, left, right) =
        (c.flag("is_causal")?, signed(c.int("left_window_size", -1)?), signed(c.int("right_window_size", -1)?));
    let limits = [
        lengths.map(|lengths| c.g.arange(n).less(lengths)),
        (causal && lengths.is_some()).then(|| behind.greater_equal(0)),
        (left >= 0).then(|| behind.less_equal(left as i64)),
        (right >= 0).then(|| behind.greater_equal(-right as i64)),
    ];
    mask = limits.into_iter().fold(mask, both);
    let mut options = options(c, mask)?.causal(causal && lengths.is_none());
    options.causal_offset = Some(past as isize);

    let dtype = if values.dtype() == queries.dtype() { queries.dtype() } else { queries.dtype().widened() };
    let attended = queries.cast(dtype).attention(keys.cast(dtype), values.cast(dtype), &options).cast(queries.dtype());
    let mut results = vec![as_given(c.x()?, attended), keys, values];
    if c.wants(3) {
        let matrices = |options: Attention<'g>| {
            let (op, inputs) = options.on([queries, keys, values]);
            op.matrices(&inputs)
        };
        let stored = matrices(options);
        results.push(
            match c.int("qk_matmul_output_mode", 0)? {
                0 => self::options(c, None).map(|mut plain| {
                    plain.softcap = None;
                    matrices(plain).scores
                })?,
                1 => stored.scores,
                2 => stored.masked,
                3 => stored.weights,
                other => return invalid(format!("its qk_matmul_output_mode is {other}")),
            }
            .cast(queries.dtype()),
        );
    }
    Ok(results)
}
