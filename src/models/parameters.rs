//! A PyTorch model's weights by their names, as layers of a graph.

use std::fmt::Display;

use super::settings::Settings;
use crate::{Constant, DType, Format, Graph, Result, Value, Weights};

#[derive(Clone)]
pub(super) struct Parameters<'g> {
    graph: &'g Graph,
    weights: &'g Weights,
    /// What every name starts with.
    prefix: String,
}

impl<'g> Parameters<'g> {
    pub fn new(graph: &'g Graph, weights: &'g Weights) -> Self {
        Self { graph, weights, prefix: String::new() }
    }

    /// Those of a submodule.
    pub fn within(&self, name: impl Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// Those of the base model, which has this name only if there is a head beside it.
    pub fn base(&self, name: &str) -> Self {
        let named = self.within(name);
        if self.weights.names().any(|own| own.starts_with(&named.prefix)) { named } else { self.clone() }
    }

    fn stored(&self, name: &str) -> Result<Constant> {
        self.weights.get(&format!("{}{name}", self.prefix))
    }

    /// In f32.
    pub fn get(&self, name: &str) -> Result<Value<'g>> {
        Ok(self.graph.constant(self.stored(name)?).cast(DType::F32))
    }

    fn matrix(&self, name: &str) -> Result<Value<'g>> {
        Ok(self.graph.constant(half_as_f32(self.stored(&format!("{name}.weight"))?)?).cast(DType::F32))
    }

    pub fn embedding(&self, name: &str, ids: Value<'g>) -> Result<Value<'g>> {
        Ok(self.matrix(name)?.gather(0, ids))
    }

    /// With its bias, if it has one.
    pub fn linear(&self, name: &str, x: Value<'g>) -> Result<Value<'g>> {
        let y = x.matmul(self.matrix(name)?.transpose(0, 1));
        Ok(self.within(name).get("bias").map_or(y, |bias| y + bias))
    }

    /// The oldest files call its weight gamma, and its bias beta.
    pub fn layer_norm(&self, name: &str, x: Value<'g>, epsilon: f32) -> Result<Value<'g>> {
        let own = self.within(name);
        let y = x.layer_norm(epsilon) * own.get("gamma").or_else(|_| own.get("weight"))?;
        Ok(own.get("beta").or_else(|_| own.get("bias")).map_or(y, |bias| y + bias))
    }
}

/// A matrix of 16 bits stays so on the device, and reads as f32.
pub(super) fn half_as_f32(matrix: Constant) -> Result<Constant> {
    match matrix.dtype() {
        DType::F16 => matrix.pack(Format::F16),
        DType::BF16 => matrix.pack(Format::BF16),
        _ => Ok(matrix),
    }
}

pub(super) type Activation = for<'g> fn(Value<'g>) -> Value<'g>;

/// That which a setting names, by default GELU.
pub(super) fn activation(config: &Settings, key: &str) -> Result<Activation> {
    Ok(match config.text(key)?.unwrap_or("gelu") {
        "gelu" => |x| x.gelu(),
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => |x| x.gelu_tanh(),
        "relu" => |x| x.relu(),
        "silu" | "swish" => |x| x.silu(),
        other => return Err(config.unsupported(format!("the {key} {other:?}"), "it must be GELU, ReLU or SiLU")),
    })
}
