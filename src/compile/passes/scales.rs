//! Folds a constant scale for each channel, such as a batch norm's, into the weight before it.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    // A scaled weight may leave the range of an f16.
    if schedule.half_precision {
        return Ok(());
    }
    let (uses, constant) = (schedule.use_counts(), schedule.constants());
    let found: Vec<Option<Scaling>> =
        schedule.nodes.iter().map(|node| find(schedule, node, &uses, &constant)).collect();
    schedule.rebuild(|schedule, id, node| match found[id] {
        Some(scaling) => fold(schedule, &node, scaling),
        None => schedule.push(node),
    });
    Ok(())
}

/// Which input of the multiplying map leads to the matmul, and which of the map that adds a bias, if any.
#[derive(Clone, Copy)]
struct Scaling {
    along: usize,
    through_bias: Option<usize>,
}

fn find(schedule: &Schedule, node: &Node, uses: &[usize], constant: &[bool]) -> Option<Scaling> {
    // The input of a map that is joined to a constant for each channel, and its node.
    let joined = |node: &Node, function| -> Option<(usize, NodeId)> {
        let (own, args) = applied(node)?;
        let [Arg::Tensor(a), Arg::Tensor(b)] = args[..] else { return None };
        let along = usize::from(constant[a.node]);
        let (x, vector) = if along == 0 { (a, b) } else { (b, a) };
        let is_vector = constant[vector.node]
            && vector.layout.distinct_len() == *node.shape.last()?
            && channels(vector).distinct_len() > 1;
        let is_private =
            uses[x.node] == 1 && schedule.is_whole(x) && schedule.nodes[x.node].shape.last() == node.shape.last();
        (own == function && node.dtype == DType::F32 && is_vector && is_private).then_some((along, x.node))
    };
    let (along, scaled) = joined(node, Function::Mul)?;
    let bias = joined(&schedule.nodes[scaled], Function::Add);
    let product = &schedule.nodes[bias.map_or(scaled, |(_, product)| product)];
    let weight = product.inputs.get(1).filter(|weight| constant[weight.node] && !constant[scaled])?;
    let foldable = match product.op {
        _ if product.multiplies_bytes() => false,
        Op::MatMul(_) => weight.layout.split_at(weight.layout.rank() - 2).0.distinct_len() == 1,
        _ => matches!(product.op, Op::Conv(_) | Op::Pool(_)),
    };
    // A convolution's channels are its groups times its columns.
    let is_own = |axis: usize| weight.shape()[axis] == 1 || weight.layout.strides[axis] != 0;
    let has_own_channels = is_own(weight.layout.rank() - 1) && (is_own(0) || !matches!(product.op, Op::Conv(_)));
    // A weight that is read elsewhere would be on the device twice.
    let is_all_of_it = weight.layout.distinct_len() == schedule.nodes[weight.node].len();
    (foldable && !schedule.nodes[weight.node].is_packed() && has_own_channels && is_all_of_it && uses[weight.node] == 1)
        .then_some(Scaling { along, through_bias: bias.map(|(along, _)| along) })
}

fn times(schedule: &mut Schedule, x: &Operand, scale: &Operand, origin: Origin) -> Operand {
    let distinct = x.viewed(x.layout.distinct());
    let scale = scale.viewed(scale.layout.broadcast(distinct.shape()).expect("a scale for each channel"));
    let scaled = schedule.apply(Function::Mul, &[distinct, scale].map(Argument::Tensor), DType::F32, origin);
    schedule.nodes[scaled.node].is_precomputed = true;
    scaled.viewed(scaled.layout.broadcast(x.shape()).expect("it has the shape of what was not broadcast"))
}

fn fold(schedule: &mut Schedule, map: &Node, Scaling { along, through_bias }: Scaling) -> Operand {
    let scale = map.inputs[1 - along].viewed(channels(&map.inputs[1 - along]));
    let before = schedule.nodes[map.inputs[along].node].clone();
    let mut product = through_bias.map_or(before.clone(), |along| schedule.nodes[before.inputs[along].node].clone());
    let by_group = match (&product.op, product.inputs[1].shape()) {
        (Op::Conv(_), &[groups, _, n]) => {
            scale.viewed(scale.layout.reshaped(&[groups, 1, n]).expect("a vector can be split"))
        }
        _ => scale.clone(),
    };
    product.inputs[1] = times(schedule, &product.inputs[1], &by_group, map.origin);
    product.fused.extend(map.origins());
    let product = schedule.push(product);
    let Some(along) = through_bias else { return product };
    let mut sum = before;
    sum.inputs[along].node = product.node;
    sum.inputs[1 - along] = times(schedule, &sum.inputs[1 - along], &scale, map.origin);
    schedule.push(sum)
}
