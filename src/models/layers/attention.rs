//! Causal self-attention with grouped queries, over a KV cache.

use super::linear::{Linear, Pair};
use super::{KvCache, RmsNorm, Rope};
use crate::models::loader::Loader;
use crate::{Attention, DType, Result, Value};

/// What an architecture gives [`SelfAttention::new`].
pub(in crate::models) struct AttentionParts {
    pub queries: Linear,
    pub keys: Linear,
    pub values: Linear,
    pub output: Linear,
    /// For each head of the queries, and of the keys.
    pub qk_norms: Option<[RmsNorm; 2]>,
    pub rope: Option<Rope>,
    /// How many keys a query sees, if not all before it.
    pub window: Option<usize>,
    pub scores: Scores,
}

/// What is done to the dot product of a query and a key. By default it is divided by the root of `head_dim`.
#[derive(Clone, Copy, Default)]
pub(in crate::models) struct Scores {
    pub scale: Option<f32>,
    pub softcap: Option<f32>,
    pub temperature: Option<Temperature>,
}

/// As in Llama 4, a query is multiplied by `1 + slope * ln(1 + position / span)`, where the quotient is whole.
#[derive(Clone, Copy)]
pub(in crate::models) struct Temperature {
    pub slope: f32,
    pub span: usize,
}

impl Temperature {
    fn apply<'g>(self, queries: Value<'g>, cache: &mut KvCache<'g>) -> Value<'g> {
        let (tokens, position) = (queries.dim(0), cache.position);
        let factors = cache.temperatures.get_or_insert_with(|| {
            let spans = (queries.graph().arange(tokens) + position) / self.span as i32;
            (spans.cast(DType::F32).log1p() * self.slope + 1.0).reshape([tokens, 1, 1, 1])
        });
        queries * *factors
    }
}

pub(in crate::models) struct SelfAttention {
    queries: Linear,
    /// Joined, one matmul stores both straight into one tensor of the cache.
    keys_and_values: Pair,
    output: Linear,
    qk_norms: Option<[RmsNorm; 2]>,
    rope: Option<Rope>,
    window: Option<usize>,
    scores: Scores,
    head_dim: usize,
}

impl SelfAttention {
    pub fn new(loader: &Loader, parts: AttentionParts) -> Result<Self> {
        let AttentionParts { mut queries, mut keys, values, output, mut qk_norms, rope, window, mut scores } = parts;
        scores.temperature.take_if(|own| loader.placement.context <= own.span);
        if let Some(rope) = &rope {
            let linears =
                [&mut queries, &mut keys].into_iter().flat_map(|own| own.bias.iter_mut().chain([&mut own.weight]));
            for rows in linears.chain(qk_norms.iter_mut().flatten().map(|norm| &mut norm.weight)) {
                *rows = rope.interleave(rows)?;
            }
        }
        let kv_size = keys.weight.shape()[0];
        let keys_and_values = match qk_norms.is_none() && 2 * kv_size <= loader.placement.cache_width {
            true => Pair::join([keys, values], kv_size),
            false => Pair::Apart([keys, values]),
        };
        Ok(Self { queries, keys_and_values, output, qk_norms, rope, window, scores, head_dim: loader.config.head_dim })
    }

    pub fn forward<'g>(&self, x: Value<'g>, cache: &mut KvCache<'g>) -> Value<'g> {
        let heads = |linear: &Linear, parts: usize| {
            let heads = linear.weight.shape()[0] / parts / self.head_dim;
            linear.forward(x).reshape([x.dim(0), parts, heads, self.head_dim])
        };
        let placed = |heads: Value<'g>, which: usize, cache: &mut KvCache<'g>| {
            let normed = self.qk_norms.as_ref().map_or(heads, |norms| norms[which].forward(heads));
            self.rope.as_ref().map_or(normed, |rope| rope.apply(normed, cache))
        };
        let queries = placed(heads(&self.queries, 1), 0, cache);
        let queries = self.scores.temperature.map_or(queries, |own| own.apply(queries, cache));
        let [keys, values] = match &self.keys_and_values {
            Pair::Joined(both) => {
                let both = placed(heads(both, 2), 1, cache);
                let both = cache.append(both);
                [both.slice(0, ..1), both.slice(0, 1..)]
            }
            Pair::Apart([keys, values]) => {
                let keys = placed(heads(keys, 1), 1, cache);
                [cache.append(keys), cache.append(heads(values, 1))]
            }
        };
        let options = self.window.into_iter().fold(Attention::default().position(cache.position), Attention::window);
        let options = self.scores.scale.into_iter().fold(options, Attention::scale);
        let options = self.scores.softcap.into_iter().fold(options, Attention::softcap);
        let attended = queries.permute([1, 2, 0, 3]).attention(keys, values, &options);
        self.output.forward(attended.permute([2, 0, 1, 3]).reshape([x.dim(0), self.output.weight.shape()[1]]))
    }
}
