//! Causal self-attention with grouped queries, over a KV cache.

use super::linear::{Linear, Pair};
use super::{Cache, Mixer, RmsNorm, Rope};
use crate::models::loader::Loader;
use crate::{Attention, Constant, DType, Result, Value};

/// What an architecture gives [`SelfAttention::new`].
pub(in crate::models) struct AttentionParts {
    pub head_dim: usize,
    pub queries: Linear,
    /// None if it reads those of an earlier layer.
    pub keys_and_values: Option<[Linear; 2]>,
    pub output: Linear,
    /// For each head of the queries, and of the keys.
    pub qk_norms: [Option<RmsNorm>; 2],
    /// Whether each head of the values has an RMS norm, with no weight.
    pub has_value_norm: bool,
    pub rope: Option<Rope>,
    /// How many keys a query sees, if not all before it.
    pub window: Option<usize>,
    pub scores: Scores,
    /// A score for each head, which no key has.
    pub sinks: Option<Constant>,
    /// The sigmoid of this multiplies what the heads give.
    pub gate: Option<Linear>,
}

impl AttentionParts {
    pub fn new(rope: &Rope, queries: Linear, keys_and_values: Option<[Linear; 2]>, output: Linear) -> Self {
        Self {
            head_dim: rope.head_dim,
            queries,
            keys_and_values,
            output,
            qk_norms: [None, None],
            has_value_norm: false,
            rope: Some(rope.clone()),
            window: None,
            scores: Scores::default(),
            sinks: None,
            gate: None,
        }
    }
}

/// As the cache holds them.
pub(in crate::models) type KeysAndValues<'g> = [Value<'g>; 2];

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
    fn apply<'g>(self, queries: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        let (tokens, positions) = (queries.dim(0), cache.positions);
        let factors = cache.temperatures.get_or_insert_with(|| {
            let spans = positions.of_tokens(tokens) / self.span as i32;
            (spans.cast(DType::F32).log1p() * self.slope + 1.0).reshape([tokens, 1, 1, 1])
        });
        queries * *factors
    }
}

pub(in crate::models) struct SelfAttention {
    parts: AttentionParts,
    /// Joined, one matmul stores both straight into one tensor of the cache.
    keys_and_values: Option<Pair>,
    epsilon: f32,
}

impl SelfAttention {
    pub fn new(loader: &mut Loader, mut parts: AttentionParts) -> Result<Self> {
        loader.findings.window = loader.findings.window.max(parts.window);
        parts.scores.temperature.take_if(|own| loader.placement.context <= own.span);
        if let Some(rope) = &parts.rope {
            let linears =
                [&mut parts.queries].into_iter().chain(parts.keys_and_values.iter_mut().map(|[keys, _]| keys));
            linears.zip(&mut parts.qk_norms).try_for_each(|(linear, norm)| rope.interleave(linear, norm.as_mut()))?;
        }
        let has_norms = parts.qk_norms[1].is_some() || parts.has_value_norm;
        let keys_and_values = parts.keys_and_values.take().map(|both| {
            let kv_size = both[0].outputs();
            if has_norms { Pair::Apart(both) } else { Pair::join(both, kv_size) }
        });
        Ok(Self { parts, keys_and_values, epsilon: loader.config.epsilon })
    }

    /// A layer with keys and values of its own leaves them in `shared`, and any other reads them there.
    pub fn forward_sharing<'g>(
        &self,
        x: Value<'g>,
        cache: &mut Cache<'g>,
        shared: &mut Option<KeysAndValues<'g>>,
    ) -> Value<'g> {
        let AttentionParts { head_dim, qk_norms, rope, window, scores, sinks, .. } = &self.parts;
        let heads = |linear: &Linear, parts: usize| {
            linear.forward(x).reshape([x.dim(0), parts, linear.outputs() / parts / head_dim, *head_dim])
        };
        let placed = |heads: Value<'g>, which: usize, cache: &mut Cache<'g>| {
            let normed = qk_norms[which].as_ref().map_or(heads, |norm| norm.forward(heads));
            rope.as_ref().map_or(normed, |rope| rope.apply(normed, cache))
        };
        let (queries, slides) = (placed(heads(&self.parts.queries, 1), 0, cache), window.is_some());
        let queries = scores.temperature.map_or(queries, |own| own.apply(queries, cache));
        let earlier = *shared;
        let [keys, values] = *shared.insert(match &self.keys_and_values {
            None => earlier.expect("an earlier layer has left its own"),
            Some(Pair::Joined(both)) => {
                let both = placed(heads(both, 2), 1, cache);
                let both = cache.append(both, slides);
                [both.slice(0, ..1), both.slice(0, 1..)]
            }
            Some(Pair::Apart([keys, values])) => {
                let keys = placed(heads(keys, 1), 1, cache);
                let (keys, values) = (cache.append(keys, slides), heads(values, 1));
                [
                    keys,
                    cache
                        .append(if self.parts.has_value_norm { values.rms_norm(self.epsilon) } else { values }, slides),
                ]
            }
        });
        let options = scores.scale.into_iter().fold(Attention::default(), Attention::scale);
        let options = scores.softcap.into_iter().fold(options, Attention::softcap);
        let options = sinks.iter().map(|own| x.graph().constant(own)).fold(options, Attention::sinks);
        let gate = self.parts.gate.as_ref().map(|gate| heads(gate, 1).sigmoid());
        let attended = cache.attend([queries, keys, values], *window, options);
        self.parts
            .output
            .forward(gate.map_or(attended, |gate| gate * attended).reshape([x.dim(0), self.parts.queries.outputs()]))
    }
}

impl Mixer for SelfAttention {
    fn forward<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        self.forward_sharing(x, cache, &mut None)
    }
}
