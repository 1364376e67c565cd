//! Moves a map into the kernel that computes one of its inputs.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    let uses = schedule.use_counts();
    for id in 0..schedule.nodes.len() {
        let map = &schedule.nodes[id];
        let Op::Map(expr) = &map.op else { continue };
        let fused = map.inputs.iter().enumerate().rev().find_map(|(index, input)| {
            let producer = &schedule.nodes[input.node];
            // Over all the values that a thread ends with, loops could pass the limit on its trips.
            let fusion = producer.properties().filter(|_| producer.epilogue.is_none() && expr.loops() == 0)?.fusion;
            let epilogue = match (uses[input.node], fusion) {
                (1, Fusion::Elements | Fusion::Pairs) => of_values(producer, expr, &map.inputs, index),
                (2, Fusion::Pairs) => of_pairs(producer, expr, &map.inputs, index),
                _ => None,
            }?;
            // The map's place in the order is the one where all of its inputs are ready.
            Some(Node { epilogue: Some(epilogue), dtype: map.dtype, ..producer.clone() })
                .filter(|fused| fused.bindings() <= capabilities.storage_buffers)
        });
        if let Some(fused) = fused {
            schedule.fuse(id, fused);
        }
    }
    Ok(())
}

/// For a map that reads each value once, in any order.
fn of_values(producer: &Node, expr: &Expr, inputs: &[Operand], index: usize) -> Option<Epilogue> {
    let store = inputs[index].layout.inverse(producer.len())?;
    let (mut expr, mut others) = (expr.clone(), inputs.to_vec());
    expr.replace_input(index, &Term::Result);
    others.remove(index);
    let reordered = |other: &Operand| Some(other.viewed(store.through(&other.layout)?));
    Some(Epilogue { expr, inputs: others.iter().map(reordered).collect::<Option<_>>()?, store, joins_pairs: false })
}

/// For a map that reads each value with its neighbour, as RoPE does, or that joins the two, as a gate does.
fn of_pairs(producer: &Node, expr: &Expr, inputs: &[Operand], own: usize) -> Option<Epilogue> {
    let (neighbour, len) = (neighbour_of(inputs, own, producer.len())?, inputs[own].layout.len());
    let (mut expr, mut inputs) = (expr.clone(), inputs.to_vec());
    for (index, term) in [(own, Term::Result), (neighbour - usize::from(neighbour > own), Term::Neighbour)] {
        expr.replace_input(index, &term);
        inputs.remove(index);
    }
    Some(Epilogue { expr, inputs, store: Layout::contiguous(&[len]), joins_pairs: len < producer.len() })
}
