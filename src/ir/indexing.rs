//! Gather and scatter.

use super::{Array, Backward, Checked, Function, Operation, Takes, TensorType, Value, axes};
use crate::tensor::{DType, Layout, Scalar};

/// # Indexing
impl Value<'_> {
    /// Picks from an axis, as numpy's `take` does: the shape of `indices` takes that axis's place.
    ///
    /// A negative index counts from the end. One that is out of range fails the run.
    #[track_caller]
    pub fn gather(self, axis: isize, indices: Self) -> Self {
        self.compose("gather", &[indices], || self.apply(Gather(self.axis(axis)?), &[indices]))
    }

    /// Picks one element from an axis for each index, as numpy's `take_along_axis` does. Beside that
    /// axis, `indices` broadcasts to this shape.
    ///
    /// A negative index counts from the end. One that is out of range fails the run.
    #[track_caller]
    pub fn gather_along(self, axis: isize, indices: Self) -> Self {
        self.compose("gather_along", &[indices], || self.apply(GatherElements(self.axis(axis)?), &[indices]))
    }

    /// This tensor with each of `updates` put on an axis where its index says: the reverse of
    /// [`gather_along`](Self::gather_along). Of several updates to one place, the last wins.
    #[track_caller]
    pub fn scatter(self, axis: isize, indices: Self, updates: Self) -> Self {
        self.scatter_joining(None, axis, indices, updates)
    }

    /// As [`scatter`](Self::scatter), but adds the updates, in order, to what is there.
    #[track_caller]
    pub fn scatter_add(self, axis: isize, indices: Self, updates: Self) -> Self {
        self.scatter_joining(Some(Function::Add), axis, indices, updates)
    }

    #[track_caller]
    pub(crate) fn scatter_joining(self, join: Option<Function>, axis: isize, indices: Self, updates: Self) -> Self {
        let (name, others) = (if join.is_some() { "scatter_add" } else { "scatter" }, [indices, updates]);
        self.compose(name, &others, || self.apply(Scatter { axis: self.axis(axis)?, join }, &others))
    }
}

/// Picks from this axis of a table, by indices of any shape.
#[derive(Clone, Debug)]
pub(crate) struct Gather(pub usize);

impl Operation for Gather {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (TensorType { dtype, shape }, indices) = (inputs[0], inputs[1]);
        indices.check_integer("the indices")?;
        Ok([TensorType::new(*dtype, [&shape[..self.0], &indices.shape, &shape[self.0 + 1..]].concat())])
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let ([outer, size, inner], mut picked) = (inputs[0].around(self.0), Vec::new());
        for block in 0..outer {
            for &index in inputs[1].iter() {
                picked.extend(&inputs[0][(block * size + within(index, self.0, size)?) * inner..][..inner]);
            }
        }
        Ok([picked])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([table, indices], dy) = at.operands();
        let gradient = SumRows::undoing_gather(&table.shape(), self.0, indices, dy)?;
        at.give(0, || gradient)
    }
}

/// The gradient of a gather: adds each row of `[outer, count, inner]` to the one of so many rows that its index names. An
/// index that is out of range names none.
#[derive(Clone, Debug)]
pub(crate) struct SumRows(pub usize);

impl SumRows {
    /// For a table of `shape`.
    pub fn undoing_gather<'g>(shape: &[usize], axis: usize, indices: Value<'g>, dy: Value<'g>) -> Checked<Value<'g>> {
        let rows = dy.reshape([shape[..axis].iter().product(), indices.len(), shape[axis + 1..].iter().product()]);
        Ok(rows.apply(Self(shape[axis]), &[indices.reshape([indices.len()])])?.reshape(shape))
    }
}

