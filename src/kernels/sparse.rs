//! A sparse matrix times a dense one.

use super::builder::{THREADS, lanes_if};
use super::team::Team;
use super::{Kernel, Site};
use crate::graph::SparsePart;
use crate::tensor::Layout;

/// The entries that a thread asks for at once.
const IN_FLIGHT: usize = 4;

pub(super) fn lower(site: &Site, SparsePart { first_entry, first_row, row_length }: SparsePart) -> Kernel {
    let (bounds, entries, dense) = (site.input(0), site.input(1), site.input(2));
    let (len, width, count) = (site.node.len(), site.node.shape[1], entries.layout.shape[0]);
    let lanes = lanes_if(dense.layout.has_vector_rows(4));
    let to_fill_device = 8 * THREADS * site.capabilities.compute_units / (len / lanes);
    let most = row_length.div_ceil(IN_FLIGHT);
    let team = match width / lanes {
        // Neighbouring threads read neighbouring entries.
        1 => Team::side_by_side(to_fill_device.max(32).min(most)),
        across => Team::interleaved(to_fill_device.min(most), across.min(32)),
    };

    let (rows, columns) = dense.layout.split_at(1);
    let summary = format!("{} {}x{}x{width}, {count} entries", dense.dtype(), site.node.shape[0], rows.len());
    let mut kernel =
        Kernel::new("sparse", summary, (len / lanes).div_ceil(team.per_group()), count.max(len / width), 2 + width / 2);
    kernel.fact("in_flight", IN_FLIGHT);
    kernel.param("len", len);
    kernel.param("width", width);
    kernel.param("entries_offset", entries.layout.offset);
    kernel.param("first_entry", first_entry);
    kernel.param("end_entry", first_entry + count);
    kernel.param("first_row", first_row);
    kernel.param("rows", rows.len());
    kernel.stride("row_stride", rows.strides[0]);
    team.pass_to(&mut kernel, site.capabilities);
    kernel.read("bounds", &bounds, 1);
    kernel.read("entries", &entries, 2);
    kernel.read("dense", &dense, lanes);
    kernel.locate("bounds", &bounds.layout.split_at(1).0);
    kernel.locate("columns", &Layout { offset: rows.offset, ..columns });
    kernel.end_with(site.ending(), lanes);
    kernel
}
