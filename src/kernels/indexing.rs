//! Gather, scatter, concat and update.

use super::builder::{THREADS, lanes_if};
use super::{Kernel, Site, View};
use crate::graph::Function;
use crate::kernels::shader::register;
use crate::tensor::{DType, Layout};

fn summary(site: &Site, dtype: DType, axis: usize) -> String {
    format!("{dtype} {:?} on axis {axis}", site.node.shape)
}

pub(super) fn gather(site: &Site, axis: usize, first: usize, extent: usize) -> Kernel {
    let (table, indices) = (site.input(0).layout, site.input(1).layout);
    // See both as views with the result's shape: each stands still along the other's axes.
    let still = |(size, _)| (size, 0);
    let (before, after) = (|| table.axes().take(axis), || table.axes().skip(axis + 1));
    let table_axes = before().chain(indices.axes().map(still)).chain(after());
    let index_axes = before().map(still).chain(indices.axes()).chain(after().map(still));
    let layouts = [Layout::from_axes(table_axes, table.offset), Layout::from_axes(index_axes, indices.offset)];
    look_up(site, axis, layouts, first, extent)
}

pub(super) fn pick(site: &Site, axis: usize) -> Kernel {
    let table = site.input(0).layout;
    look_up(site, axis, [lines(site, &table, axis), site.input(1).layout], 0, table.shape[axis])
}

/// For each element of the result, where its line along `axis` starts in `layout`.
fn lines(site: &Site, layout: &Layout, axis: usize) -> Layout {
    let mut lines = layout.clone();
    (lines.shape[axis], lines.strides[axis]) = (site.node.shape[axis], 0);
    lines
}

/// The layouts say where each element's line of the table starts, and where its index lies.
fn look_up(site: &Site, axis: usize, [lines, index_layout]: [Layout; 2], first: usize, extent: usize) -> Kernel {
    let (table, indices, len) = (site.input(0), site.input(1), site.node.len());
    let (rows, row_stride) = (table.layout.shape[axis], table.layout.strides[axis]);
    let table = View { layout: lines, ..table };
    let lanes = lanes_if(table.has_vectors(4) && row_stride % 4 == 0 && index_layout.has_repeats(4));

    let mut kernel = Kernel::new("gather", summary(site, table.dtype(), axis), len.div_ceil(THREADS * lanes), len, 2);
    kernel.shader.reports = true;
    kernel.fact("index_type", register(indices.dtype()));
    kernel.param("len", len);
    kernel.param("extent", extent);
    kernel.param("first_row", first);
    kernel.param("rows", rows);
    kernel.stride("row_stride", row_stride);
    kernel.read("table", &table, lanes);
    // Each element of the result is read from a place of its own.
    kernel.bytes = table.storage.data_bytes(len);
    kernel.locate("table", &table.layout);
    kernel.read("indices", &indices, 1);
    kernel.locate("indices", &index_layout);
    kernel.end_with(site.ending(), lanes);
    kernel
}

pub(super) fn scatter(site: &Site, axis: usize, join: Option<Function>) -> Kernel {
    let (before, len, count) = (site.input(0), site.node.len(), site.input(1).layout.shape[axis]);
    // Updates that meet in one element are added by one thread.
    let times = 3
        + count.max(1).ilog2() as usize
        + site.input(2).layout.len().div_ceil(len).saturating_mul(if join.is_some() { 16 } else { 1 });
    let mut kernel = Kernel::new("scatter", summary(site, before.dtype(), axis), len.div_ceil(THREADS), len, times);
    kernel.shader.reports = true;
    kernel.fact("join", join.map(|join| format!("{}_{}", join.name(), register(before.dtype()))));
    kernel.param("len", len);
    kernel.param("count", count);
    kernel.param("size", site.node.shape[axis]);
    kernel.param("inner", site.node.shape[axis + 1..].iter().product());
    kernel.read("before", &before, 1);
    kernel.locate("before", &before.layout);
    for (name, view) in [("positions", site.input(1)), ("updates", site.input(2)), ("order", site.input(3))] {
        kernel.read(name, &view, 1);
        kernel.locate(name, &lines(site, &view.layout, axis));
        kernel.stride(format!("{name}_step"), view.layout.strides[axis]);
    }
    kernel.end_with(site.ending(), 1);
    kernel
}

/// One kernel for as many parts as the bindings allow.
pub(super) fn concat(site: &Site, axis: usize) -> Vec<Kernel> {
    let output = site.output();
    let mut start = 0;
    let mut parts: Vec<(View, Layout)> = Vec::new();
    for part in site.node.inputs.iter().filter(|part| part.layout.len() > 0) {
        let end = start + part.shape()[axis];
        parts.push((site.view(part), output.layout.narrowed(axis, start..end)));
        start = end;
    }
    let copy = |parts: &[(View, Layout)]| {
        let lanes = lanes_if(parts.iter().all(|(part, place)| part.has_vectors(4) && place.has_vectors(4)));
        let len: usize = parts.iter().map(|(part, _)| part.layout.len()).sum();
        let mut kernel = Kernel::new("concat", summary(site, output.dtype(), axis), 0, len, 2);
        kernel.fact("parts", parts.len());
        kernel.fact("lanes", lanes);
        for (index, (part, place)) in parts.iter().enumerate() {
            let name = format!("part{index}");
            kernel.param(format!("{name}_len"), part.layout.len());
            kernel.param(format!("{name}_first_group"), kernel.groups);
            kernel.groups += part.layout.len().div_ceil(THREADS * lanes);
            kernel.param(format!("{name}_end_group"), kernel.groups);
            kernel.read(&name, part, lanes);
            kernel.locate(&name, &part.layout);
            kernel.locate(&format!("place{index}"), place);
        }
        kernel.write(&output, lanes);
        kernel
    };
    parts.chunks(site.capabilities.storage_buffers - 1).map(copy).collect()
}

/// Writes the block into a buffer that already holds the target.
pub(super) fn update(site: &Site, axis: usize) -> Kernel {
    let (block, (place, shift)) = (site.input(2), site.place_of_block(site.id, true));
    let len = block.layout.len();
    // An empty block's position is checked too.
    let groups = len.div_ceil(THREADS).max(1);
    let mut kernel = Kernel::new("update", summary(site, place.dtype(), axis), groups, len, 2);
    kernel.fact("index_type", register(shift.position.dtype()));
    kernel.param("len", len);
    kernel.shift_by(&shift);
    kernel.read("block", &block, 1);
    kernel.locate("block", &block.layout);
    kernel.write(&place, 1);
    kernel.locate("output", &place.layout);
    kernel
}
