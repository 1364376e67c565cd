//! Lets a graph ask whether its own run has failed, so that it can leave its state as it was.

use super::{Array, Backward, Checked, Operation, TensorType, Value};
use crate::tensor::{DType, Scalar};

/// 1 if an index was out of range on the way to its input, which is one number and is there only to be waited for.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct HasFailed;

impl Value<'_> {
    /// Whether the work that this depends on has failed the run.
    pub(crate) fn has_failed(self) -> Self {
        self.compose("has_failed", &[], || Ok(self.cast(DType::F32).sum(..).apply(HasFailed, &[])?.greater(0.0)))
    }
}

impl Operation for HasFailed {
    fn infer(&self, _: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([TensorType::new(DType::F32, [])])
    }

    /// The host stops at a failure, so it never gets here after one.
    fn evaluate(&self, _: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([vec![Scalar::Float(0.0)]])
    }

    fn gradient(&self, _: &mut Backward) -> Checked<()> {
        Ok(())
    }
}
