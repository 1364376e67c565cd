//! Operations that move elements: gather, scatter, concat and update.

use super::builder::{common_dtype, describe};
use super::elementwise::Takes;
use super::program::memory_order;
use super::{Checked, Function, Graph, Node, Op, Operand, Program, Value, axes};
use crate::tensor::{DType, Layout, checked_len};

/// The most updates that one thread may have to join. lavapipe silently ends a loop after 65,535 trips.
const MOST_JOINED: usize = 32768;

/// # Indexing
impl Value<'_> {
    /// Picks from an axis, as numpy's `take` does: the shape of `indices` takes that axis's place.
    ///
    /// A negative index counts from the end. One that is out of range fails the run.
    #[track_caller]
    pub fn gather(self, axis: isize, indices: Self) -> Self {
        self.graph.build("gather", &[self, indices], |program, operands, origin| {
            let (table, indices) = (&operands[0], &operands[1]);
            check_integer(program, indices, "the indices")?;
            let named_axis = axes::resolve(axis, table.shape())?;
            // A list of indices leaves the axes as they are, so the result can lie as the table does.
            let is_list = indices.layout.rank() == 1;
            let order = if is_list { table.layout.memory_order() } else { (0..table.layout.rank()).collect() };
            let (table, axis) = (table.viewed(table.layout.permuted(&order)), place_in(&order, named_axis));
            let shape = [&table.shape()[..axis], indices.shape(), &table.shape()[axis + 1..]].concat();
            checked_len(&shape)?;
            let (op, dtype) =
                (Op::Gather { axis, first: 0, extent: table.shape()[axis], named_axis }, program.dtype(&table));
            let result = program.push(Node::new(op, vec![table, indices.clone()], dtype, &shape, origin));
            Ok(if is_list { result.viewed(result.layout.unpermuted(&order)) } else { result })
        })
    }

    /// Picks one element from an axis for each index, as numpy's `take_along_axis` does. Beside that
    /// axis, `indices` broadcasts to this shape.
    ///
    /// A negative index counts from the end. One that is out of range fails the run.
    #[track_caller]
    pub fn gather_along(self, axis: isize, indices: Self) -> Self {
        self.graph.build("gather_along", &[self, indices], |program, operands, origin| {
            let (table, axis) = (&operands[0], axes::resolve(axis, operands[0].shape())?);
            check_integer(program, &operands[1], "the indices")?;
            let indices = operands[1].viewed(spread_beside(axis, &operands[1].layout, table.shape())?);
            let (dtype, shape) = (program.dtype(table), indices.shape().to_vec());
            Ok(program.push(Node::new(Op::Pick { axis }, vec![table.clone(), indices], dtype, &shape, origin)))
        })
    }

    /// This tensor with each of `updates` put on an axis where its index says: the reverse of
    /// [`gather_along`](Self::gather_along). Of several updates to one place, the last wins.
    #[track_caller]
    pub fn scatter(self, axis: isize, indices: Self, updates: Self) -> Self {
        self.scatter_joining("scatter", None, axis, indices, updates)
    }

    /// As [`scatter`](Self::scatter), but adds the updates, in order, to what is there.
    #[track_caller]
    pub fn scatter_add(self, axis: isize, indices: Self, updates: Self) -> Self {
        self.scatter_joining("scatter_add", Some(Function::Add), axis, indices, updates)
    }

    /// The updates are sorted by position, and each element then looks up its own. That takes no
    /// atomics, so every dtype works and the result never varies.
    #[track_caller]
    pub(crate) fn scatter_joining(
        self,
        operation: &'static str,
        join: Option<Function>,
        axis: isize,
        indices: Self,
        updates: Self,
    ) -> Self {
        self.compose(operation, &[indices, updates], || {
            let (shape, at) = (self.shape(), axes::resolve(axis, &self.shape())?);
            Takes::Integers.check_value(indices)?;
            join.map_or(Ok(()), |_| Takes::Numbers.check_value(self))?;
            let spread = spread_beside(at, &Layout::contiguous(&indices.shape()), &shape)?.shape;
            let (size, count) = (shape[at] as i64, spread[at]);
            // Whatever is out of range stays so.
            let narrowed = indices.cast(DType::I64).clamp(-size - 1, size).cast(DType::I32);
            let positions = narrowed.less(0).select(narrowed + size, narrowed);
            let turn = if join.is_some() { MOST_JOINED } else { count.max(1) };
            Ok((0..count).step_by(turn).fold(self, |target, first| {
                let inputs = [positions, updates.broadcast_to(&spread)].map(|x| x.slice(axis, first..first + turn));
                let values = [target, inputs[0], inputs[1], inputs[0].argsort_as_i32(axis, false)];
                self.graph.build(operation, &values, |program, operands, origin| {
                    let dtype = common_dtype(program, &[operands[0].clone(), operands[2].clone()])?;
                    let mut inputs = operands.to_vec();
                    for input in &mut inputs[1..] {
                        input.layout = spread_beside(at, &input.layout, &shape)?;
                    }
                    Ok(program.push(Node::new(Op::Scatter { axis: at, join }, inputs, dtype, &shape, origin)))
                })
            }))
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
            let order = memory_order(operands);
            let parts = operands.iter().map(|part| part.viewed(part.layout.permuted(&order))).collect();
            let (op, shape) =
                (Op::Concat { axis: place_in(&order, axis) }, Layout::contiguous(&shape).permuted(&order).shape);
            let joined = program.push(Node::new(op, parts, dtype, &shape, origin));
            Ok(joined.viewed(joined.layout.unpermuted(&order)))
        })
    }
}

fn place_in(order: &[usize], axis: usize) -> usize {
    order.iter().position(|&other| other == axis).expect("an order has every axis")
}

/// `indices`, broadcast to `shape` on every axis but one.
fn spread_beside(axis: usize, indices: &Layout, shape: &[usize]) -> Checked<Layout> {
    let refusal = || format!("indices of shape {:?} do not broadcast to {shape:?} beside axis {axis}", indices.shape);
    if indices.rank() != shape.len() {
        return Err(refusal());
    }
    let spread = [&shape[..axis], &[indices.shape[axis]], &shape[axis + 1..]].concat();
    checked_len(&spread)?;
    indices.broadcast(&spread).ok_or_else(refusal)
}

fn check_integer(program: &Program, operand: &Operand, role: &str) -> Checked<()> {
    if program.dtype(operand).is_integer() {
        Ok(())
    } else {
        Err(format!("{role} must be of an integer dtype, not {}", describe(program, operand)))
    }
}
