//! Launches that leave a matmul's first operand in the form that its core reads.

use super::gemm::BatchedGemm;
use crate::kernels::prelude::*;
use crate::kernels::{Feature, Storage};

const SUB_BLOCK: usize = 16;
/// In a workgroup of `shaders/stage_rows.wgsl`.
const STAGING_THREADS: usize = 64;

/// For a shader whose threads each take a `block` of elements of some rows, by `shaders/parts/sixteen.wgsl`.
pub(super) fn by_blocks(
    template: Template,
    rows: &BufferView,
    [block, threads]: [usize; 2],
    to: &BufferView,
) -> Launch {
    let (len, (starts, row)) = (rows.layout.len(), rows.layout.split_at(rows.layout.rank() - 1));
    let (summary, lanes) =
        (format!("{} {:?}", rows.storage, rows.layout.shape), lanes_if(rows.layout.has_vector_rows(4)));
    let mut launch = Launch::new(template, summary, (len / block).div_ceil(threads), len, 2);
    launch.only_prepares = true;
    launch.define("lanes", lanes);
    launch.uniform("blocks", len / block);
    launch.uniform("blocks_in_row", row.len() / block);
    launch.stride("k_stride", row.strides[0]);
    launch.read("input", rows, lanes);
    launch.locate("row", &starts);
    launch.write(to, 4);
    launch
}

/// The sub-blocks of all rows, each of which has a vector in each plane.
pub(super) fn plane(gemm: &BatchedGemm) -> usize {
    (gemm.batches() * gemm.a.size).saturating_mul(gemm.k / SUB_BLOCK)
}

fn words(gemm: &BatchedGemm) -> usize {
    plane(gemm).saturating_mul(4 * if gemm.is_integer { 3 } else { 5 })
}

pub(super) fn fits(gemm: &BatchedGemm, capabilities: &Capabilities) -> bool {
    gemm.a.windows.is_none() && gemm.picks.is_none() && words(gemm) <= capabilities.binding_elements(DType::U32)
}

/// The launch for `shaders/matvec_staged.wgsl`. The first operand becomes what that leaves.
pub(super) fn stage(site: &Site, gemm: &mut BatchedGemm, norm_weight: Option<&BufferView>) -> Launch {
    let (storage, layout) = (Storage::of(DType::U32, site.capabilities), Layout::contiguous(&[words(gemm)]));
    let (staged, BatchedGemm { a, k, is_integer, .. }) =
        (BufferView { target: Target::Rounded, storage, layout }, gemm);
    let axes = a.batch.axes().chain([(a.size, a.outer_stride), (*k, a.k_stride)]);
    let rows = BufferView { layout: Layout::from_axes(axes, a.batch.offset), ..a.view };
    let mut launch = by_blocks(template!("stage_rows"), &rows, [SUB_BLOCK, STAGING_THREADS], &staged);
    launch.shader.needs = is_integer.then_some(Feature::IntegerDots);
    launch.define("is_integer", *is_integer);
    launch.define("normed", norm_weight.is_some());
    norm_weight.iter().for_each(|weight| launch.read("norm_weight", weight, 4));
    (a.batch, a.view) = (Layout::from_axes([(a.batch.len(), (a.size * *k) as isize)], 0), staged);
    launch
}
