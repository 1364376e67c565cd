//! The gated delta rule: linear attention whose memory is one matrix (Yang, Kautz and Hatamizadeh, 2024).

use super::{Array, Backward, Checked, Operation, Reduction, Takes, TensorType, Value, axes, doublings};
use crate::tensor::{DType, Scalar};

/// # Attention
impl Value<'_> {
    /// The recurrence of Gated DeltaNet. Gives each token's output and the last state, as f32.
    ///
    /// These queries and the keys are `[.., tokens, key_dim]`, the values `[.., tokens, value_dim]`, the two gates
    /// `[.., tokens]` and the state `[.., key_dim, value_dim]`. The leading axes broadcast, and `key_dim` is at most 256.
    /// Queries and keys are first scaled to unit length. Then, for each token:
    ///
    /// ```text
    /// state *= decay
    /// state += keyᵀ (value - key @ state) * beta
    /// output = query @ state / sqrt(key_dim)
    /// ```
    ///
    /// So a token with a `decay` of 1 and a `beta` of 0 changes nothing. Tokens are taken in parallel chunks.
    #[track_caller]
    pub fn gated_delta_rule(self, keys: Self, values: Self, decay: Self, beta: Self, state: Self) -> (Self, Self) {
        DeltaRule { normalizes: true, recalls: true }.of([self, keys, values, decay, beta, state])
    }
}

impl DeltaRule {
    /// See [`Value::gated_delta_rule`].
    #[track_caller]
    pub fn of<'g>(self, inputs: [Value<'g>; 6]) -> (Value<'g>, Value<'g>) {
        let g = inputs[0].graph;
        let both = g.compose("gated_delta_rule", &inputs, || {
            let refusal = || format!("the shapes {:?} do not go together", inputs.map(Value::shape));
            let (&[.., tokens, key_dim], &[.., value_dim]) = (&inputs[0].shape()[..], &inputs[2].shape()[..]) else {
                return Err(refusal());
            };
            let (key, gate) = (&[tokens, key_dim][..], &[tokens][..]);
            let ends = [key, key, &[tokens, value_dim], gate, gate, &[key_dim, value_dim]];
            let mut batch = Vec::new();
            for (x, end) in inputs.iter().zip(ends) {
                batch = axes::broadcast(&batch, x.shape().strip_suffix(end).ok_or_else(refusal)?)?;
            }
            let whole: [Value; 6] = std::array::from_fn(|own| inputs[own].broadcast_to([&batch, ends[own]].concat()));
            g.apply(self, &whole)
        });
        both.into()
    }
}

/// Its inputs are the queries, keys, values, decays, betas and state, with equal leading axes.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct DeltaRule {
    /// Whether queries and keys are scaled to unit length.
    pub normalizes: bool,
    /// Whether a value is less what the state recalls for its key. Otherwise this is plain linear attention.
    pub recalls: bool,
}

impl DeltaRule {
    pub const LONGEST_KEY: usize = 256;
    /// What is added to the square of a query's or a key's length.
    pub const EPSILON: f32 = 1e-6;
    /// The tokens that a backward pass takes at once.
    const CHUNK: usize = 64;

