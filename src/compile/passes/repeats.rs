//! Common subexpression elimination, for small nodes. Each layer of an export works out the same positions and masks.
//!
//! It comes after fusing, so that sharing a node never costs a dispatch.

use std::collections::HashMap;

use super::prelude::*;
use crate::tensor::WeightKey;

/// A larger result would hold more memory between its uses than its dispatch is worth.
const LARGEST: usize = 1 << 14;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    // A result needs a buffer of its own.
    let mut is_result = vec![false; schedule.nodes.len()];
    schedule.results().for_each(|own| is_result[own.node] = true);
    let (mut firsts, mut moved) = (HashMap::new(), Vec::with_capacity(schedule.nodes.len()));
    for (id, node) in schedule.nodes.iter_mut().enumerate() {
        node.operands_mut().for_each(|operand| operand.node = moved[operand.node]);
        let is_shared = matches!(node.op, Op::Constant(_) | Op::Map(_) | Op::Gather(_))
            && node.epilogue.is_none()
            && node.len() <= LARGEST
            && !is_result[id];
        let key = || WeightKey::of(&(&node.op, &node.inputs, node.dtype, &node.shape));
        moved.push(if is_shared { *firsts.entry(key()).or_insert(id) } else { id });
    }
    Ok(())
}
