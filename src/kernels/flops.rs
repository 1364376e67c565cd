//! How much arithmetic a node asks for, whatever kernel does it.

use crate::graph::{Expr, Node, Op, Transform};

/// A multiply-add is two, and any other function is one. A norm is counted as five for each element, and a
/// Fourier transform as five for each point and halving.
pub(super) fn count(node: &Node) -> u64 {
    let functions = |expr: &Expr| expr.functions().count();
    let from_last = |input: usize, axis: usize| node.inputs[input].shape().iter().rev().nth(axis).copied().unwrap_or(1);
    let (results, each) = match &node.op {
        Op::Map(expr) => (node.len(), functions(expr)),
        Op::MatMul | Op::NormedMatMul { .. } | Op::Conv(_) => (node.len(), 2 * from_last(1, 1)),
        Op::Pool(_, slides) => (node.len(), node.inputs.len() * slides.iter().map(|own| own.taps).product::<usize>()),
        Op::Attention { causal, .. } => {
            let (queries, keys, width) = (from_last(0, 1), from_last(1, 1), from_last(2, 0));
            // Where a position is data, every key that was planned for counts.
            let hidden = causal.filter(|causal| !causal.has_position).map_or(0, |_| queries.min(keys) / 2);
            (node.len() / width.max(1), (keys - hidden) * 2 * (from_last(0, 0) + width))
        }
        Op::Sparse(_) => (from_last(1, 1), 2 * from_last(2, 0)),
        Op::Fourier(Transform { axis, length, .. }) => {
            let transforms = node.len() / (node.shape[*axis] * node.shape[node.shape.len() - 1]);
            (transforms, 5 * length * length.next_power_of_two().ilog2() as usize)
        }
        Op::Reduce(_) => (node.inputs[0].layout.len(), 1),
        Op::Normalize(_) => (node.len(), 5),
        _ => (0, 0),
    };
    let epilogue = node.epilogue.as_ref().map_or(0, |epilogue| functions(&epilogue.expr));
    results as u64 * each as u64 + node.stored_len() as u64 * epilogue as u64
}
