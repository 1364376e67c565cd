//! Gives each output and assignment a node of its own, so that it can have a buffer of its own.

use std::collections::HashSet;

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    let mut taken = HashSet::new();
    schedule.change_results(|schedule, result| {
        let node = &schedule.nodes[result.node];
        if !(node.is_computed() && schedule.is_whole(result) && taken.insert(result.node)) {
            *result = schedule.copy(result, node.origin);
        }
    });
    Ok(())
}
