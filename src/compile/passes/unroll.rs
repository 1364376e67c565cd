//! Writes out each step of a recurrence that its kernel does not suit, such as one whose weights are past a binding.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    if !schedule.nodes.iter().any(|node| matches!(node.op, Op::Recurrence(_))) {
        return Ok(());
    }
    schedule.rebuild(|schedule, _, node| match &node.op {
        Op::Recurrence(own) if !recurrence::suits(&node, capabilities) => {
            let result = expand(schedule, &node, &|x| own.unrolled([x[0], x[1], x[2]], |hidden| hidden));
            result.expect("no value is larger than an input or the result")
        }
        _ => schedule.push(node),
    });
    Ok(())
}
