//! Matmuls by a packed weight on integer dot products.

use super::{FEW_ROWS, Gemm, staging};
use crate::kernels::prelude::*;
use crate::kernels::{Feature, Schedule, Storage};

/// The elements of a row that share a scale, and the words that `shaders/quantize_rows.wgsl` leaves for them.
const BLOCK: usize = 32;
const WORDS: usize = 12;

impl Gemm {
    /// Whether its second operand is one matrix or is picked from, and its columns are whole blocks of integer codes.
    pub fn suits_integer_dots(node: &Node, schedule: &Schedule, capabilities: &Capabilities) -> bool {
        let (rows, weight) = (&node.inputs[0].layout, &node.inputs[1]);
        let Op::Constant(constant) = &schedule.nodes[weight.node].op else { return false };
        let (batch, matrix) = weight.layout.split_at(weight.layout.rank() - 2);
        let columns = weight.layout.permuted(&axes::moving(batch.rank(), batch.rank() + 1, batch.rank() + 2));
        constant
            .format()
            .is_some_and(|format| format.has_integer_codes() && columns.has_vector_rows(format.block_len().max(BLOCK)))
            && (batch.distinct_len() == 1 || matches!(node.op, Op::IndexedMatMul(_)))
            && matrix.shape[1] > FEW_ROWS
            && rows.len() / BLOCK * WORDS <= capabilities.binding_elements(DType::U32)
    }
}

/// The launches of `multiply`, on a first operand that an earlier one rounds. A row that is broadcast is rounded once.
pub(super) fn rounding_first(site: &Site, multiply: impl FnOnce(BufferView) -> Result<Launches>) -> Result<Launches> {
    let all = site.input(0);
    let (starts, row) = all.layout.split_at(all.layout.rank() - 1);
    let rows =
        BufferView { layout: Layout::from_axes(starts.distinct().axes().chain(row.axes()), starts.offset), ..all };
    let (blocks, storage) = (rows.layout.len() / BLOCK, Storage::of(DType::U32, site.capabilities));
    let words = BufferView { target: Target::Rounded, storage, layout: Layout::contiguous(&[blocks * WORDS]) };
    let layout = Layout::contiguous(&rows.layout.shape).broadcast(&all.layout.shape).expect("it did so before");
    let mut launches = multiply(BufferView { layout, ..words })?;
    let mut quantize = staging::by_blocks(template!("quantize_rows"), &rows, [BLOCK, THREADS], &words);
    quantize.summary += " to i8";
    quantize.shader.needs = Some(Feature::IntegerDots);
    launches.list.insert(0, quantize);
    launches.scratch.push(words);
    Ok(launches)
}

/// The numbers that the 8 bits of each element stand for.
pub(super) fn rounded(rows: &Array) -> Vec<Scalar> {
    let round = |block: &[Scalar]| {
        let scale = block.iter().map(|x| x.float().abs()).fold(1e-35, f64::max) / 127.0;
        Vec::from_iter(block.iter().map(|x| Scalar::Float((x.float() / scale).round() * scale)))
    };
    rows.chunks(BLOCK).flat_map(round).collect()
}
