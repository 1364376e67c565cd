//! Computes small constant expressions on the host, and turns single numbers into scalars.

use super::prelude::*;

/// Larger constants are never read on the host: see the `precompute` pass.
pub(super) const SMALL: usize = 4096;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    for id in 0..schedule.nodes.len() {
        if let Some(constant) = fold(schedule, &schedule.nodes[id])? {
            (schedule.nodes[id].op, schedule.nodes[id].inputs) = (Op::Constant(constant), Vec::new());
        }
        let (earlier, rest) = schedule.nodes.split_at_mut(id);
        inline_scalars(&mut rest[0], earlier)?;
    }
    Ok(())
}

fn constant_within(node: &Node, len: usize) -> Option<&Constant> {
    match &node.op {
        Op::Constant(constant) if constant.len() <= len => Some(constant),
        _ => None,
    }
}

fn fold(schedule: &Schedule, node: &Node) -> Result<Option<Constant>> {
    let is_small = node.len() <= SMALL && node.inputs.iter().all(|input| input.layout.len() <= SMALL);
    if !node.op.folds() || !is_small || node.is_custom() {
        return Ok(None);
    }
    let constants = node.inputs.iter().map(|input| constant_within(&schedule.nodes[input.node], SMALL));
    let Some(constants) = constants.collect::<Option<Vec<&Constant>>>() else { return Ok(None) };
    let arrays: Vec<Tensor> = constants.iter().map(|constant| constant.read()).collect::<Result<_>>()?;
    let keys: Vec<WeightKey> = constants.iter().map(|constant| constant.key).collect();
    Ok(Some(Constant::folded(schedule.evaluate(node, &arrays)?, node.weight_key(&keys))))
}

/// A scalar takes no binding, so more of a chain fits in one dispatch.
fn inline_scalars(node: &mut Node, earlier: &[Node]) -> Result<()> {
    let Op::Map(expr) = &mut node.op else { return Ok(()) };
    for index in (0..node.inputs.len()).rev() {
        let constant = constant_within(&earlier[node.inputs[index].node], 1);
        if let Some(constant) = constant.filter(|constant| constant.len() == 1) {
            expr.replace_input(index, &Term::Scalar(constant.read()?.get(0).to_bits(constant.dtype())));
            node.inputs.remove(index);
        }
    }
    Ok(())
}
