//! Softmax and norms, on rows that fit in a workgroup's registers.

use super::builder::{THREADS, lanes_if};
use super::team::Team;
use super::{Kernel, Site};
use crate::graph::Normalizer;

/// The elements that a thread holds, unless the row is too long for that.
const HELD: usize = 16;

pub(super) fn lower(site: &Site, normalizer: Normalizer) -> Kernel {
    let input = site.input(0);
    let (rows, row) = input.layout.split_at(input.layout.rank() - 1);
    let (length, stride) = (row.shape[0], row.strides[0]);
    let lanes = lanes_if(input.layout.has_vector_rows(4));
    let held = length.div_ceil(THREADS).next_power_of_two().max(HELD);
    let team = match rows.merged().strides.last() {
        Some(1) if stride != 1 => Team::interleaved(length.div_ceil(held), 1),
        // Even a short row gets a few threads, so that neighbours read neighbours.
        _ => Team::side_by_side(length.div_ceil(held).max((length / lanes).min(4))),
    };

    let summary = format!("{} {} {:?}", normalizer.name(), input.dtype(), site.node.shape);
    let mut kernel = Kernel::new("normalize", summary, rows.len().div_ceil(team.per_group()), site.node.len(), 2);
    kernel.fact("kind", normalizer.name());
    kernel.fact("chunks", held / lanes);
    kernel.param("rows", rows.len());
    kernel.param("length", length);
    kernel.stride("stride", stride);
    kernel.param("epsilon", normalizer.epsilon().to_bits() as usize);
    team.pass_to(&mut kernel, site.capabilities);
    kernel.read("input", &input, lanes);
    kernel.locate("rows", &rows);
    kernel.end_with(site.ending(), lanes);
    kernel
}
