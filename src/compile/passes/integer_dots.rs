//! Where half precision is allowed, moves each matmul by a packed weight to integer dot products, unless tensor cores take it.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    if crate::support::IS_WEB_CORE || !schedule.half_precision || !capabilities.integer_dots {
        return Ok(());
    }
    for id in 0..schedule.nodes.len() {
        let node = &schedule.nodes[id];
        let suits = matches!(node.op, Op::MatMul(_) | Op::IndexedMatMul(_))
            && (capabilities.cooperative.is_none() || Gemm::has_few_rows(node))
            && Gemm::suits_integer_dots(node, schedule, capabilities);
        if let Some(gemm) = Gemm::of(&mut schedule.nodes[id].op) {
            gemm.is_integer = suits;
        }
    }
    Ok(())
}
