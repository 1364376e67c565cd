//! Finds the updates of states that need no copy, and those that need no dispatch at all.

use std::collections::HashSet;

use crate::graph::{Assignment, Node, NodeId, Op, Program};
use crate::kernels::Destination;
use crate::kernels::capabilities::Capabilities;

/// Each update that can be made in its state's own buffer, with that state.
pub(super) fn in_place(program: &Program, last_readers: &[NodeId]) -> Vec<(NodeId, usize)> {
    // The updates that lead from a state to its new value, if nothing reads what they overwrite.
    let chain = |assignment: &Assignment| {
        let (mut updates, mut id) = (Vec::new(), assignment.value.node);
        while let Node { op: Op::Update { .. }, inputs, .. } = &program.nodes[id] {
            let target = &inputs[0];
            let read_elsewhere =
                last_readers[target.node] != id || inputs[1..].iter().any(|input| input.node == target.node);
            if read_elsewhere || !program.is_whole(target) {
                return None;
            }
            updates.push((std::mem::replace(&mut id, target.node), assignment.state));
        }
        matches!(program.nodes[id].op, Op::State(state) if state == assignment.state).then_some(updates)
    };
    program.assignments.iter().filter_map(chain).flatten().collect()
}

/// Has the kernel that computes an update's block store it straight into the state.
pub(super) fn redirect_blocks(program: &Program, destinations: &mut [Destination], capabilities: &Capabilities) {
    let (uses, mut checked) = (program.use_counts(), HashSet::new());
    for (update, node) in program.nodes.iter().enumerate() {
        let (Op::Update { axis }, [target, position, block]) = (&node.op, &node.inputs[..]) else { continue };
        let producer = &program.nodes[block.node];
        let stores_in_order = block.layout.is_whole(producer.stored_len())
            && producer.epilogue.iter().all(|epilogue| epilogue.store.is_whole(producer.stored_len()));
        // The state changes as the block is made, so nothing may read it from then until the update.
        let is_unseen = program.nodes[block.node + 1..update].iter().all(|between| !between.is_computed())
            && producer.operands().all(|operand| operand.node != target.node);
        if destinations[update] == Destination::InPlace
            && matches!(producer.op, Op::Map(_) | Op::MatMul | Op::NormedMatMul { .. } | Op::Normalize(_))
            && (uses[block.node] == 1 && producer.len() > 0 && position.node < block.node)
            && (stores_in_order && is_unseen)
            // The state, the position and the status word are bound too.
            && producer.operands().count() + 3 <= capabilities.storage_buffers
        {
            // Dispatches that share the status word cannot overlap, so a position is checked only once.
            let reports = checked.insert((position, node.shape[*axis] - block.shape()[*axis]));
            (destinations[block.node], destinations[update]) =
                (Destination::Block { update, reports }, Destination::Done);
        }
    }
}
