//! Moves a map into the kernel that computes one of its inputs.

use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::graph::{Epilogue, Node, Op, Operand, Program, Term};

pub(super) fn run(program: &mut Program, capabilities: &Capabilities) -> Result<()> {
    let uses = program.use_counts();
    for id in 0..program.nodes.len() {
        let map = &program.nodes[id];
        let only_read_here = (0..map.inputs.len()).filter(|&index| uses[map.inputs[index].node] == 1);
        let fused = only_read_here.rev().find_map(|index| {
            let producer = &program.nodes[map.inputs[index].node];
            // The map's place in the order is the one where all of its inputs are ready.
            fuse(producer, map, index)
                .filter(|fused| fused.operands().count() + RESERVED <= capabilities.storage_buffers)
        });
        if let Some(fused) = fused {
            program.nodes[id] = fused;
        }
    }
    Ok(())
}

/// Bindings beside the operands: the result, and the status word or partial results.
const RESERVED: usize = 2;

fn fuse(producer: &Node, map: &Node, index: usize) -> Option<Node> {
    let Op::Map(expr) = &map.op else { return None };
    let takes_epilogue = producer.is_computed()
        && !matches!(producer.op, Op::Map(_) | Op::Concat { .. } | Op::Update { .. } | Op::Sort { .. });
    // Over all the values that a thread finishes, loops could pass lavapipe's limit on their trips.
    if !takes_epilogue || producer.epilogue.is_some() || expr.loops() > 0 {
        return None;
    }
    // The map may read the values in any order, as long as it reads each once.
    let store = map.inputs[index].layout.inverse(producer.len())?;
    let (mut expr, mut others) = (expr.clone(), map.inputs.clone());
    expr.replace_input(index, &Term::Result);
    others.remove(index);
    let reordered = |other: &Operand| Some(other.viewed(store.through(&other.layout)?));
    let inputs = others.iter().map(reordered).collect::<Option<_>>()?;
    Some(Node { epilogue: Some(Epilogue { expr, inputs, store }), dtype: map.dtype, ..producer.clone() })
}
