//! Where the caller allows it, stores both sides of each f32 product as f16, for tensor cores.
//!
//! Every kernel computes in f32 whatever it reads, so only the stored dtype changes. A tensor that a
//! product reads whole is f16 for its other readers too, such as a residual sum. All else stays f32.
//!
//! A packed weight stays as it is, so its product has something to gain only on tensor cores.

use std::collections::HashMap;

use crate::error::Result;
use crate::graph::{Node, NodeId, Op, Operand, Program};
use crate::kernels::capabilities::Capabilities;
use crate::tensor::{DType, Layout};

pub(super) fn run(program: &mut Program, capabilities: &Capabilities) -> Result<()> {
    if !program.half_precision {
        return Ok(());
    }
    let gains = |(node, constant): (&Node, bool)| {
        let is_packed = node.inputs.iter().any(|input| program.nodes[input.node].is_packed());
        matches!(node.op, Op::MatMul | Op::Conv(_))
            && !constant
            && (!is_packed || capabilities.cooperative.is_some() && !node.has_few_rows())
    };
    let is_product: Vec<bool> = program.nodes.iter().zip(program.constants()).map(gains).collect();
    let mut is_factor = vec![false; program.nodes.len()];
    for (_, node) in program.nodes.iter().enumerate().filter(|(id, _)| is_product[*id]) {
        for input in &node.inputs {
            is_factor[input.node] |= input.layout.distinct_len() == program.nodes[input.node].len();
        }
    }
    // What the caller gives or gets keeps its dtype, so a product reads a copy.
    program.results().for_each(|result| is_factor[result.node] = false);

    let mut copies: HashMap<NodeId, NodeId> = HashMap::new();
    program.rebuild(|program, id, mut node| {
        if is_product[id] {
            for input in node.inputs.iter_mut() {
                let side = &program.nodes[input.node];
                if side.dtype != DType::F32 || side.is_packed() {
                    continue;
                }
                let whole = Operand { node: input.node, layout: Layout::contiguous(&side.shape) };
                input.node = *copies
                    .entry(whole.node)
                    .or_insert_with(|| program.push(Node::copy(&whole, DType::F16, node.origin)).node);
            }
        }
        // An update may lie in its state's buffer.
        let has_own_dtype = matches!(node.op, Op::Custom { .. } | Op::Update { .. });
        if is_factor[id] && node.dtype == DType::F32 && node.is_computed() && !has_own_dtype {
            node.dtype = DType::F16;
        }
        program.push(node)
    });
    Ok(())
}
