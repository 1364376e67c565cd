//! Gives a custom kernel each input as a plain array, since it has no loaders for views or formats.

use crate::error::Result;
use crate::graph::{Node, Op, Program};
use crate::kernels::capabilities::Capabilities;

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    if !program.nodes.iter().any(|node| matches!(node.op, Op::Custom { .. })) {
        return Ok(());
    }
    program.rebuild(|program, _, mut node| {
        if let Op::Custom { kernel, .. } = &node.op {
            for (input, slot) in node.inputs.iter_mut().zip(&kernel.0.inputs) {
                let array = &program.nodes[input.node];
                if !program.is_whole(input) || array.dtype != slot.dtype || array.is_packed() || array.is_count() {
                    *input = program.push(Node::copy(input, slot.dtype, node.origin));
                }
            }
        }
        program.push(node)
    });
    Ok(())
}
