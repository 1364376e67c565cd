//! Where the caller allows it, stores both operands of each f32 matmul as f16, for tensor cores.
//!
//! Each kernel picks its arithmetic by what it reads, so only the stored dtype changes. A tensor that a
//! matmul reads whole is f16 for its other readers too, such as a residual sum. So is one that only
//! attention on tensor cores reads. All else stays f32.
//!
//! A packed weight stays as it is, so its matmul has something to gain only on tensor cores.

use std::collections::HashMap;

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    if !schedule.half_precision {
        return Ok(());
    }
    let gains = |(node, constant): (&Node, bool)| {
        let is_packed =
            node.multiplies_bytes() || node.inputs.iter().any(|input| schedule.nodes[input.node].is_packed());
        node.dtypes() == Some(Dtypes::TensorCores)
            && !constant
            && (!is_packed || capabilities.cooperative.is_some() && !Gemm::has_few_rows(node))
    };
    let is_matmul: Vec<bool> = schedule.nodes.iter().zip(schedule.constants()).map(gains).collect();
    let mut is_factor = vec![false; schedule.nodes.len()];
    for (_, node) in schedule.nodes.iter().enumerate().filter(|(id, _)| is_matmul[*id]) {
        for input in &node.inputs {
            is_factor[input.node] |= input.layout.distinct_len() == schedule.nodes[input.node].len();
        }
    }
    // On tensor cores, attention rounds its operands in any case. Those may be parts of one matmul's result.
    let mut other_uses = schedule.use_counts();
    let attentions = schedule.nodes.iter().filter(|node| matches!(node.op, Op::Attention(_)));
    for node in attentions.filter(|node| FlashAttention::suits_tensor_cores(node, capabilities)) {
        for input in &node.inputs[..3] {
            other_uses[input.node] -= 1;
            is_factor[input.node] |= other_uses[input.node] == 0;
        }
    }
    // A kernel that has no loaders reads only the dtypes that it declares.
    let is_plain = |node: &Node| node.dtypes() == Some(Dtypes::Declared);
    let plain = schedule.nodes.iter().filter(|node| is_plain(node));
    plain.flat_map(Node::operands).for_each(|x| is_factor[x.node] = false);
    // What the caller gives or gets keeps its dtype, so a matmul reads a copy.
    schedule.results().for_each(|result| is_factor[result.node] = false);

    let mut copies: HashMap<NodeId, NodeId> = HashMap::new();
    schedule.rebuild(|schedule, id, mut node| {
        if is_matmul[id] {
            for input in node.inputs.iter_mut() {
                let operand = &schedule.nodes[input.node];
                if operand.dtype != DType::F32 || operand.is_packed() {
                    continue;
                }
                let whole = Operand { node: input.node, layout: Layout::contiguous(&operand.shape) };
                input.node = *copies
                    .entry(whole.node)
                    .or_insert_with(|| schedule.push(Node::copy(&whole, DType::F16, node.origin)).node);
            }
        }
        if is_factor[id]
            && node.dtype == DType::F32
            && !matches!(node.dtypes(), None | Some(Dtypes::Fixed | Dtypes::Declared))
        {
            node.dtype = DType::F16;
        }
        schedule.push(node)
    });
    Ok(())
}
