//! The feed-forward layers.

use super::linear::{Linear, Pair};
use crate::Value;

pub(in crate::models) type Activation = for<'g> fn(Value<'g>) -> Value<'g>;

/// `down(activation(gate(x)) * up(x))`. With SiLU, that is SwiGLU.
pub(in crate::models) struct GatedMlp {
    /// Each gate lies beside the value that it gates, so one matmul's epilogue joins them.
    gate_and_up: Pair,
    activation: Activation,
    down: Linear,
}

impl GatedMlp {
    pub fn new(gate: Linear, up: Linear, down: Linear, activation: Activation) -> Self {
        Self { gate_and_up: Pair::join([gate, up], 1), activation, down }
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        let [gate, up] = match &self.gate_and_up {
            Pair::Apart(both) => both.each_ref().map(|own| own.forward(x)),
            Pair::Joined(both) => {
                let both = both.forward(x);
                [0, 1].map(|first| both.slice(-1, first..).step_by(-1, 2))
            }
        };
        self.down.forward((self.activation)(gate) * up)
    }
}
