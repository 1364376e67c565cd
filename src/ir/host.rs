//! Evaluates operations on the host.
//!
//! That gives the importer its shapes, and is the oracle of the tests and of `Session::check`. It never stands in
//! for the GPU.

use std::ops::Deref;

use super::{Node, Op, Program, TensorType, axes};
use crate::error::Result;
use crate::tensor::{DType, Layout, Scalar, Tensor};

/// A tensor's elements in row-major order, each held wide.
#[derive(Clone)]
pub(crate) struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub elements: Vec<Scalar>,
}

impl Deref for Array {
    type Target = [Scalar];

    fn deref(&self) -> &[Scalar] {
        &self.elements
    }
}

impl Array {
    pub fn new(dtype: DType, shape: &[usize], elements: Vec<Scalar>) -> Self {
        Self { dtype, shape: shape.to_vec(), elements }
    }

    pub fn of_view(tensor: &Tensor, layout: &Layout) -> Self {
        Self::new(tensor.dtype(), &layout.shape, positions(layout).map(|at| tensor.get(at)).collect())
    }

    pub fn viewed(&self, layout: &Layout) -> Self {
        Self::new(self.dtype, &layout.shape, positions(layout).map(|at| self[at]).collect())
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        self.viewed(&Layout::contiguous(&self.shape).permuted(order))
    }

    /// Takes one axis out, and puts it back so that it is axis `to`.
    pub fn move_axis(&self, from: usize, to: usize) -> Self {
        self.permuted(&axes::moving(from, to, self.shape.len()))
    }

    /// The number of elements before an axis, on it and after it.
    pub fn around(&self, axis: usize) -> [usize; 3] {
        [self.shape[..axis].iter().product(), self.shape[axis], self.shape[axis + 1..].iter().product()]
    }

    /// Puts what `change` makes of each line along `axis` in its place. All lines must come out of one length.
    pub fn map_lines(&self, axis: usize, change: impl Fn(&[Scalar]) -> Vec<Scalar>) -> Vec<Scalar> {
        let (last, [outer, size, inner]) = (self.shape.len() - 1, self.around(axis));
        let mut lines = self.move_axis(axis, last);
        lines.elements = lines.chunks(size).flat_map(change).collect();
        lines.shape[last] = lines.len() / (outer * inner);
        lines.move_axis(last, axis).elements
    }
}

fn positions(layout: &Layout) -> impl Iterator<Item = usize> {
    let layout = layout.merged();
    (0..layout.len()).map(move |index| layout.position(index))
}

pub(super) fn dot(pairs: impl Iterator<Item = (Scalar, Scalar)>, dtype: DType) -> Scalar {
    if dtype.is_float() {
        Scalar::Float(pairs.fold(0.0, |sum, (a, b)| sum + a.float() * b.float()))
    } else {
        Scalar::Int(pairs.fold(0, |sum: i64, (a, b)| sum.wrapping_add(a.int().wrapping_mul(b.int()))))
    }
}

impl Program {
    /// The results of a node that is no input or state, and has no user's WGSL.
    pub fn evaluate(&self, node: &Node, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let results = match &node.op {
            Op::Constant(constant) => return Ok(vec![constant.read()?]),
            _ if node.results[0].len() == 0 => vec![Vec::new(); node.results.len()],
            // Only what it shows is widened.
            Op::View(view) if let Ok(layout) = view.layout(&Layout::contiguous(inputs[0].shape())) => {
                vec![Array::of_view(inputs[0], &layout).elements]
            }
            op => {
                let arrays = Vec::from_iter(inputs.iter().map(|x| Array::of_view(x, &Layout::contiguous(x.shape()))));
                op.evaluate(&arrays, &node.results[0]).map_err(|reason| self.labels.bad_data(node.origin, reason))?
            }
        };
        let round = |(TensorType { dtype, shape }, elements): (&TensorType, Vec<Scalar>)| {
            Tensor::from_scalars(*dtype, shape, elements.into_iter())
        };
        Ok(node.results.iter().zip(results).map(round).collect())
    }

    /// Its outputs, where `input` gives each input by its name, and the states are zeros.
    #[cfg(test)]
    pub fn interpret(&self, input: impl Fn(&str) -> Tensor) -> Result<Vec<Tensor>> {
        let mut results: Vec<Vec<Tensor>> = Vec::new();
        for node @ Node { op, inputs, .. } in &self.nodes {
            let own = &node.results[0];
            results.push(match op {
                Op::Input(index) => vec![input(&self.inputs[*index].name)],
                Op::State(_) => {
                    vec![Tensor::from_scalars(own.dtype, &own.shape, (0..own.len()).map(|_| Scalar::Int(0)))]
                }
                _ => self.evaluate(node, &Vec::from_iter(inputs.iter().map(|x| &results[x.node][x.result])))?,
            });
        }
        Ok(self.outputs.iter().map(|(_, value)| results[value.node][value.result].clone()).collect())
    }
}
