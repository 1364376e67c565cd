//! Removes the nodes that no result depends on.

use crate::graph::Program;

pub(super) fn run(program: &mut Program) {
    let mut live = vec![false; program.nodes.len()];
    program.results().for_each(|result| live[result.node] = true);
    for (id, node) in program.nodes.iter().enumerate().rev() {
        if live[id] {
            node.operands().for_each(|operand| live[operand.node] = true);
        }
    }
    if live.contains(&false) {
        // Only dead nodes read a dead node, so what stands for it does not matter.
        program.rebuild(|program, id, node| if live[id] { program.push(node).node } else { usize::MAX });
    }
}
