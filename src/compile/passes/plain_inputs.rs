//! Copies each input that is a view or is packed, for a kernel that has no loaders for those.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    let is_plain = |node: &Node| node.dtypes() == Some(Dtypes::Declared);
    if !schedule.nodes.iter().any(is_plain) {
        return Ok(());
    }
    schedule.rebuild(|schedule, _, mut node| {
        for index in (0..node.inputs.len()).filter(|_| is_plain(&node)).collect::<Vec<_>>() {
            let (input, array) = (&node.inputs[index], &schedule.nodes[node.inputs[index].node]);
            if !schedule.is_whole(input) || array.is_packed() || array.is_count() {
                node.inputs[index] = schedule.copy(input, node.origin);
            }
        }
        schedule.push(node)
    });
    Ok(())
}
