//! Stores in 8 bits the 8-bit integers that a matmul or a convolution reads. Any others take a word each.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    let mut packs = wanted(schedule);
    schedule.outputs.iter().filter(|own| own.packs_bytes).for_each(|own| packs[own.pieces[0].node] = true);
    for (node, packs) in schedule.nodes.iter_mut().zip(packs).filter(|(node, _)| node.is_computed()) {
        node.packs_bytes = packs;
    }
    Ok(())
}

/// For each node, whether it should be stored so and can be.
pub(super) fn wanted(schedule: &Schedule) -> Vec<bool> {
    let mut packs = vec![false; schedule.nodes.len()];
    for input in schedule.nodes.iter().filter(|node| node.multiplies_bytes()).flat_map(|node| &node.inputs[..2]) {
        let node = &schedule.nodes[input.node];
        packs[input.node] =
            node.dtype.is_byte() && node.dtypes().is_some_and(|own| !matches!(own, Dtypes::Fixed | Dtypes::Declared));
    }
    // The caller, and a kernel that has no loaders, expect the usual form.
    let plain = schedule.nodes.iter().filter(|node| node.dtypes() == Some(Dtypes::Declared)).flat_map(Node::operands);
    plain.chain(schedule.results()).for_each(|operand| packs[operand.node] = false);
    packs
}
