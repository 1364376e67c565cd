//! Moves a map into the kernel that computes one of its inputs.

use crate::error::Result;
use crate::graph::{Epilogue, Expr, Node, Op, Operand, Program, Term};
use crate::kernels::capabilities::Capabilities;
use crate::tensor::Layout;

pub(super) fn run(program: &mut Program, capabilities: &Capabilities) -> Result<()> {
    let uses = program.use_counts();
    for id in 0..program.nodes.len() {
        let map = &program.nodes[id];
        let Op::Map(expr) = &map.op else { continue };
        let fused = map.inputs.iter().enumerate().rev().find_map(|(index, input)| {
            let producer = &program.nodes[input.node];
            let epilogue = match uses[input.node] {
                _ if !takes_epilogue(producer, expr) => None,
                1 => of_values(producer, expr, &map.inputs, index),
                2 if finishes_neighbours(producer) => of_pairs(producer, expr, &map.inputs, index),
                _ => None,
            }?;
            // The map's place in the order is the one where all of its inputs are ready.
            Some(Node { epilogue: Some(epilogue), dtype: map.dtype, ..producer.clone() })
                .filter(|fused| fused.operands().count() + RESERVED <= capabilities.storage_buffers)
        });
        if let Some(fused) = fused {
            program.fuse(id, fused);
        }
    }
    Ok(())
}

/// Bindings beside the operands: the result, and the status word or partial results.
const RESERVED: usize = 2;

fn takes_epilogue(producer: &Node, expr: &Expr) -> bool {
    producer.is_computed()
        && !matches!(producer.op, Op::Map(_) | Op::Concat { .. } | Op::Update { .. } | Op::Sort { .. } | Op::Custom { .. })
        && producer.epilogue.is_none()
        // Over all the values that a thread finishes, loops could pass lavapipe's limit on their trips.
        && expr.loops() == 0
}

/// Whether each thread of its kernel ends with two or four neighbouring values.
fn finishes_neighbours(producer: &Node) -> bool {
    match producer.op {
        Op::Normalize(_) => producer.inputs[0].layout.has_vector_rows(4),
        Op::Fourier(_) => producer.shape.last() == Some(&2),
        _ => producer.is_product_by_rows(),
    }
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

/// For a map that reads each value with its neighbour, as a rotation does, or that joins the two, as a gate does.
fn of_pairs(producer: &Node, expr: &Expr, inputs: &[Operand], own: usize) -> Option<Epilogue> {
    let (len, pairs) = (producer.len(), Layout::contiguous(&[producer.len() / 2, 2]));
    let joins_pairs = inputs[own].layout.len() < len;
    let views = match joins_pairs {
        true => [pairs.narrowed(1, 0..1), pairs.narrowed(1, 1..2)],
        false => [pairs.clone(), pairs.stepped(1, -1)],
    };
    let is = |index: usize, view: &Layout| {
        inputs[index].node == inputs[own].node && inputs[index].layout.merged() == view.merged()
    };
    let neighbour = (0..inputs.len()).find(|&other| len > 0 && is(own, &views[0]) && is(other, &views[1]))?;
    let (mut expr, mut inputs) = (expr.clone(), inputs.to_vec());
    for (index, term) in [(own, Term::Result), (neighbour - usize::from(neighbour > own), Term::Neighbour)] {
        expr.replace_input(index, &term);
        inputs.remove(index);
    }
    Some(Epilogue { expr, inputs, store: Layout::contiguous(&[views[0].len()]), joins_pairs })
}
