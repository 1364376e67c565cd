//! Multiplies by only the entries of a weight that is mostly zeros.
//!
//! That takes a look at the weights, which may have to wait for them. So a session asks for the [`candidates`]
//! and has them [rewritten](rewrite), before the other passes run.

use crate::graph::{FEW_ROWS, Node, NodeId, Op, Operand, Program};
use crate::kernels::capabilities::Capabilities;
use crate::tensor::{Constant, SparseMatrix};

// Picoseconds on an H100, which has this many compute units.
const UNITS: f64 = 128.0;
/// To read a byte of a weight.
const BYTE: f64 = 0.37;
/// For a multiply-add of a dense product, without tensor cores and with them.
const MULTIPLY_ADD: [f64; 2] = [0.048, 0.009];
/// For a sparse product to take an entry, and then each element of that entry's row.
const ENTRY: f64 = 3.5;
const ELEMENT: f64 = 0.45;
/// To move an element of the dense side or the result to where the kernel wants it.
const TRANSPOSED: f64 = 10.0;
/// The least that is worth a further dispatch.
const LEAST_GAIN: f64 = 5e6;

/// A product by a weight, which would be faster as a sparse matrix if that had no more than `most_entries`.
pub(crate) struct Candidate {
    id: NodeId,
    side: usize,
    pub weight: Constant,
    /// Of the sparse matrix, whose columns are what the product sums over.
    pub shape: [usize; 2],
    /// Whether the weight lies column by column of that.
    pub is_transposed: bool,
    pub most_entries: usize,
}

pub(crate) fn candidates(program: &Program, capabilities: &Capabilities) -> Vec<Candidate> {
    let (needed, constant) = (program.needed_by(program.results().map(|result| result.node)), program.constants());
    let products =
        (0..needed.len()).filter(|&id| needed[id] && !constant[id] && matches!(program.nodes[id].op, Op::MatMul));
    products.filter_map(|id| (0..2).find_map(|side| candidate(program, id, side, capabilities))).collect()
}

fn candidate(program: &Program, id: NodeId, side: usize, capabilities: &Capabilities) -> Option<Candidate> {
    let (node, operand) = (&program.nodes[id], &program.nodes[id].inputs[side]);
    let Op::Constant(weight) = &program.nodes[operand.node].op else { return None };
    let (batch, matrix) = operand.layout.split_at(operand.layout.rank() - 2);
    let matrix = matrix.permuted(&[side, 1 - side]);
    let is_transposed = [[0, 1], [1, 0]].iter().position(|order| matrix.permuted(order).is_whole(weight.len()))? == 1;
    let is_plain = weight.dtype().is_float() && weight.format().is_none_or(|format| format.block_len() == 1);
    if !is_plain || batch.distinct_len() != 1 || node.len() == 0 {
        return None;
    }
    let (shape, width) = ([matrix.shape[0], matrix.shape[1]], (node.len() / matrix.shape[0]) as f64);
    let is_half = capabilities.cooperative.is_some() && (program.half_precision || node.dtype.size() == 2);
    // Few rows cost no more than the reading, and more are padded to a tile.
    let padded = if width > FEW_ROWS as f64 { width.max(32.0) } else { 0.0 };
    let multiplying = weight.len() as f64 * padded * MULTIPLY_ADD[usize::from(is_half)];
    let dense = multiplying + weight.bytes_of(weight.len()) as f64 * BYTE;
    let overhead =
        (shape[0] + shape[1]) as f64 * width * TRANSPOSED + LEAST_GAIN * capabilities.compute_units as f64 / UNITS;
    let most_entries = ((dense - overhead) / (ENTRY + width * ELEMENT)) as usize;
    (most_entries > 0).then(|| Candidate { id, side, weight: weight.clone(), shape, is_transposed, most_entries })
}

/// `found` are in the order of [`candidates`].
pub(crate) fn rewrite(program: &mut Program, found: &[(Candidate, SparseMatrix)]) {
    let mut found = found.iter().peekable();
    program.rebuild(|program, id, node| {
        let sparse = found.next_if(|(candidate, _)| candidate.id == id);
        sparse.and_then(|(own, matrix)| product(program, &node, own.side, matrix)).unwrap_or_else(|| program.push(node))
    });
}

/// A weight on the right gives the transpose of the product that has it on the left.
fn product(program: &mut Program, node: &Node, side: usize, matrix: &SparseMatrix) -> Option<Operand> {
    let rank = node.shape.len();
    let order: Vec<usize> = (0..rank - 2).chain([rank - 2 + side, rank - 1 - side]).collect();
    let turned = |x: &Operand| x.viewed(x.layout.permuted(&order));
    let product = program.sparse_product(matrix, &turned(&node.inputs[1 - side]), node.dtype, node.origin).ok()?;
    Some(turned(&product))
}
