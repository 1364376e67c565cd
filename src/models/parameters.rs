//! A PyTorch model's weights by their names, as layers of a graph.

use std::fmt::Display;

use super::settings::Settings;
use crate::{Constant, DType, Format, Graph, Result, Value, Weights, Window};

pub(super) const MOST_LAYERS: usize = 1024;

/// Where they come from.
pub(super) trait NamedWeights: Send {
    fn get(&self, name: &str) -> Result<Constant>;

    fn has_any(&self, prefix: &str) -> bool;

    /// Whether a linear layer's matrix is `[inputs, outputs]`.
    fn is_transposed(&self) -> bool {
        false
    }
}

impl NamedWeights for Weights {
    fn get(&self, name: &str) -> Result<Constant> {
        Self::get(self, name)
    }

    fn has_any(&self, prefix: &str) -> bool {
        self.names().any(|name| name.starts_with(prefix))
    }
}

#[derive(Clone)]
pub(super) struct Parameters<'g> {
    graph: &'g Graph,
    weights: &'g dyn NamedWeights,
    /// What every name starts with.
    prefix: String,
}

impl<'g> Parameters<'g> {
    pub fn new(graph: &'g Graph, weights: &'g dyn NamedWeights) -> Self {
        Self { graph, weights, prefix: String::new() }
    }

    /// Those of a submodule.
    pub fn within(&self, name: impl Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// Those of the base model, which has this name only if there is a head beside it.
    pub fn base(&self, name: &str) -> Self {
        if self.has(name) { self.within(name) } else { self.clone() }
    }

    /// Whether there is such a submodule.
    pub fn has(&self, name: &str) -> bool {
        self.weights.has_any(&self.within(name).prefix)
    }

    fn stored(&self, name: &str) -> Result<Constant> {
        self.weights.get(&format!("{}{name}", self.prefix))
    }

    /// In f32.
    pub fn get(&self, name: &str) -> Result<Value<'g>> {
        Ok(self.graph.constant(self.stored(name)?).cast(DType::F32))
    }

    /// The first of these that it has.
    fn optional(&self, names: &[&str]) -> Result<Option<Value<'g>>> {
        let found = names.iter().find(|name| self.weights.has_any(&format!("{}{name}", self.prefix)));
        found.map(|name| self.get(name)).transpose()
    }

    pub fn matrix(&self, name: &str) -> Result<Value<'g>> {
        Ok(self.graph.constant(half_as_f32(self.stored(&format!("{name}.weight"))?)?).cast(DType::F32))
    }

    pub fn embedding(&self, name: &str, ids: Value<'g>) -> Result<Value<'g>> {
        Ok(self.matrix(name)?.gather(0, ids))
    }

    /// With its bias, if it has one.
    pub fn linear(&self, name: &str, x: Value<'g>) -> Result<Value<'g>> {
        let matrix = self.matrix(name)?;
        let y = x.matmul(if self.weights.is_transposed() { matrix } else { matrix.transpose(0, 1) });
        Ok(self.within(name).optional(&["bias"])?.map_or(y, |bias| y + bias))
    }

    /// Several of one input.
    pub fn linears<const N: usize>(&self, names: [&str; N], x: Value<'g>) -> Result<[Value<'g>; N]> {
        let all = names.iter().map(|name| self.linear(name, x)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|place| all[place]))
    }

    /// With its bias, if it has one.
    pub fn conv(&self, name: &str, x: Value<'g>, window: &Window) -> Result<Value<'g>> {
        let y = x.conv(self.within(name).get("weight")?, window);
        let each_channel = |bias| (2..y.shape().len()).fold(bias, |own: Value<'g>, _| own.unsqueeze(-1));
        Ok(self.within(name).optional(&["bias"])?.map_or(y, |bias| y + each_channel(bias)))
    }

    /// The oldest files call its weight gamma, and its bias beta.
    pub fn layer_norm(&self, name: &str, x: Value<'g>, epsilon: f32) -> Result<Value<'g>> {
        let own = self.within(name);
        let y = x.layer_norm(epsilon) * own.optional(&["gamma"])?.map_or_else(|| own.get("weight"), Ok)?;
        Ok(own.optional(&["beta", "bias"])?.map_or(y, |bias| y + bias))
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
