//! The graph of a Llama-like decoder, over a cache of keys and values.

use super::config::Config;
use super::layers::{Both, Layer};
use super::parameters::Linear;
use crate::ir::{Attention, Graph, Value};
use crate::tensor::{Constant, DType};

pub(super) struct Decoder {
    pub config: Config,
    pub embeddings: Constant,
    pub layers: Vec<Layer>,
    pub final_norm: Constant,
    pub head: Linear,
    /// See [`turning_table`].
    pub turning: Constant,
    /// The tokens that the cache has rows for.
    pub capacity: usize,
    pub half_precision: bool,
}

/// `[frequency or size or signed size, keys or values, depth]`. A value does not turn, and so neither does
/// the part of a head that has no frequency.
pub(super) fn turning_table(Config { rotary, depth, .. }: &Config) -> Vec<f32> {
    let entry = |index: usize| {
        let frequency = rotary.frequencies.get(index % (2 * depth) / 2).filter(|_| index % (2 * depth) < *depth);
        let (frequency, size) = frequency.map_or((0.0, 1.0), |&frequency| (frequency, rotary.amplitude));
        [frequency, size, if index.is_multiple_of(2) { -size } else { size }][index / (2 * depth)] as f32
    };
    (0..3 * 2 * depth).map(entry).collect()
}

/// What all the layers of one graph share.
struct Tokens<'g> {
    g: &'g Graph,
    decoder: &'g Decoder,
    /// That of the first token.
    position: Value<'g>,
    /// The rows of the cache that attention may read.
    keys: usize,
    /// The factors of a number and of its neighbour, each `[tokens, keys or values, 1, depth]`.
    turn: [Value<'g>; 2],
}

impl Decoder {
    /// Adds `tokens` to the cache from `position` on. Gives the logits after each, or after `only` one.
    pub fn logits<'g>(
        &'g self,
        tokens: Value<'g>,
        position: Value<'g>,
        keys: usize,
        only: Option<Value<'g>>,
    ) -> Value<'g> {
        let g = tokens.graph();
        if self.half_precision {
            g.set_precision(crate::Precision::F16);
        }
        let [frequency, size, signed] = [0, 1, 2].map(|row| g.constant(&self.turning).slice(0, row..=row).unsqueeze(2));
        let count = tokens.dim(0);
        let angles = || (g.arange(count) + position).cast(DType::F32).reshape([count, 1, 1, 1]) * frequency;
        let shared =
            Tokens { g, decoder: self, position, keys, turn: [angles().cos() * size, angles().sin() * signed] };

        let mut x = g.constant(&self.embeddings).gather(0, tokens);
        for (index, layer) in self.layers.iter().enumerate() {
            x = x + shared.attention(index, layer, shared.norm(x, &layer.attention_norm));
            if let Some(row) = only.filter(|_| index + 1 == self.layers.len()) {
                x = x.gather(0, row);
            }
            x = x + feed_forward(layer, shared.norm(x, &layer.feed_forward_norm));
        }
        linear(&self.head, shared.norm(x, &self.final_norm))
    }
}

fn product<'g>(Linear { weight, .. }: &Linear, x: Value<'g>) -> Value<'g> {
    x.matmul(x.graph().constant(weight).transpose(0, 1))
}

fn linear<'g>(own: &Linear, x: Value<'g>) -> Value<'g> {
    own.bias.iter().fold(product(own, x), |y, bias| y + x.graph().constant(bias))
}

/// The last axis, as pairs.
fn pairs(x: Value<'_>) -> Value<'_> {
    let mut shape = x.shape();
    shape.pop();
    x.reshape([shape, vec![x.dim(-1) / 2, 2]].concat())
}

fn feed_forward<'g>(layer: &Layer, x: Value<'g>) -> Value<'g> {
    let [gate, up] = match &layer.gate_and_up {
        Both::Apart(both) => both.each_ref().map(|own| linear(own, x)),
        Both::Joined(both) => {
            let (sums, bias) = (product(both, x), both.bias.as_ref().map(|bias| x.graph().constant(bias)));
            let half = |x, which| pairs(x).slice(-1, which..=which).squeeze(-1);
            [0, 1].map(|which| bias.into_iter().fold(half(sums, which), |y, bias| y + half(bias, which)))
        }
    };
    linear(&layer.down, gate.silu() * up)
}

