//! Weight precomputation: takes work on large weights out of the run, to be done once on the device.

use std::sync::Arc;

use super::fold::SMALL;
use super::packed_bytes;
use super::prelude::*;
use crate::support::order::sort_indices;

/// The elements of the weights that one schedule gives. All that they are made of is on the device at once.
const MOST_TOGETHER: usize = 2 << 20;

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
    let is_wanted = |&id: &usize| keys[id].is_some() && read_by_runs[id] && schedule.nodes[id].is_computed();
    let mut wanted = Vec::from_iter((0..keys.len()).filter(is_wanted));
    let (groups, packs) = (groups(schedule, &wanted), packed_bytes::wanted(schedule));
    wanted.iter().for_each(|&id| schedule.nodes[id].packs_bytes = packs[id]);
    sort_indices(&mut wanted, |id| groups[id]);
    let mut rest = &wanted[..];
    while let [first, others @ ..] = rest {
        let mut elements = schedule.nodes[*first].len();
        let fits = |&&id: &&usize| {
            elements += schedule.nodes[id].len();
            groups[id] == groups[*first] && elements <= MOST_TOGETHER
        };
        let group;
        (group, rest) = rest.split_at(1 + others.iter().take_while(fits).count());
        let shared = Arc::new(schedule.extract(group));
        for (output, &id) in group.iter().enumerate() {
            let key = WeightKey::of(&(keys[id].expect("it is a weight"), packs[id]));
            schedule.nodes[id].op = Op::Derived(Arc::new(Derived { key, schedule: Arc::clone(&shared), output }));
            schedule.nodes[id].inputs.clear();
        }
    }
    Ok(())
}

/// For each node, a number that those `wanted` have in common which share some work. It is a union-find.
fn groups(schedule: &Schedule, wanted: &[usize]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut id: usize) -> usize {
        while parents[id] != id {
            parents[id] = parents[parents[id]];
            id = parents[id];
        }
        id
    }
    let (needed, mut parents) = (schedule.needed_by(wanted.iter().copied()), Vec::from_iter(0..schedule.nodes.len()));
    for (id, node) in schedule.nodes.iter().enumerate().filter(|&(id, _)| needed[id]) {
        for input in node.inputs.iter().filter(|input| schedule.nodes[input.node].is_computed()) {
            let earlier = root(&mut parents, input.node);
            parents[earlier] = id;
        }
    }
    (0..parents.len()).map(|id| root(&mut parents, id)).collect()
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
