//! Evaluates the nodes of a schedule on the host.

use super::{Epilogue, Expr, Node, Schedule, Term};
use crate::error::Result;
use crate::ir::{Array, TensorType};
use crate::kernels::Op;
use crate::tensor::{Scalar, Tensor};

impl Schedule {
    /// What a computed node stores, given the arrays that its [operands](Node::operands) view.
    pub fn evaluate(&self, node: &Node, arrays: &[Tensor]) -> Result<Tensor> {
        if node.len() == 0 {
            return Tensor::from_bytes(node.dtype, &node.shape, &[]);
        }
        let operands =
            Vec::from_iter(node.operands().zip(arrays).map(|(view, array)| Array::of_view(array, &view.layout)));
        let (inputs, others) = operands.split_at(node.inputs.len());
        let compute = |dtype| {
            let elements = node.op.reference(inputs, &TensorType { dtype, ..node.of() });
            let elements = elements.map_err(|reason| self.labels.bad_data(node.origin, reason))?;
            Ok(Tensor::from_scalars(dtype, &node.shape, elements.into_iter()))
        };
        let Some(Epilogue { expr, store, joins_pairs, .. }) = &node.epilogue else { return compute(node.dtype) };
        let result =
            expr.steps.iter().find(|step| step.term == Term::Result).expect("an epilogue reads its result").dtype;
        // A kernel hands a float to its epilogue unrounded.
        let results = compute(if result.is_float() { result.widened() } else { result })?;
        let mut stored = vec![Scalar::Int(0); store.len()];
        for index in 0..store.len() {
            let at = index << usize::from(*joins_pairs);
            let pair = [at, (at ^ 1).min(node.len() - 1)].map(|at| results.get(at));
            stored[store.position(index)] = expr.evaluate(pair, |input| others[input][index]);
        }
        Ok(Tensor::from_scalars(node.dtype, &[stored.len()], stored.into_iter()))
    }

    /// The array of the last node, for a schedule that reads only constants and has no user's WGSL.
    pub fn evaluate_last(&self) -> Result<Option<Tensor>> {
        let mut arrays: Vec<Tensor> = Vec::new();
        for node in &self.nodes {
            arrays.push(match &node.op {
                Op::Constant(constant) => constant.read()?,
                _ => self.evaluate(node, &Vec::from_iter(node.operands().map(|own| arrays[own.node].clone())))?,
            });
        }
        Ok(arrays.pop())
    }
}

impl Expr {
    pub fn evaluate(&self, [result, neighbour]: [Scalar; 2], input: impl Fn(usize) -> Scalar) -> Scalar {
        let mut values: Vec<Scalar> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            values.push(match &step.term {
                Term::Result => result,
                Term::Neighbour => neighbour,
                Term::Input(index) => input(*index),
                Term::Scalar(bits) => Scalar::from_bits(*bits, step.dtype),
                Term::Apply(function, steps) => {
                    function.of(&Vec::from_iter(steps.iter().map(|&own| values[own])), step.dtype)
                }
            });
        }
        values[self.last()]
    }
}
