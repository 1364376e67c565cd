//! Where half precision is allowed, moves each matmul by a packed weight to integer dot products, unless tensor cores take it.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    if !schedule.half_precision || !capabilities.integer_dots {
        return Ok(());
    }
    for id in 0..schedule.nodes.len() {
        let node = &schedule.nodes[id];
        if let Op::MatMul(gemm) = node.op
            && (capabilities.cooperative.is_none() || Gemm::has_few_rows(node))
            && Gemm::suits_integer_dots(node, schedule, capabilities)
        {
            schedule.nodes[id].op = Gemm { is_integer: true, ..gemm }.into();
        }
    }
    Ok(())
}
