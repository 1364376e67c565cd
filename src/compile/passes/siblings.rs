//! Merges the matmuls of one tensor with several weights, such as attention's queries, keys and
//! values, into one wider matmul. Their biases merge with them.

use std::collections::HashMap;

use super::prelude::*;

/// A matmul, as far as the end of its bias.
#[derive(Clone)]
struct Sibling {
    end: NodeId,
    weight: Operand,
    bias: Option<Operand>,
    origins: [Origin; 2],
}

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    let families = find(schedule, capabilities);
    if families.is_empty() {
        return Ok(());
    }
    // A weight may be computed after its eldest sibling, so all that is constant moves to the front.
    let (constant, old) = (schedule.constants(), std::mem::take(&mut schedule.nodes));
    let order = (0..old.len()).filter(|&id| constant[id]).chain((0..old.len()).filter(|&id| !constant[id]));
    let mut moved: HashMap<NodeId, Operand> = HashMap::new();
    let follow = |schedule: &mut Schedule, moved: &mut HashMap<NodeId, Operand>, operand: &mut Operand| {
        schedule.follow(operand, moved.get_mut(&operand.node).expect("a node comes after those that it reads"));
    };
    for id in order {
        let mut node = old[id].clone();
        if moved.contains_key(&id) {
            continue;
        }
        node.operands_mut().for_each(|operand| follow(schedule, &mut moved, operand));
        if let Some(mut family) = families.get(&id).cloned() {
            for sibling in &mut family {
                let operands = sibling.bias.iter_mut().chain([&mut sibling.weight]);
                operands.for_each(|operand| follow(schedule, &mut moved, operand));
            }
            moved.extend(merge(schedule, &node, &family));
        }
        moved.entry(id).or_insert_with(|| schedule.push(node));
    }
    schedule.change_results(|schedule, result| follow(schedule, &mut moved, result));
    Ok(())
}

/// Each family that is worth merging, by its first matmul.
fn find(schedule: &Schedule, capabilities: &Capabilities) -> HashMap<NodeId, Vec<Sibling>> {
    let (uses, constant) = (schedule.use_counts(), schedule.constants());
    let mut mapped_by = vec![None; schedule.nodes.len()];
    for (id, node) in schedule.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::Map(_))) {
        node.inputs.iter().for_each(|input| mapped_by[input.node] = Some(id));
    }
    // The first factor of a low-rank product is an adapter's. Plans without it share the weight beside it, which must stay apart.
    let mut is_factor = vec![false; schedule.nodes.len()];
    for node in schedule.nodes.iter().filter(|node| matches!(node.op, Op::MatMul(_))) {
        is_factor[node.inputs[0].node] |= constant[node.inputs[1].node];
    }
    let mut families: HashMap<&Operand, (NodeId, Vec<Sibling>)> = HashMap::new();
    for (id, node) in schedule.nodes.iter().enumerate() {
        let (Op::MatMul(_), [x, weight]) = (&node.op, &node.inputs[..]) else { continue };
        let (batch, matrix) = weight.layout.split_at(weight.layout.rank() - 2);
        // A weight that is read elsewhere would be on the device twice.
        let is_own =
            constant[weight.node] && uses[weight.node] == 1 && matrix.len() == schedule.nodes[weight.node].len();
        if constant[id]
            || !is_own
            || is_factor[id]
            || schedule.nodes[weight.node].is_packed()
            || batch.distinct_len() != 1
            || schedule.dtype(weight) != node.dtype
            || node.len() == 0
        {
            continue;
        }
        let bias = |end: NodeId| {
            let [Arg::Tensor(a), Arg::Tensor(b)] = arguments(&schedule.nodes[end], Function::Add)? else {
                return None;
            };
            let (sums, bias) = if a.node == id { (a, b) } else { (b, a) };
            let vector = channels(bias);
            let is_bias = constant[bias.node]
                && vector.rank() == 1
                && vector.len() == matrix.shape[1]
                && vector.distinct_len() == bias.layout.distinct_len();
            (is_bias && uses[id] == 1 && schedule.is_whole(sums)).then(|| (end, Some(bias.viewed(vector))))
        };
        let (end, bias) = mapped_by[id].and_then(bias).unwrap_or((id, None));
        let weight = weight.viewed(Layout { offset: batch.offset, ..matrix });
        let origins = [node.origin, schedule.nodes[end].origin];
        families.entry(x).or_insert((id, Vec::new())).1.push(Sibling { end, weight, bias, origins });
    }
    let is_worth_it = |(first, family): &(NodeId, Vec<Sibling>)| {
        let matmul = &schedule.nodes[*first];
        let columns: usize = family.iter().map(|sibling| sibling.weight.shape()[1]).sum();
        let rows = usize::max(matmul.len() / family[0].weight.shape()[1], family[0].weight.shape()[0]);
        // A map that was the epilogue of one sibling needs a dispatch of its own.
        let lost = family.iter().filter(|sibling| mapped_by[sibling.end].is_some()).count();
        family.len() > 1 + lost && rows.saturating_mul(columns) <= capabilities.binding_elements(matmul.dtype)
    };
    families.into_values().filter(is_worth_it).collect()
}

/// Gives each sibling's columns of the merged matmul.
fn merge(schedule: &mut Schedule, first: &Node, family: &[Sibling]) -> Vec<(NodeId, Operand)> {
    let (dtype, origin, last) = (first.dtype, first.origin, first.shape.len() - 1);
    let width = |sibling: &Sibling| sibling.weight.shape()[1];
    let shape = [&first.shape[..last], &[family.iter().map(width).sum()]].concat();
    let join = |schedule: &mut Schedule, parts: Vec<Operand>, spread: &[usize]| {
        let axis = parts[0].layout.rank() - 1;
        let joined = Node::new(Concat(axis).into(), parts, dtype, &spread[spread.len() - 1 - axis..], origin);
        let joined = schedule.push(Node { is_precomputed: true, ..joined });
        joined.viewed(joined.layout.broadcast(spread).expect("these are its last axes"))
    };
    let weights = family.iter().map(|sibling| sibling.weight.clone()).collect();
    let weight = join(schedule, weights, &[&first.inputs[1].shape()[..last], &shape[last..]].concat());
    let mut merged =
        schedule.push(Node::new(Gemm::default().into(), vec![first.inputs[0].clone(), weight], dtype, &shape, origin));
    schedule.nodes[merged.node].fused = family.iter().flat_map(|sibling| sibling.origins).collect();
    if family.iter().any(|sibling| sibling.bias.is_some()) {
        let zeros = |sibling| {
            Node::new(Op::Map(Expr::of(Term::Scalar(0), dtype)), Vec::new(), dtype, &[width(sibling)], origin)
        };
        let biases = family
            .iter()
            .map(|sibling| sibling.bias.clone().unwrap_or_else(|| schedule.push(zeros(sibling))))
            .collect();
        let bias = join(schedule, biases, &shape);
        merged = schedule.apply(Function::Add, &[merged, bias].map(Argument::Tensor), dtype, origin);
    }
    let mut end = 0;
    let columns = |sibling: &Sibling| {
        end += width(sibling);
        (sibling.end, merged.viewed(merged.layout.narrowed(last, end - width(sibling)..end)))
    };
    family.iter().map(columns).collect()
}
