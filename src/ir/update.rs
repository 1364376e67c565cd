//! Writing a block over a tensor, at a position that is data.

use super::{Array, Backward, Checked, Operation, TensorType, Value, axes};
use crate::tensor::{DType, Scalar};

impl Value<'_> {
    /// This tensor with `block` written over it along an axis, from `position` on.
    ///
    /// The position is one integer and is data, so one plan serves every step of a cache. A block
    /// that would not fit fails the run. See [`assign`](crate::Graph::assign) for doing this in place.
    ///
    /// With a vector of positions, each row of the block along that axis goes to its own. No two may be the same.
    #[track_caller]
    pub fn update(self, axis: isize, position: Self, block: Self) -> Self {
        self.compose("update", &[position, block], || self.apply(Update(self.axis(axis)?), &[position, block]))
    }
}

/// Of a target, along this axis. The other inputs are the position and the block.
#[derive(Clone, Debug)]
pub(crate) struct Update(pub usize);

impl Update {
    /// Whether each row has its own position, if there are so many.
    pub fn is_scattered(positions: usize) -> bool {
        positions > 1 && !crate::support::IS_WEB_CORE
    }

    pub fn misfit(&self, block: &[usize], target: &[usize]) -> String {
        format!("the position puts a block of shape {block:?} outside axis {} of {target:?}", self.0)
    }

    /// Where the target holds an axis of `extent` only from `first` on. The rest of the block is left out.
    pub fn evaluate_part(&self, inputs: &[Array], first: usize, extent: usize) -> Checked<Vec<Scalar>> {
        let ([outer, size, inner], block) = (inputs[0].around(self.0), &inputs[2]);
        let (rows, mut updated) = (block.shape[self.0], inputs[0].elements.clone());
        for own in 0..rows {
            let (given, after) = if Self::is_scattered(inputs[1].len()) { (own, 0) } else { (0, own) };
            let row = usize::try_from(inputs[1][given].int()).ok().and_then(|position| position.checked_add(after));
            let row = row.filter(|&row| row < extent);
            let row = row.ok_or_else(|| self.misfit(&block.shape, &axes::resized(&block.shape, self.0, extent)))?;
            for line in (0..outer).filter(|_| (first..first + size).contains(&row)) {
                let own = &block[(line * rows + own) * inner..][..inner];
                updated[(line * size + row - first) * inner..][..inner].copy_from_slice(own);
            }
        }
        Ok(updated)
    }
}

impl Operation for Update {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (axis, target, position) = (self.0, inputs[0], inputs[1]);
        target.common_dtype(&inputs[2..])?;
        position.check_integer("the position")?;
        let (shape, block) = (&target.shape, &inputs[2].shape);
        if position.len() != 1
            && !(Self::is_scattered(position.len()) && block.get(axis..=axis) == Some(&position.shape))
        {
            return Err(format!("the position must be one integer, or one for each row, not {position}"));
        }
        if !axes::agree_beside(axis, shape, block) || block[axis] > shape[axis] {
            return Err(format!("a block of shape {block:?} does not fit along axis {axis} of {shape:?}"));
        }
        Ok([target.clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([self.evaluate_part(inputs, 0, result.shape[self.0])?])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([_, position, block], dy) = at.operands();
        let (axis, first) = (self.0 as isize, position.reshape([position.len()]));
        let rows = if position.len() > 1 { first } else { first.cast(DType::I32) + dy.graph.arange(block.dim(axis)) };
        at.give(0, || dy.update(axis, position, block.zeros_like()))?;
        at.give(2, || dy.gather(axis, rows))
    }
}
