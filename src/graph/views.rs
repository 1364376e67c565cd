//! Operations that only change how a tensor is read.

use std::ops::{Bound, RangeBounds};

use super::{Checked, Operand, Origin, Program, Value, axes};
use crate::tensor::{Layout, checked_len};

/// # Views
///
/// None of these costs a dispatch, except a reshape that merges axes which are not evenly spaced.
impl Value<'_> {
    #[track_caller]
    pub(crate) fn view(self, operation: &'static str, change: impl FnOnce(&Layout) -> Checked<Layout>) -> Self {
        self.derive(operation, |_, x, _| Ok(x.viewed(change(&x.layout)?)))
    }

    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Self {
        self.derive("reshape", |program, x, origin| reshape(program, x, shape.as_ref(), origin))
    }

    /// Adds an axis of size 1, which becomes axis `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(self, axis: isize) -> Self {
        self.derive("unsqueeze", |program, x, origin| {
            let mut shape = [x.shape(), &[1]].concat();
            let at = axes::resolve(axis, &shape).map_err(|_| format!("cannot add axis {axis} to {:?}", x.shape()))?;
            shape[at..].rotate_right(1);
            reshape(program, x, &shape, origin)
        })
    }

    /// Removes an axis of size 1.
    #[track_caller]
    pub fn squeeze(self, axis: isize) -> Self {
        self.derive("squeeze", |program, x, origin| {
            let mut shape = x.shape().to_vec();
            match shape.remove(axes::resolve(axis, x.shape())?) {
                1 => reshape(program, x, &shape, origin),
                size => Err(format!("axis {axis} of {:?} has size {size}, not 1", x.shape())),
            }
        })
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this.
    #[track_caller]
    pub fn permute(self, order: impl AsRef<[isize]>) -> Self {
        self.view("permute", |x| match order.as_ref() {
            order if order.len() == x.rank() => Ok(x.permuted(&axes::resolve_distinct(order, &x.shape)?)),
            order => Err(format!("{order:?} does not name each axis of {:?}", x.shape)),
        })
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(self, a: isize, b: isize) -> Self {
        self.view("transpose", |x| {
            Ok(x.permuted(&axes::swapping(axes::resolve(a, &x.shape)?, axes::resolve(b, &x.shape)?, x.rank())))
        })
    }

    /// Repeats axes of size 1, and adds leading axes, to reach `shape`.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        self.view("broadcast_to", |x| {
            checked_len(shape)?;
            x.broadcast(shape).ok_or_else(|| format!("shape {:?} does not broadcast to {shape:?}", x.shape))
        })
    }

    /// A range of one axis. As in Python, a negative bound counts from the end, and a bound past
    /// either end stops there.
    #[track_caller]
    pub fn slice<I: TryInto<i128> + Copy>(self, axis: isize, range: impl RangeBounds<I>) -> Self {
        self.view("slice", |x| {
            let axis = axes::resolve(axis, &x.shape)?;
            let size = x.shape[axis];
            let place = |bound: I, after: i128| {
                let bound = bound.try_into().unwrap_or(i128::MAX);
                let from_start = if bound < 0 { bound + size as i128 } else { bound };
                from_start.saturating_add(after).clamp(0, size as i128) as usize
            };
            let start = match range.start_bound() {
                Bound::Included(&start) => place(start, 0),
                Bound::Excluded(&start) => place(start, 1),
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&end) => place(end, 1),
                Bound::Excluded(&end) => place(end, 0),
                Bound::Unbounded => size,
            };
            Ok(x.narrowed(axis, start..end))
        })
    }

    /// Every `step`th element of an axis. A negative step goes backwards from the last.
    #[track_caller]
    pub fn step_by(self, axis: isize, step: isize) -> Self {
        self.view("step_by", |x| match step {
            0 => Err(format!("the step along axis {axis} of {:?} is 0", x.shape)),
            _ => Ok(x.stepped(axes::resolve(axis, &x.shape)?, step)),
        })
    }
}

impl Value<'_> {
    pub(crate) fn rank(self) -> usize {
        self.shape().len()
    }

    pub(crate) fn len(self) -> usize {
        self.shape().iter().product()
    }

    /// Takes one axis out, and puts it back so that it is axis `to`.
    pub(crate) fn move_axis(self, from: isize, to: isize) -> Self {
        self.view("move_axis", |x| {
            let mut order: Vec<usize> = (0..x.rank()).collect();
            let moved = order.remove(axes::resolve(from, &x.shape)?);
            order.insert(axes::resolve(to, &x.shape)?, moved);
            Ok(x.permuted(&order))
        })
    }

    /// A vector, turned so that it broadcasts along one axis of a tensor of `rank`.
    pub(crate) fn along(self, axis: usize, rank: usize) -> Self {
        self.reshape([vec![self.len()], vec![1; rank.saturating_sub(axis + 1)]].concat())
    }

    /// One element of an axis, without that axis.
    pub(crate) fn at(self, axis: isize, index: usize) -> Self {
        self.slice(axis, index..=index).squeeze(axis)
    }

    /// The same values, in row-major order in memory.
    pub(crate) fn contiguous(self) -> Self {
        self.derive("copy", |program, x, origin| {
            Ok(if program.is_whole(x) { x.clone() } else { program.copy(x, origin) })
        })
    }

    /// Says that this is a weight in another form: see [`Node::is_settled`](super::Node::is_settled).
    pub(crate) fn settled(self) -> Self {
        self.derive("weight", |program, x, _| {
            program.nodes[x.node].is_settled = true;
            Ok(x.clone())
        })
    }
}

pub(super) fn reshape(program: &mut Program, x: &Operand, shape: &[usize], origin: Origin) -> Checked<Operand> {
    let len = checked_len(shape)?;
    if len != x.layout.len() {
        return Err(format!("{:?} has {} elements, but {shape:?} has {len}", x.shape(), x.layout.len()));
    }
    Ok(match x.layout.reshaped(shape) {
        Some(layout) => x.viewed(layout),
        None => program.copy(x, origin).viewed(Layout::contiguous(shape)),
    })
}
