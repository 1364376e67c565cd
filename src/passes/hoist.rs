//! Takes work on large weights out of the run, to be done once on the device.

use std::sync::Arc;

use super::fold::SMALL;
use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::graph::{Derived, Node, Op, Operand, Program};
use crate::tensor::{Layout, WeightKey};

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    let mut keys: Vec<Option<WeightKey>> = Vec::new();
    for node in &program.nodes {
        keys.push(key(node, program, &keys));
    }
    let varying = program.nodes.iter().zip(&keys).filter(|(_, key)| key.is_none());
    let mut read_by_runs = vec![false; keys.len()];
    for operand in varying.flat_map(|(node, _)| node.operands()).chain(program.results()) {
        read_by_runs[operand.node] = true;
    }
    // Last first, so that each is extracted while the nodes before it are still whole.
    for id in (0..keys.len()).rev() {
        if let Some(key) = keys[id].filter(|_| read_by_runs[id] && program.nodes[id].is_computed()) {
            let whole = Operand { node: id, layout: Layout::contiguous(&program.nodes[id].shape) };
            program.nodes[id].op = Op::Derived(Arc::new(Derived { key, program: program.extract(&whole) }));
            program.nodes[id].inputs.clear();
        }
    }
    Ok(())
}

/// The node's key, if it is a weight or is worth making one.
fn key(node: &Node, program: &Program, keys: &[Option<WeightKey>]) -> Option<WeightKey> {
    if let Op::Constant(constant) = &node.op {
        return Some(constant.key);
    }
    let inputs: Vec<WeightKey> = node.inputs.iter().map(|input| keys[input.node]).collect::<Option<_>>()?;
    // A slice or a broadcast of a weight, or a few rows picked or mixed from it, tends to follow
    // the input's shape. Each shape would then upload the weight again, and keep a copy of its own.
    let slices = node.inputs.iter().any(|input| {
        let len = program.nodes[input.node].len();
        len > SMALL && (input.layout.distinct_len() < len || node.inputs.len() > 1 && node.len() < len)
    });
    let grows = node.len() > node.inputs.iter().map(|input| input.layout.distinct_len()).fold(0, usize::saturating_add);
    (node.is_computed() && !slices && !grows).then(|| node.weight_key(&inputs))
}
