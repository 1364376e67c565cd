//! Finds the updates of states that need no copy, and those that need no dispatch at all.

use std::collections::HashSet;

use super::Place;
use crate::ir::NodeId;
use crate::kernels::{Assignment, BlockUpdate, Capabilities, Destination, Node, Op, Schedule, map};
use crate::support::IS_WEB_CORE;

/// Each update or map that can be made in its state's own buffer, with that buffer.
pub(super) fn in_place(schedule: &Schedule, last_readers: &[NodeId]) -> Vec<(NodeId, Place)> {
    // The updates that lead from a state to its new value, if nothing reads what they overwrite.
    let chain = |assignment: &Assignment| {
        let (mut updates, mut id) = (Vec::new(), assignment.value.node);
        let place = Place::State { index: assignment.state, piece: assignment.piece };
        if !IS_WEB_CORE && map::old_value(schedule, id).is_some_and(|(_, state)| last_readers[state] == id) {
            return Some(vec![(id, place)]);
        }
        while let Node { op: Op::Update { .. }, inputs, .. } = &schedule.nodes[id] {
            let target = &inputs[0];
            let read_elsewhere =
                last_readers[target.node] != id || inputs[1..].iter().any(|input| input.node == target.node);
            if read_elsewhere || !schedule.is_whole(target) {
                return None;
            }
            updates.push((std::mem::replace(&mut id, target.node), place));
        }
        matches!(schedule.nodes[id].op, Op::State { index, piece } if Place::State { index, piece } == place)
            .then_some(updates)
    };
    schedule.assignments.iter().filter_map(chain).flatten().collect()
}

/// Has the kernel that computes an update's block store it straight into the state.
pub(super) fn redirect_blocks(schedule: &Schedule, destinations: &mut [Destination], capabilities: &Capabilities) {
    let (uses, mut checked) = (schedule.use_counts(), HashSet::new());
    for (update, node) in schedule.nodes.iter().enumerate() {
        let (Op::Update(BlockUpdate { axis, extent, .. }), [target, position, block]) = (&node.op, &node.inputs[..])
        else {
            continue;
        };
        let producer = &schedule.nodes[block.node];
        let stores_in_order = block.layout.is_whole(producer.stored_len())
            && producer.epilogue.iter().all(|epilogue| epilogue.store.is_whole(producer.stored_len()));
        // The state changes as the block is made, so nothing may read it from then until the update.
        let is_unseen = schedule.nodes[block.node + 1..update].iter().all(|between| !between.is_computed())
            && producer.operands().all(|operand| operand.node != target.node);
        if destinations[update] == Destination::InPlace
            && (*extent == node.shape[*axis] && producer.properties().is_some_and(|own| own.stores_into_state))
            && (uses[block.node] == 1 && producer.len() > 0 && position.node < block.node)
            && (stores_in_order && is_unseen && position.layout.len() == 1)
            && producer.bindings() + BlockUpdate::BINDINGS_OF_SHIFT <= capabilities.storage_buffers
        {
            // Dispatches that share the status word cannot overlap, so a position is checked only once.
            let reports = checked.insert((position, node.shape[*axis] - block.shape()[*axis]));
            (destinations[block.node], destinations[update]) =
                (Destination::Block { update, reports }, Destination::Done);
        }
    }
}
