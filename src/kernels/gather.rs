//! Picks from a table by indices, with a thread for each element or vector of the result.

use super::prelude::*;
use crate::ir::{Gather, GatherElements, out_of_range, within};

pub(super) fn lower(cx: &mut Lowering, &Gather(named_axis): &Gather, inputs: &[Operand]) -> Operand {
    // A list of indices leaves the axes as they are, so the result can lie as the table does.
    let (table, indices, is_list) = (&inputs[0], &cx.indices(&inputs[1]), inputs[1].layout.rank() == 1);
    let order = if is_list { table.layout.memory_order() } else { (0..table.layout.rank()).collect() };
    let (table, axis) = (table.permuted(&order), axes::place_in(&order, named_axis));
    let shape = [&table.shape()[..axis], indices.shape(), &table.shape()[axis + 1..]].concat();
    let kernel = TableGather { axis, first: 0, extent: table.shape()[axis], named_axis };
    let picked = cx.push(kernel, &[table, indices.clone()], &TensorType::new(cx.dtype(&inputs[0]), shape));
    if is_list { picked.unpermuted(&order) } else { picked }
}

pub(super) fn lower_elements(cx: &mut Lowering, axis: usize, table: &Operand, indices: &Operand) -> Operand {
    let result = TensorType::new(cx.dtype(table), axes::resized(table.shape(), axis, indices.shape()[axis]));
    cx.push(GatherElements(axis), &[table.clone(), indices.broadcast(&result.shape)], &result)
}

/// Picks from an axis of a table by indices into `0..extent`. The table holds that axis from `first` on, and an index that
/// is valid but outside the table gives zero.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct TableGather {
    axis: usize,
    first: usize,
    extent: usize,
    /// The axis as the caller knows it.
    named_axis: usize,
}

impl Kernel for TableGather {
    fn properties(&self, _: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Any,
            summed_terms: 0,
            range_fault: Some(out_of_range(self.named_axis, self.extent)),
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let Self { axis, first, extent, .. } = *self;
        let (table, indices) = (site.input(0).layout, site.input(1).layout);
        // See both as views with the result's shape: each stands still along the other's axes.
        let still = |(size, _)| (size, 0);
        let (before, after) = (|| table.axes().take(axis), || table.axes().skip(axis + 1));
        let table_axes = before().chain(indices.axes().map(still)).chain(after());
        let index_axes = before().map(still).chain(indices.axes()).chain(after().map(still));
        let layouts = [Layout::from_axes(table_axes, table.offset), Layout::from_axes(index_axes, indices.offset)];
        Ok([look_up(site, axis, layouts, first, extent)].into())
    }

    fn reference(&self, inputs: &[Array], _: &TensorType) -> Checked<Vec<Scalar>> {
        let ([outer, rows, inner], mut picked) = (inputs[0].around(self.axis), Vec::new());
        for (block, &index) in (0..outer).flat_map(|block| inputs[1].iter().map(move |index| (block, index))) {
            match within(index, self.named_axis, self.extent)?.checked_sub(self.first).filter(|&row| row < rows) {
                Some(row) => picked.extend(&inputs[0][(block * rows + row) * inner..][..inner]),
                None => picked.extend(std::iter::repeat_n(Scalar::Int(0), inner)),
            }
        }
        Ok(picked)
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        match input {
            1 => Cut::Along(self.axis + axis),
            _ if axis < self.axis => Cut::Along(axis),
            _ if axis > self.axis => Cut::Along(axis + node.inputs[1].layout.rank() - 1),
            _ => Cut::Joined(if node.dtype == DType::Bool { Function::Maximum } else { Function::Add }),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let first = self.first + if let Axis::Input(..) = axis { range.start } else { 0 };
        Some(Node { op: Self { first, ..*self }.into(), ..node.narrowed(axis, range) })
    }
}

/// Its indices have the shape of its result.
impl Kernel for GatherElements {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: 0,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 1,
            dtypes: Dtypes::Any,
            summed_terms: 0,
            range_fault: Some(out_of_range(self.0, node.inputs[0].shape()[self.0])),
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (axis, table) = (self.0, site.input(0).layout);
        Ok([look_up(site, axis, [lines(site, &table, axis), site.input(1).layout], 0, table.shape[axis])].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        self.evaluate(inputs, result).map(|[picked]| picked)
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        Cut::along_if(input == 1 || axis != self.0, axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(node.narrowed(axis, range))
    }
}

/// For each element of the result, where its line along `axis` starts in `layout`.
pub(super) fn lines(site: &Site, layout: &Layout, axis: usize) -> Layout {
    let mut lines = layout.clone();
    (lines.shape[axis], lines.strides[axis]) = (site.node.shape[axis], 0);
    lines
}

/// The layouts say where each element's line of the table starts, and where its index lies.
fn look_up(site: &Site, axis: usize, [lines, index_layout]: [Layout; 2], first: usize, extent: usize) -> Launch {
    let (table, indices, len) = (site.input(0), site.input(1), site.node.len());
    let (rows, row_stride) = (table.layout.shape[axis], table.layout.strides[axis]);
    let table = BufferView { layout: lines, ..table };
    let lanes = lanes_if(table.has_vectors(4) && row_stride % 4 == 0 && index_layout.has_repeats(4));

    let mut launch =
        Launch::new(template!("gather"), site.summary_on(table.dtype(), axis), len.div_ceil(THREADS * lanes), len, 2);
    launch.shader.reports = true;
    launch.define("index_type", register(indices.dtype()));
    launch.uniform("len", len);
    launch.uniform("extent", extent);
    launch.uniform("first_row", first);
    launch.uniform("rows", rows);
    launch.stride("row_stride", row_stride);
    launch.read("table", &table, lanes);
    // Each element of the result is read from a place of its own.
    launch.bytes = table.storage.data_bytes(len);
    launch.locate("table", &table.layout);
    launch.read("indices", &indices, 1);
    launch.locate("indices", &index_layout);
    launch.epilogue(site.epilogue(), lanes);
    launch
}
