//! Operations that move elements: gather, concat and update.

use super::builder::{common_dtype, describe};
use super::{Checked, Graph, Node, Op, Operand, Program, Value, axes};
use crate::tensor::checked_len;

/// # Indexing
impl Value<'_> {
    /// Picks from an axis, as numpy's `take` does: the shape of `indices` takes that axis's place.
    ///
    /// A negative index counts from the end. One that is out of range fails the run.
    #[track_caller]
    pub fn gather(self, axis: isize, indices: Self) -> Self {
        self.graph.build("gather", &[self, indices], |program, operands, origin| {
            let (table, indices) = (operands[0].shape(), &operands[1]);
            check_integer(program, indices, "the indices")?;
            let axis = axes::resolve(axis, table)?;
            let shape = [&table[..axis], indices.shape(), &table[axis + 1..]].concat();
            checked_len(&shape)?;
            let op = Op::Gather { axis, first: 0, extent: table[axis] };
            Ok(program.push(Node::new(op, operands.to_vec(), program.dtype(&operands[0]), &shape, origin)))
        })
    }

    /// This tensor with `block` written over it along an axis, from `position` on.
    ///
    /// The position is one integer and is data, so one plan serves every step of a cache. A block
    /// that would not fit fails the run. See [`Graph::assign`] for doing this in place.
    #[track_caller]
    pub fn update(self, axis: isize, position: Self, block: Self) -> Self {
        self.graph.build("update", &[self, position, block], |program, operands, origin| {
            let (target, position, block) = (&operands[0], &operands[1], &operands[2]);
            let dtype = common_dtype(program, &[target.clone(), block.clone()])?;
            check_integer(program, position, "the position")?;
            if position.layout.len() != 1 {
                return Err(format!("the position must be one integer, not {}", describe(program, position)));
            }
            let (shape, block) = (target.shape(), block.shape());
            let axis = axes::resolve(axis, shape)?;
            if !axes::agree_beside(axis, shape, block) || block[axis] > shape[axis] {
                return Err(format!("a block of shape {block:?} does not fit along axis {axis} of {shape:?}"));
            }
            Ok(program.push(Node::new(Op::Update { axis }, operands.to_vec(), dtype, shape, origin)))
        })
    }
}

impl Graph {
    /// Joins values end to end along an axis.
    #[track_caller]
    pub fn concat<'g>(&'g self, axis: isize, values: impl IntoIterator<Item = Value<'g>>) -> Value<'g> {
        let values: Vec<Value<'g>> = values.into_iter().collect();
        self.build("concat", &values, |program, operands, origin| {
            let first = operands.first().ok_or("it needs at least one value")?.shape();
            let dtype = common_dtype(program, operands)?;
            let axis = axes::resolve(axis, first)?;
            let mut shape = first.to_vec();
            for other in operands[1..].iter().map(Operand::shape) {
                if !axes::agree_beside(axis, first, other) {
                    return Err(format!("shapes {first:?} and {other:?} differ beside axis {axis}"));
                }
                shape[axis] = shape[axis].saturating_add(other[axis]);
            }
            checked_len(&shape)?;
            Ok(program.push(Node::new(Op::Concat { axis }, operands.to_vec(), dtype, &shape, origin)))
        })
    }
}

fn check_integer(program: &Program, operand: &Operand, role: &str) -> Checked<()> {
    if program.dtype(operand).is_integer() {
        Ok(())
    } else {
        Err(format!("{role} must be i32, u32 or i64, not {}", describe(program, operand)))
    }
}