    /// The same results, as matmuls over chunks of tokens (Yang and others, 2024).
    fn in_chunks<'g>(self, [queries, keys, values, decay, beta, mut state]: [Value<'g>; 6]) -> [Value<'g>; 2] {
        let (g, tokens, mut outputs) = (keys.graph, keys.dim(-2), Vec::new());
        let unit = |x: Value<'g>| x * ((x * x).sum(-1).unsqueeze(-1) + Self::EPSILON).rsqrt();
        let [queries, keys] = [queries, keys].map(|x| if self.normalizes { unit(x) } else { x });
        let (decay, beta) = (decay.unsqueeze(-1), beta.unsqueeze(-1));
        // Sums of logarithms would fail on a decay of 0 or less.
        let running_product = |x: Value<'g>| x.scan("gated_delta_rule", Reduction::Product, -2);
        for first in (0..tokens).step_by(Self::CHUNK) {
            let all = [queries, keys, values, decay, beta];
            let [queries, keys, values, decay, beta] = all.map(|x| x.slice(-2, first..first + Self::CHUNK));
            let (columns, flipped) = (g.arange(keys.dim(-2)), keys.transpose(-2, -1));
            let rows = columns.unsqueeze(1);
            // What is left of the first state at each token, and of what each earlier token wrote.
            let kept = running_product(decay);
            let faded = rows.less(columns).select(0.0, running_product(rows.greater(columns).select(decay, 1.0)));
            let mut changes = values * beta;
            if self.recalls {
                // Each change depends on those before it. That triangular matrix is inverted by blocks that double.
                let (coupling, mut inverse) =
                    (keys.matmul(flipped) * faded * beta, rows.equal(columns).cast(DType::F32));
                for size in doublings(keys.dim(-2)) {
                    let is_below = (rows / size).equal(columns / size + 1) & (rows / size % 2).equal(1);
                    inverse = inverse - inverse.matmul(is_below.select(coupling, 0.0)).matmul(inverse);
                }
                changes = inverse.matmul(changes - keys.matmul(state) * kept * beta);
            }
            outputs.push(queries.matmul(state) * kept + (queries.matmul(flipped) * faded).matmul(changes));
            state = state * kept.slice(-2, -1..) + (flipped * faded.slice(-2, -1..)).matmul(changes);
        }
        [g.concat(-2, outputs) / (keys.dim(-1) as f64).sqrt(), state]
    }
}

impl Operation<2> for DeltaRule {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 2]> {
        inputs.iter().try_for_each(|x| Takes::Floats.check(x))?;
        match inputs[0].shape[..] {
            [.., (1..), 1..=Self::LONGEST_KEY] => {
                Ok([2, 5].map(|own| TensorType::new(DType::F32, &*inputs[own].shape)))
            }
            _ => Err(format!("it takes at least one key of 1 to {} numbers, not {}", Self::LONGEST_KEY, inputs[1])),
        }
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 2]> {
        let (&[.., tokens, key_dim], &[.., value_dim]) = (&inputs[0].shape[..], &inputs[2].shape[..]) else {
            unreachable!()
        };
        let unit = |input: usize, token: usize| {
            let own = inputs[input][token * key_dim..][..key_dim].iter().map(|x| x.float());
            let length = (own.clone().map(|x| x * x).sum::<f64>() + f64::from(Self::EPSILON)).sqrt();
            Vec::from_iter(own.map(|x| if self.normalizes { x / length } else { x }))
        };
        let (mut outputs, mut states) = (Vec::new(), Vec::from_iter(inputs[5].iter().map(|x| x.float())));
        for token in 0..inputs[3].len() {
            let (query, key) = (unit(0, token), unit(1, token));
            let (decay, beta) = (inputs[3][token].float(), inputs[4][token].float());
            for column in 0..value_dim {
                let rest = &mut states[token / tokens * key_dim * value_dim + column..];
                let times =
                    |rest: &[f64], x: &[f64]| rest.iter().step_by(value_dim).zip(x).map(|(a, b)| a * b).sum::<f64>();
                let recalled = if self.recalls { decay * times(rest, &key) } else { 0.0 };
                let change = (inputs[2][token * value_dim + column].float() - recalled) * beta;
                rest.iter_mut().step_by(value_dim).zip(&key).for_each(|(own, key)| *own = *own * decay + key * change);
                outputs.push(times(rest, &query) / (key_dim as f64).sqrt());
            }
        }
        Ok([outputs, states].map(|all| all.into_iter().map(Scalar::Float).collect()))
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        at.through(|x| Ok(self.in_chunks(std::array::from_fn(|own| x[own].cast(DType::F32))).into()))
    }
}
