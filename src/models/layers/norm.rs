//! Norms with their weights.

use crate::models::loader::{Loader, Names};
use crate::{Constant, Result, Value};

pub(in crate::models) struct RmsNorm {
    pub weight: Constant,
    pub epsilon: f32,
}

impl RmsNorm {
    pub fn load(loader: &mut Loader, names: Names, len: usize) -> Result<Self> {
        Ok(Self { weight: loader.vector(names, len)?, epsilon: loader.config.epsilon })
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x.rms_norm(self.epsilon) * x.graph().constant(&self.weight)
    }
}
