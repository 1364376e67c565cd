//! Elementwise expressions.

use super::builder::{THREADS, lanes_if};
use super::{Kernel, Site};
use crate::graph::{Expr, Operand, Term};
use crate::tensor::Layout;

pub(super) fn lower(site: &Site, expr: &Expr, inputs: &[Operand]) -> Kernel {
    let (len, ending) = (site.node.stored_len(), site.ending_with(expr, inputs, site.output()));
    let (mut summary, lanes) = (format!("{} {:?}", site.node.dtype, site.node.shape), lanes_if(len.is_multiple_of(4)));
    let patches = ending.inputs.iter().find_map(|input| Patches::for_reading(&input.layout, lanes));
    summary += if patches.is_some() { ", in patches" } else { "" };
    let slots = patches.map_or(len / lanes, |patches| patches.count(len) * 32);
    let mut kernel = Kernel::new("map", summary, slots.div_ceil(THREADS * 4 / lanes), len, inputs.len() + 1);
    kernel.param("len", len);
    kernel.fact("in_patches", patches.is_some());
    if let Some(Patches { rows, columns, lanes }) = patches {
        kernel.param("rows", rows);
        kernel.param("columns", columns / lanes);
    }
    kernel.end_with(ending, lanes);
    kernel
}

/// For an input that is transposed: the result as matrices, down whose columns that input lies in memory.
#[derive(Clone, Copy)]
struct Patches {
    rows: usize,
    columns: usize,
    lanes: usize,
}

impl Patches {
    /// Fewer elements than this stay in the cache, whatever the order.
    const FEWEST: usize = 1 << 14;

    fn for_reading(layout: &Layout, lanes: usize) -> Option<Self> {
        let layout = layout.merged();
        let axis = layout.strides.iter().position(|stride| stride.abs() == 1)?;
        let (rows, columns) = (layout.shape[axis], layout.shape[axis + 1..].iter().product::<usize>());
        let is_spread = layout.strides[layout.rank() - 1].abs() >= 8 && layout.distinct_len() >= Self::FEWEST;
        (is_spread && rows >= 8 && columns >= 16 && columns.is_multiple_of(lanes)).then_some(Self {
            rows,
            columns,
            lanes,
        })
    }

    /// See `shaders/map.wgsl`.
    fn count(self, len: usize) -> usize {
        let down = 2 * self.lanes.max(2);
        len / (self.rows * self.columns) * self.rows.div_ceil(down) * (self.columns / self.lanes).div_ceil(32 / down)
    }
}

/// Fills the node's buffer from a view that has its dtype and length.
pub(super) fn copy(site: &Site, from: &Operand) -> Kernel {
    lower(site, &Expr::of(Term::Input(0), site.node.dtype), std::slice::from_ref(from))
}

pub(super) fn zeros(site: &Site) -> Kernel {
    lower(site, &Expr::of(Term::Scalar(0), site.node.dtype), &[])
}
