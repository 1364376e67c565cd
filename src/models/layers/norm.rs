//! Norms with their weights.

use crate::models::loader::{Loader, Names, on_host};
use crate::{Constant, Result, Tensor, Value};

pub(in crate::models) struct RmsNorm {
    pub weight: Constant,
    pub epsilon: f32,
}

impl RmsNorm {
    pub fn load(loader: &mut Loader, names: Names, len: usize) -> Result<Self> {
        let mut weight = loader.vector(names, len)?;
        if loader.config.norms_lack_one
            && let Some(stored) = on_host(&weight)
        {
            weight = Tensor::new([len], Vec::from_iter(stored.iter().map(|own| own + 1.0)))?.into();
        }
        Ok(Self { weight, epsilon: loader.config.epsilon })
    }

    pub fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x.rms_norm(self.epsilon) * x.graph().constant(&self.weight)
    }
}
