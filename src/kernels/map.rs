//! Elementwise expressions.

use super::builder::{THREADS, lanes_if};
use super::{Kernel, Site};
use crate::graph::{Expr, Operand, Term};

pub(super) fn lower(site: &Site, expr: &Expr, inputs: &[Operand]) -> Kernel {
    let (len, ending) = (site.node.stored_len(), site.ending_with(expr, inputs, site.output()));
    let summary = format!("{} {:?}", site.node.dtype, site.node.shape);
    let mut kernel = Kernel::new("map", summary, len.div_ceil(THREADS * 4), len * (inputs.len() + 1));
    kernel.param("len", len);
    kernel.end_with(ending, lanes_if(len.is_multiple_of(4)));
    kernel
}

/// Fills the node's buffer from a view that has its dtype and length.
pub(super) fn copy(site: &Site, from: &Operand) -> Kernel {
    lower(site, &Expr::of(Term::Input(0), site.node.dtype), std::slice::from_ref(from))
}

pub(super) fn zeros(site: &Site) -> Kernel {
    lower(site, &Expr::of(Term::Scalar(0), site.node.dtype), &[])
}
