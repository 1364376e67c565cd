//! Weight precomputation: takes work on large weights out of the run, to be done once on the device.

use std::sync::Arc;

use super::fold::SMALL;
use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    // Whatever is made of constants has a recipe, and what is worth making a weight has it as its key.
    let (mut recipes, mut keys): (Vec<Option<WeightKey>>, Vec<Option<WeightKey>>) = Default::default();
    for node in &schedule.nodes {
        let inputs: Option<Vec<WeightKey>> = node.inputs.iter().map(|input| recipes[input.node]).collect();
        let recipe = match &node.op {
            Op::Constant(constant) => Some(constant.key),
            _ => inputs.filter(|_| node.is_computed()).map(|inputs| node.weight_key(&inputs)),
        };
        recipes.push(recipe);
        let follows_weights = node.inputs.iter().all(|input| keys[input.node].is_some());
        let is_weight = || !node.is_computed() || node.is_precomputed || follows_weights && keeps_size(node, schedule);
        keys.push(recipe.filter(|_| is_weight()));
    }
    let varying = schedule.nodes.iter().zip(&keys).filter(|(_, key)| key.is_none());
    let mut read_by_runs = vec![false; keys.len()];
    for operand in varying.flat_map(|(node, _)| node.operands()).chain(schedule.results()) {
        read_by_runs[operand.node] = true;
    }
    // Last first, so that each is extracted while the nodes before it are still whole.
    for id in (0..keys.len()).rev() {
        if let Some(key) = keys[id].filter(|_| read_by_runs[id] && schedule.nodes[id].is_computed()) {
            let whole = Operand { node: id, layout: Layout::contiguous(&schedule.nodes[id].shape) };
            schedule.nodes[id].op = Op::Derived(Arc::new(Derived { key, schedule: schedule.extract(&whole) }));
            schedule.nodes[id].inputs.clear();
        }
    }
    Ok(())
}

/// A slice or a broadcast of a weight, or a few rows picked or mixed from it, tends to follow the
/// input's shape. Each shape would then upload the weight again, and keep a copy of its own.
fn keeps_size(node: &Node, schedule: &Schedule) -> bool {
    let slices = node.inputs.iter().any(|input| {
        let len = schedule.nodes[input.node].len();
        len > SMALL && (input.layout.distinct_len() < len || node.inputs.len() > 1 && node.len() < len)
    });
    let held = node.inputs.iter().filter(|input| !schedule.nodes[input.node].is_count());
    let grows = node.len() > held.map(|input| input.layout.distinct_len()).fold(0, usize::saturating_add);
    !slices && !grows
}
