//! Joining tensors.

use super::{Array, Backward, Checked, Graph, Operation, TensorType, Value, axes};
use crate::tensor::Scalar;

impl Graph {
    /// Joins values end to end along an axis.
    #[track_caller]
    pub fn concat<'g>(&'g self, axis: isize, values: impl IntoIterator<Item = Value<'g>>) -> Value<'g> {
        let values: Vec<Value<'g>> = values.into_iter().collect();
        self.compose("concat", &values, || {
            self.apply(Concat(values.first().ok_or("it needs at least one value")?.axis(axis)?), &values)
        })[0]
    }
}

/// Along this axis.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Concat(pub usize);

impl Operation for Concat {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (axis, first, dtype) = (self.0, &inputs[0].shape, inputs[0].common_dtype(inputs)?);
        if let Some(TensorType { shape, .. }) = inputs.iter().find(|x| !axes::agree_beside(axis, first, &x.shape)) {
            return Err(format!("shapes {first:?} and {shape:?} differ beside axis {axis}"));
        }
        let size = inputs.iter().map(|x| x.shape[axis]).fold(0, usize::saturating_add);
        Ok([TensorType::new(dtype, axes::resized(first, axis, size))])
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let [outer, ..] = inputs[0].around(self.0);
        let line = |line: usize| inputs.iter().flat_map(move |x| &x[line * (x.len() / outer)..][..x.len() / outer]);
        Ok([(0..outer).flat_map(line).copied().collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let (dy, axis, mut end) = (at.gradients[0], self.0 as isize, 0);
        (0..at.inputs.len()).try_for_each(|input| {
            let len = at.inputs[input].dim(axis);
            end += len;
            at.give(input, || dy.slice(axis, end - len..end))
        })
    }
}
