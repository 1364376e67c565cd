//! Moves an RMS norm and its gain into the products that read it, where those have few rows.
//!
//! Each product reads the whole row anyway, so the norm then costs no dispatch.

use super::pattern::{Side, arguments, channels, whole};
use crate::error::Result;
use crate::graph::{Function, Node, Normalizer, Op, Operand, Program};
use crate::kernels::capabilities::Capabilities;
use crate::tensor::{DType, Layout};

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    let fused: Vec<Option<Node>> = program.nodes.iter().map(|node| with_norm(program, node)).collect();
    // A norm that anything else reads is computed anyway.
    let mut other_uses = program.use_counts();
    for (node, _) in program.nodes.iter().zip(&fused).filter(|(_, fused)| fused.is_some()) {
        other_uses[node.inputs[0].node] -= 1;
    }
    for (id, fused) in fused.into_iter().enumerate() {
        if let Some(fused) = fused.filter(|_| other_uses[program.nodes[id].inputs[0].node] == 0) {
            program.fuse(id, fused);
        }
    }
    Ok(())
}

fn with_norm(program: &Program, product: &Node) -> Option<Node> {
    if !product.is_product_by_rows() || !product.has_few_rows() {
        return None;
    }
    let (left, k) = (&product.inputs[0], *product.inputs[0].shape().last()?);
    let [Side::Tensor(a), Side::Tensor(b)] = arguments(whole(program, left)?, Function::Mul)? else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(normed, gain): (&Operand, &Operand)| {
        let norm = whole(program, normed).filter(|norm| norm.dtype == DType::F32 && norm.shape.last() == Some(&k))?;
        let Op::Normalize(Normalizer::RmsNorm { epsilon }) = norm.op else { return None };
        let is_vector = channels(gain) == Layout::contiguous(&[k]) && gain.layout.distinct_len() == k;
        let x = norm.inputs[0].viewed(norm.inputs[0].layout.reshaped(left.shape())?);
        let inputs = vec![x, product.inputs[1].clone(), gain.viewed(channels(gain))];
        (is_vector && k.is_multiple_of(4)).then(|| Node { op: Op::NormedMatMul { epsilon }, inputs, ..product.clone() })
    })
}
