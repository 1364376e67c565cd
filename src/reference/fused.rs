//! Whole programs, and the nodes that the passes fuse, out of the primitives.

use super::{elements, evaluate, normalize, value_of};
use crate::error::Result;
use crate::graph::{Epilogue, Node, Normalizer, Op, Operand, Program, Term};
use crate::tensor::{DType, Layout, Scalar, Tensor};

/// The outputs of a program that has no custom node. `input` gives each input by its name, and states are zeros.
pub(crate) fn interpret(program: &Program, input: impl Fn(&str) -> Tensor) -> Result<Vec<Tensor>> {
    let mut arrays: Vec<Tensor> = Vec::new();
    for node in &program.nodes {
        arrays.push(match &node.op {
            Op::Input { index, .. } => input(&program.inputs[*index].name),
            Op::Constant(constant) => constant.read()?,
            Op::State(_) => Tensor::from_scalars(node.dtype, &node.shape, (0..node.len()).map(|_| Scalar::Int(0))),
            _ => evaluate(program, node, &Vec::from_iter(node.inputs.iter().map(|own| arrays[own.node].clone())))?,
        });
    }
    let outputs = program.outputs.iter().map(|output| {
        let elements = elements(&output.pieces[0], &arrays[output.pieces[0].node]);
        Tensor::from_scalars(output.port.dtype, &output.port.shape, elements.into_iter())
    });
    Ok(outputs.collect())
}

/// What a computed node of a plan stores, given the arrays that its [operands](Node::operands) view.
pub(crate) fn evaluate_fused(program: &Program, node: &Node, arrays: &[Tensor]) -> Result<Tensor> {
    let (mut core, mut own) = (Node { epilogue: None, ..node.clone() }, arrays[..node.inputs.len()].to_vec());
    if let Op::NormedMatMul { epsilon } = node.op {
        let [x, gain] = [0, 2].map(|input| elements(&node.inputs[input], &arrays[input]));
        let rows = x.chunks(gain.len()).flat_map(|row| normalize(Normalizer::RmsNorm { epsilon }, row).zip(&gain));
        let shape = node.inputs[0].shape();
        own[0] = Tensor::from_scalars(DType::F32, shape, rows.map(|(x, gain)| Scalar::Float(x.float() * gain.float())));
        (core.op, core.inputs[0]) = (Op::MatMul, node.inputs[0].viewed(Layout::contiguous(shape)));
    }
    let Some(Epilogue { expr, inputs, store, joins_pairs }) = &node.epilogue else {
        return evaluate(program, &core, &own);
    };
    let result = expr.steps.iter().find(|step| step.term == Term::Result).expect("an epilogue reads its result").dtype;
    // A kernel hands a float to its epilogue unrounded.
    core.dtype = if result.is_float() { result.widened() } else { result };
    let results = evaluate(program, &core, &own)?;
    let read = |(view, array): (&Operand, &Tensor)| elements(view, array);
    let others: Vec<Vec<Scalar>> = inputs.iter().zip(&arrays[node.inputs.len()..]).map(read).collect();
    let mut stored = vec![Scalar::Int(0); store.len()];
    for index in 0..store.len() {
        let at = index << usize::from(*joins_pairs);
        let pair = [at, (at ^ 1).min(node.len() - 1)].map(|at| results.get(at));
        stored[store.position(index)] = value_of(expr, pair, |input| others[input][index]);
    }
    Ok(Tensor::from_scalars(node.dtype, &[stored.len()], stored.into_iter()))
}
