//! Where half precision is allowed, moves each matmul by a packed weight to integer dot products, unless tensor cores take it.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    if !capabilities.integer_dots {
        return Ok(());
    }
    for id in 0..schedule.nodes.len() {
        let node = &schedule.nodes[id];
        // A few rows keep 16 bits, which an f16 has no more of.
        let is_half_already = || Gemm::has_few_rows(node) && schedule.dtype(&node.inputs[0]) == DType::F16;
        let suits = matches!(node.op, Op::MatMul(_) | Op::IndexedMatMul(_))
            && (schedule.half_precision || is_half_already())
            && (capabilities.cooperative.is_none() || Gemm::has_few_rows(node))
            && Gemm::suits_integer_dots(node, schedule, capabilities);
        if let Some(gemm) = Gemm::of(&mut schedule.nodes[id].op) {
            gemm.is_integer = suits;
        }
    }
    Ok(())
}
