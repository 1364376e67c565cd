//! Multiplies by only the entries of a weight that is mostly zeros.
//!
//! That takes a look at the weights, which may have to wait for them. So a session asks for the [`candidates`]
//! and has them [rewritten](rewrite), before the other passes run.

use super::prelude::*;

// Picoseconds on an H100, which has this many compute units.
const UNITS: f64 = 128.0;
/// To read a byte of a weight.
const BYTE: f64 = 0.37;
/// For a multiply-add of a dense matmul, without tensor cores and with them.
const MULTIPLY_ADD: [f64; 2] = [0.048, 0.009];
/// For a sparse matmul to take an entry, and then each element of that entry's row.
const ENTRY: f64 = 3.5;
const ELEMENT: f64 = 0.45;
/// To move an element of the dense operand or the result to where the kernel wants it.
const TRANSPOSED: f64 = 10.0;
/// The least that is worth a further dispatch.
const LEAST_GAIN: f64 = 5e6;

/// A matmul by a weight, which would be faster as a sparse matrix if that had no more than `most_entries`.
pub(crate) struct Candidate {
    id: NodeId,
    input: usize,
    pub weight: Constant,
    /// Of the sparse matrix, whose columns are what the matmul sums over.
    pub shape: [usize; 2],
    /// Whether the weight lies column by column of that.
    pub is_transposed: bool,
    pub most_entries: usize,
}

pub(crate) fn candidates(schedule: &Schedule, capabilities: &Capabilities) -> Vec<Candidate> {
    let (needed, constant) = (schedule.needed_by(schedule.results().map(|result| result.node)), schedule.constants());
    let matmuls =
        (0..needed.len()).filter(|&id| needed[id] && !constant[id] && matches!(schedule.nodes[id].op, Op::MatMul(_)));
    matmuls.filter_map(|id| (0..2).find_map(|input| candidate(schedule, id, input, capabilities))).collect()
}

fn candidate(schedule: &Schedule, id: NodeId, input: usize, capabilities: &Capabilities) -> Option<Candidate> {
    let (node, operand) = (&schedule.nodes[id], &schedule.nodes[id].inputs[input]);
    let Op::Constant(weight) = &schedule.nodes[operand.node].op else { return None };
    let (batch, matrix) = operand.layout.split_at(operand.layout.rank() - 2);
    let matrix = matrix.permuted(&[input, 1 - input]);
    let is_transposed = [[0, 1], [1, 0]].iter().position(|order| matrix.permuted(order).is_whole(weight.len()))? == 1;
    let is_plain = weight.dtype().is_float() && weight.format().is_none_or(|format| format.block_len() == 1);
    if !is_plain || batch.distinct_len() != 1 || node.len() == 0 {
        return None;
    }
    let (shape, width) = ([matrix.shape[0], matrix.shape[1]], (node.len() / matrix.shape[0]) as f64);
    let is_half = capabilities.cooperative.is_some() && (schedule.half_precision || node.dtype.size() == 2);
    // Few rows cost no more than the reading, and more are padded to a tile.
    let padded = if width > FEW_ROWS as f64 { width.max(32.0) } else { 0.0 };
    let multiplying = weight.len() as f64 * padded * MULTIPLY_ADD[usize::from(is_half)];
    let dense = multiplying + weight.bytes_of(weight.len()) as f64 * BYTE;
    let overhead =
        (shape[0] + shape[1]) as f64 * width * TRANSPOSED + LEAST_GAIN * capabilities.compute_units as f64 / UNITS;
    let most_entries = ((dense - overhead) / (ENTRY + width * ELEMENT)) as usize;
    (most_entries > 0).then(|| Candidate { id, input, weight: weight.clone(), shape, is_transposed, most_entries })
}

/// `found` are in the order of [`candidates`].
pub(crate) fn rewrite(schedule: &mut Schedule, found: &[(Candidate, SparseMatrix)]) {
    let mut found = found.iter().peekable();
    schedule.rebuild(|schedule, id, node| {
        let sparse = found.next_if(|(candidate, _)| candidate.id == id);
        sparse
            .and_then(|(own, matrix)| matmul(schedule, &node, own.input, matrix))
            .unwrap_or_else(|| schedule.push(node))
    });
}

/// A weight on the right gives the transpose of the matmul that has it on the left.
fn matmul(schedule: &mut Schedule, node: &Node, input: usize, matrix: &SparseMatrix) -> Option<Operand> {
    let rank = node.shape.len();
    let order: Vec<usize> = (0..rank - 2).chain([rank - 2 + input, rank - 1 - input]).collect();
    let transposed = |x: &Operand| x.viewed(x.layout.permuted(&order));
    let matmul = schedule.spmm(matrix, &transposed(&node.inputs[1 - input]), node.dtype, node.origin).ok()?;
    Some(transposed(&matmul))
}
