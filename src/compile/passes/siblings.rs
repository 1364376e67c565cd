//! Merges the products of one tensor with several weights, such as attention's queries, keys and
//! values, into one wider product. Their biases merge with them.

use std::collections::HashMap;

use super::pattern::{Side, arguments, channels};
use crate::error::Result;
use crate::graph::{Argument, Expr, Function, Node, NodeId, Op, Operand, Origin, Program, Term};
use crate::kernels::capabilities::Capabilities;
use crate::tensor::Layout;

/// A product, as far as the end of its bias.
#[derive(Clone)]
struct Sibling {
    end: NodeId,
    weight: Operand,
    bias: Option<Operand>,
    origins: [Origin; 2],
}

pub(super) fn run(program: &mut Program, capabilities: &Capabilities) -> Result<()> {
    let families = find(program, capabilities);
    if families.is_empty() {
        return Ok(());
    }
    // A weight may be computed after its eldest sibling, so all that is constant moves to the front.
    let (constant, old) = (program.constants(), std::mem::take(&mut program.nodes));
    let order = (0..old.len()).filter(|&id| constant[id]).chain((0..old.len()).filter(|&id| !constant[id]));
    let mut moved: HashMap<NodeId, Operand> = HashMap::new();
    let follow = |program: &mut Program, moved: &mut HashMap<NodeId, Operand>, operand: &mut Operand| {
        program.follow(operand, moved.get_mut(&operand.node).expect("a node comes after those that it reads"));
    };
    for id in order {
        let mut node = old[id].clone();
        if moved.contains_key(&id) {
            continue;
        }
        node.operands_mut().for_each(|operand| follow(program, &mut moved, operand));
        if let Some(mut family) = families.get(&id).cloned() {
            for sibling in &mut family {
                sibling
                    .bias
                    .iter_mut()
                    .chain([&mut sibling.weight])
                    .for_each(|operand| follow(program, &mut moved, operand));
            }
            moved.extend(merge(program, &node, &family));
        }
        moved.entry(id).or_insert_with(|| program.push(node));
    }
    program.change_results(|program, result| follow(program, &mut moved, result));
    Ok(())
}

/// Each family that is worth merging, by its first product.
fn find(program: &Program, capabilities: &Capabilities) -> HashMap<NodeId, Vec<Sibling>> {
    let (uses, constant) = (program.use_counts(), program.constants());
    let mut mapped_by = vec![None; program.nodes.len()];
    for (id, node) in program.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::Map(_))) {
        node.inputs.iter().for_each(|input| mapped_by[input.node] = Some(id));
    }
    let mut families: HashMap<&Operand, (NodeId, Vec<Sibling>)> = HashMap::new();
    for (id, node) in program.nodes.iter().enumerate() {
        let (Op::MatMul, [x, weight]) = (&node.op, &node.inputs[..]) else { continue };
        let (batch, matrix) = weight.layout.split_at(weight.layout.rank() - 2);
        // A weight that is read elsewhere would be on the device twice.
        let is_own =
            constant[weight.node] && uses[weight.node] == 1 && matrix.len() == program.nodes[weight.node].len();
        if constant[id]
            || !is_own
            || program.nodes[weight.node].is_packed()
            || batch.distinct_len() != 1
            || program.dtype(weight) != node.dtype
            || node.len() == 0
        {
            continue;
        }
        let bias = |end: NodeId| {
            let [Side::Tensor(a), Side::Tensor(b)] = arguments(&program.nodes[end], Function::Add)? else {
                return None;
            };
            let (sums, bias) = if a.node == id { (a, b) } else { (b, a) };
            let vector = channels(bias);
            let is_bias = constant[bias.node]
                && vector.rank() == 1
                && vector.len() == matrix.shape[1]
                && vector.distinct_len() == bias.layout.distinct_len();
            (is_bias && uses[id] == 1 && program.is_whole(sums)).then(|| (end, Some(bias.viewed(vector))))
        };
        let (end, bias) = mapped_by[id].and_then(bias).unwrap_or((id, None));
        let weight = weight.viewed(Layout { offset: batch.offset, ..matrix });
        let origins = [node.origin, program.nodes[end].origin];
        families.entry(x).or_insert((id, Vec::new())).1.push(Sibling { end, weight, bias, origins });
    }
    let is_worth_it = |(first, family): &(NodeId, Vec<Sibling>)| {
        let product = &program.nodes[*first];
        let columns: usize = family.iter().map(|sibling| sibling.weight.shape()[1]).sum();
        let rows = usize::max(product.len() / family[0].weight.shape()[1], family[0].weight.shape()[0]);
        // A map that was the epilogue of one sibling needs a dispatch of its own.
        let lost = family.iter().filter(|sibling| mapped_by[sibling.end].is_some()).count();
        family.len() > 1 + lost && rows.saturating_mul(columns) <= capabilities.binding_elements(product.dtype)
    };
    families.into_values().filter(is_worth_it).collect()
}

/// Gives each sibling's columns of the merged product.
fn merge(program: &mut Program, first: &Node, family: &[Sibling]) -> Vec<(NodeId, Operand)> {
    let (dtype, origin, last) = (first.dtype, first.origin, first.shape.len() - 1);
    let width = |sibling: &Sibling| sibling.weight.shape()[1];
    let shape = [&first.shape[..last], &[family.iter().map(width).sum()]].concat();
    let join = |program: &mut Program, parts: Vec<Operand>, spread: &[usize]| {
        let axis = parts[0].layout.rank() - 1;
        let joined = Node::new(Op::Concat { axis }, parts, dtype, &spread[spread.len() - 1 - axis..], origin);
        let joined = program.push(Node { is_settled: true, ..joined });
        joined.viewed(joined.layout.broadcast(spread).expect("these are its last axes"))
    };
    let weights = family.iter().map(|sibling| sibling.weight.clone()).collect();
    let weight = join(program, weights, &[&first.inputs[1].shape()[..last], &shape[last..]].concat());
    let mut merged = program.push(Node::new(Op::MatMul, vec![first.inputs[0].clone(), weight], dtype, &shape, origin));
    program.nodes[merged.node].fused = family.iter().flat_map(|sibling| sibling.origins).collect();
    if family.iter().any(|sibling| sibling.bias.is_some()) {
        let zeros = |sibling| {
            Node::new(Op::Map(Expr::of(Term::Scalar(0), dtype)), Vec::new(), dtype, &[width(sibling)], origin)
        };
        let biases =
            family.iter().map(|sibling| sibling.bias.clone().unwrap_or_else(|| program.push(zeros(sibling)))).collect();
        let bias = join(program, biases, &shape);
        merged = program.apply(Function::Add, &[merged, bias].map(Argument::Tensor), dtype, origin);
    }
    let mut end = 0;
    let columns = |sibling: &Sibling| {
        end += width(sibling);
        (sibling.end, merged.viewed(merged.layout.narrowed(last, end - width(sibling)..end)))
    };
    family.iter().map(columns).collect()
}
