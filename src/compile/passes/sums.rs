//! Moves a map into the one sum that reads it, so that its terms are never stored.

use std::cmp::Reverse;

use super::prelude::*;
use crate::support::IS_WEB_CORE;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    if IS_WEB_CORE {
        return Ok(());
    }
    let uses = schedule.use_counts();
    for id in 0..schedule.nodes.len() {
        let fused = with_map(schedule, &schedule.nodes[id], &uses);
        if let Some(fused) = fused.filter(|own| own.bindings() <= capabilities.storage_buffers) {
            schedule.fuse(id, fused);
        }
    }
    Ok(())
}

fn with_map(schedule: &Schedule, sum: &Node, uses: &[usize]) -> Option<Node> {
    let terms = sum.inputs.first().filter(|own| matches!(sum.op, Op::Reduce(Reduction::Sum)) && uses[own.node] == 1)?;
    let Node { op: Op::Map(expr), inputs, dtype: DType::F32, .. } = &schedule.nodes[terms.node] else { return None };
    if expr.loops() > 0 || terms.layout.len() == 0 || terms.layout.len() > terms.layout.distinct_len() {
        return None;
    }
    let seen = |input: &Operand| Some(input.viewed(terms.layout.through(&input.layout)?.reshaped(terms.shape())?));
    let (mut inputs, mut expr) = (inputs.iter().map(seen).collect::<Option<Vec<_>>>()?, expr.clone());
    // The threads follow the way in which the first input lies.
    let largest = (0..inputs.len()).min_by_key(|&own| Reverse(inputs[own].layout.distinct_len()))?;
    inputs.swap(0, largest);
    for step in &mut expr.steps {
        match &mut step.term {
            Term::Input(input) if *input == 0 || *input == largest => *input = largest - *input,
            _ => {}
        }
    }
    Some(Node { op: MapReduce(expr).into(), inputs, ..sum.clone() })
}
