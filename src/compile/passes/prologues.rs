//! Moves an RMS norm and its weight into the matmuls that read it, where those have few rows.
//!
//! Each matmul reads the whole row anyway, so the norm then costs no dispatch.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    let fused: Vec<Option<Node>> = schedule.nodes.iter().map(|node| with_norm(schedule, node)).collect();
    // A norm that anything else reads is computed anyway.
    let mut other_uses = schedule.use_counts();
    for (node, _) in schedule.nodes.iter().zip(&fused).filter(|(_, fused)| fused.is_some()) {
        other_uses[node.inputs[0].node] -= 1;
    }
    for (id, fused) in fused.into_iter().enumerate() {
        if let Some(fused) = fused.filter(|_| other_uses[schedule.nodes[id].inputs[0].node] == 0) {
            schedule.fuse(id, fused);
        }
    }
    Ok(())
}

fn with_norm(schedule: &Schedule, matmul: &Node) -> Option<Node> {
    if !matches!(matmul.op, Op::MatMul(_) | Op::IndexedMatMul(_)) || !Gemm::takes_norm(matmul) {
        return None;
    }
    let (all, k) = (&matmul.inputs[0], *matmul.inputs[0].shape().last()?);
    let rows = &all.viewed(all.layout.distinct());
    let [Arg::Tensor(a), Arg::Tensor(b)] = arguments(whole(schedule, rows)?, Function::Mul)? else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(normed, weight): (&Operand, &Operand)| {
        let norm = whole(schedule, normed).filter(|norm| {
            matches!(norm.dtype, DType::F32 | DType::F16) && norm.shape.last() == Some(&k) && rows.dim_from_last(0) == k
        })?;
        let Op::Normalize(Normalizer::RmsNorm { epsilon }) = norm.op else { return None };
        let is_vector = channels(weight) == Layout::contiguous(&[k]) && weight.layout.distinct_len() == k;
        let mut fused = is_vector.then(|| matmul.clone())?;
        fused.inputs[0] = norm.inputs[0].viewed(norm.inputs[0].layout.reshaped(rows.shape())?).broadcast(all.shape());
        fused.inputs.push(weight.viewed(channels(weight)));
        Gemm::of(&mut fused.op)?.norm = Some(epsilon);
        Some(fused)
    })
}
