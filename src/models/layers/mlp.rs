//! The dense feed-forward layer.

use super::FeedForward;
use super::linear::{Linear, Pair};
use crate::models::loader::{Loader, Names};
use crate::{Result, Value};

/// Joins a gate and the value that it gates.
pub(in crate::models) type Gate = for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>;

pub(in crate::models) fn swiglu<'g>(gate: Value<'g>, up: Value<'g>) -> Value<'g> {
    gate.silu() * up
}

pub(in crate::models) fn geglu<'g>(gate: Value<'g>, up: Value<'g>) -> Value<'g> {
    gate.gelu_tanh() * up
}

pub(in crate::models) struct GatedMlp {
    /// Each gate lies beside the value that it gates, so one matmul's epilogue joins them.
    gate_and_up: Pair,
    gate: Gate,
    down: Linear,
}

impl GatedMlp {
    pub const USUAL_NAMES: [Names<'static>; 3] =
        [["ffn_gate", "mlp.gate_proj"], ["ffn_up", "mlp.up_proj"], ["ffn_down", "mlp.down_proj"]];

    pub fn new(gate_and_up: [Linear; 2], gate: Gate, down: Linear) -> Self {
        Self { gate_and_up: Pair::join(gate_and_up, 1), gate, down }
    }

    /// `names` are those of the gate, the up projection and the down projection.
    pub fn load(loader: &mut Loader, names: [Names; 3], size: usize, gate: Gate, adds_bias: bool) -> Result<Self> {
        let hidden_size = loader.config.hidden_size;
        let mut linear = |which: usize, shape| Linear::load(loader, names[which], shape, adds_bias);
        let gate_and_up = [linear(0, [size, hidden_size])?, linear(1, [size, hidden_size])?];
        Ok(Self::new(gate_and_up, gate, linear(2, [hidden_size, size])?))
    }
}

impl FeedForward for GatedMlp {
    fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        let [gate, up] = self.gate_and_up.forward(|own| own.forward(x));
        self.down.forward((self.gate)(gate, up))
    }
}