impl Operation for SumRows {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([TensorType::new(inputs[0].dtype, axes::resized(&inputs[0].shape, 1, self.0))])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let ([_, count, inner], mut sums) = (inputs[0].around(1), vec![0.0; result.len()]);
        for (number, own) in inputs[0].chunks(inner).enumerate() {
            let Ok(row) = within(inputs[1][number % count], 1, self.0) else { continue };
            let row = &mut sums[(number / count * self.0 + row) * inner..];
            row.iter_mut().zip(own).for_each(|(sum, x)| *sum += x.float());
        }
        Ok([sums.into_iter().map(Scalar::Float).collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([_, indices], dy) = at.operands();
        at.give(0, || dy.gather(1, indices))
    }
}

/// Picks one element from this axis of a table for each index.
#[derive(Clone, Debug, Hash)]
pub(crate) struct GatherElements(pub usize);

impl Operation for GatherElements {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        inputs[1].check_integer("the indices")?;
        Ok([TensorType::new(inputs[0].dtype, spread_beside(self.0, &inputs[1].shape, &inputs[0].shape)?.shape)])
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([places(self.0, &inputs[0], &inputs[1])?.into_iter().map(|place| inputs[0][place]).collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([table, indices], dy) = at.operands();
        at.give(0, || table.zeros_like().scatter_add(self.0 as isize, indices, dy))
    }
}

/// A target with updates put where their indices say, or joined to what is there.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Scatter {
    pub axis: usize,
    pub join: Option<Function>,
}

impl Operation for Scatter {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (target, indices, updates) = (inputs[0], inputs[1], inputs[2]);
        Takes::Integers.check(indices)?;
        self.join.map_or(Ok(()), |_| Takes::Numbers.check(target))?;
        let spread = spread_beside(self.axis, &indices.shape, &target.shape)?.shape;
        super::View::Broadcast(spread).infer(&[updates])?;
        target.common_dtype(&[updates]).map(|_| [target.clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let spread = axes::resized(&result.shape, self.axis, inputs[1].shape[self.axis]);
        let [updates] = super::View::Broadcast(spread).evaluate(&inputs[2..], result)?;
        let mut target = inputs[0].elements.clone();
        for (place, update) in places(self.axis, &inputs[0], &inputs[1])?.into_iter().zip(updates) {
            target[place] = self.join.map_or(update, |join| join.of(&[target[place], update], result.dtype));
        }
        Ok([target])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([target, indices], dy) = at.operands();
        let (g, axis) = (dy.graph, self.axis as isize);
        match self.join {
            Some(Function::Add) => {
                at.give(0, || dy)?;
                at.give(2, || dy.gather_along(axis, indices))
            }
            None => {
                at.give(0, || dy.scatter(axis, indices, g.number(dy.dtype(), 0.0)))?;
                // Only the last update to a place counts.
                let turns = g.arange(indices.dim(axis)).along(self.axis, dy.rank());
                let places = g.zeros(DType::I32, axes::resized(&indices.shape(), self.axis, target.dim(axis)));
                let is_last = places.scatter(axis, indices, turns).gather_along(axis, indices).equal(turns);
                at.give(2, || is_last.select(dy.gather_along(axis, indices), 0.0))
            }
            Some(join) => Err(format!("a scatter that joins by {} has no rule", join.name())),
        }
    }
}

pub(crate) fn out_of_range(axis: usize, size: usize) -> String {
    format!("an index is out of range for axis {axis}, whose size is {size}")
}

pub(crate) fn within(index: Scalar, axis: usize, size: usize) -> Checked<usize> {
    let from_start = if index.int() < 0 { index.int() + size as i64 } else { index.int() };
    usize::try_from(from_start).ok().filter(|&index| index < size).ok_or_else(|| out_of_range(axis, size))
}

/// The element of `table` that each index names along `axis`.
fn places(axis: usize, table: &Array, indices: &Array) -> Checked<Vec<usize>> {
    let (indices, [_, size, inner]) =
        (indices.viewed(&spread_beside(axis, &indices.shape, &table.shape)?), table.around(axis));
    let place = |(at, &index): (usize, &Scalar)| {
        Ok((at / inner / indices.shape[axis] * size + within(index, axis, size)?) * inner + at % inner)
    };
    indices.iter().enumerate().map(place).collect()
}

/// Indices, broadcast to `shape` on every axis but one.
fn spread_beside(axis: usize, indices: &[usize], shape: &[usize]) -> Checked<Layout> {
    let spread = (indices.len() == shape.len()).then(|| axes::resized(shape, axis, indices[axis]));
    let refusal = || format!("indices of shape {indices:?} do not broadcast to {shape:?} beside axis {axis}");
    spread.and_then(|spread| Layout::contiguous(indices).broadcast(&spread)).ok_or_else(refusal)
}
