//! Multi-head attention, as encoders of texts, images and speech have it.

use crate::{Attention, Value};

/// From `[batch, tokens, hidden_size]` to `[batch, heads, tokens, head_dim]`.
pub(super) fn split_heads(x: Value<'_>, heads: usize) -> Value<'_> {
    x.reshape([x.dim(0), x.dim(1), heads, x.dim(2) / heads]).transpose(1, 2)
}

/// Takes split heads, and joins them.
pub(super) fn attend<'g>([queries, keys, values]: [Value<'g>; 3], options: &Attention<'g>) -> Value<'g> {
    let heads = queries.attention(keys, values, options).transpose(1, 2);
    heads.reshape([heads.dim(0), heads.dim(1), heads.dim(2) * heads.dim(3)])
}