impl<'g> Tokens<'g> {
    fn norm(&self, x: Value<'g>, gain: &Constant) -> Value<'g> {
        x.rms_norm(self.decoder.config.epsilon) * self.g.constant(gain)
    }

    fn attention(&self, index: usize, layer: &Layer, x: Value<'g>) -> Value<'g> {
        let Config { heads, shared_heads, depth, .. } = self.decoder.config;
        let gain = |which: usize| layer.head_norms.as_ref().map(|gains| &gains[which]);
        let turns = layer.config.is_rotary;
        let queries = self.heads(&layer.queries, x, [1, heads], gain(0), turns);
        let [keys, values] = match &layer.keys_and_values {
            Both::Joined(both) => {
                let cache = self.cached(&format!("cache {index}"), self.heads(both, x, [2, shared_heads], None, turns));
                [cache.slice(0, ..1), cache.slice(0, 1..)]
            }
            Both::Apart([keys, values]) => [
                self.cached(&format!("keys {index}"), self.heads(keys, x, [1, shared_heads], gain(1), turns)),
                self.cached(&format!("values {index}"), self.heads(values, x, [1, shared_heads], None, false)),
            ],
        };
        let options =
            layer.config.window.into_iter().fold(Attention::default().position(self.position), Attention::window);
        let attended = queries.permute([1, 2, 0, 3]).attention(keys, values, &options);
        linear(&layer.output, attended.permute([2, 0, 1, 3]).reshape([x.dim(0), heads * depth]))
    }

    /// A projection as `[tokens, parts, heads, depth]`, after any norm of each head and the rotation.
    fn heads(
        &self,
        own: &Linear,
        x: Value<'g>,
        [parts, heads]: [usize; 2],
        gain: Option<&Constant>,
        turns: bool,
    ) -> Value<'g> {
        let (depth, epsilon) = (self.decoder.config.depth, self.decoder.config.epsilon);
        let shape = [x.dim(0), parts, heads, depth];
        let (computed, gain, bias) = match gain {
            Some(gain) => (linear(own, x).reshape(shape).rms_norm(epsilon), Some(self.g.constant(gain)), None),
            None => (
                product(own, x).reshape(shape),
                None,
                own.bias.as_ref().map(|bias| self.g.constant(bias).reshape(&shape[1..])),
            ),
        };
        // The gain and the bias are applied to each view apart, so that all of this is one kernel's epilogue.
        let seen = |view: fn(Value<'g>) -> Value<'g>| {
            let scaled = gain.into_iter().fold(view(computed), |y, gain| y * view(gain));
            bias.into_iter().fold(scaled, |y, bias| y + view(bias))
        };
        if !turns {
            return seen(|x| x);
        }
        let [cosine, sine] = self.turn.map(|factor| pairs(factor.slice(1, ..parts)));
        (seen(pairs) * cosine + seen(|x| pairs(x).step_by(-1, -1)) * sine).reshape(shape)
    }

    /// Stores `new` in a state, and gives what that then holds, as `[parts, heads, keys, depth]`.
    fn cached(&self, name: &str, new: Value<'g>) -> Value<'g> {
        let dtype = if self.decoder.half_precision { DType::F16 } else { DType::F32 };
        let shape = [self.decoder.capacity, new.dim(1), new.dim(2), new.dim(3)];
        let cache = self.g.state(name, dtype, shape).update(0, self.position, new.cast(dtype));
        self.g.assign(name, cache);
        cache.slice(0, ..self.keys).permute([1, 2, 0, 3])
    }
}
