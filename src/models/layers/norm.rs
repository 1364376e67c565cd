//! Norms with their weights.

use crate::models::loader::{Loader, Names, mapped};
use crate::{Constant, Result, Value};

#[derive(Clone)]
pub(in crate::models) struct RmsNorm {
    pub weight: Constant,
    pub epsilon: f32,
}

impl RmsNorm {
    pub fn load(loader: &mut Loader, names: Names, len: usize) -> Result<Self> {
        let stored = loader.vector(names, len)?;
        let weight = if loader.config.norms_lack_one { mapped(stored, |own| own + 1.0)? } else { stored };
        Ok(Self { weight, epsilon: loader.config.epsilon })
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x.rms_norm(self.epsilon) * x.graph().constant(&self.weight)
    }
}
