//! One round of a merge sort.

use super::builder::THREADS;
use super::{Kernel, Site};
use crate::kernels::shader::register;

pub(super) fn lower(site: &Site, descending: bool, run: usize, ways: usize) -> Kernel {
    let (keys, len, last) = (site.input(0), site.node.len(), site.node.shape.len() - 1);
    let (length, loads) = (site.node.shape[last], ways * (1 + run.ilog2() as usize));
    let summary = format!("{} {:?}, runs of {run}", keys.dtype(), site.node.shape);
    let mut kernel = Kernel::new("sort", summary, len.div_ceil(THREADS), len, loads);
    kernel.fact("type", register(keys.dtype()));
    kernel.fact("descending", descending);
    kernel.fact("has_order", run > 1);
    kernel.param("len", len);
    kernel.param("length", length);
    kernel.param("run", run);
    kernel.param("block", run.saturating_mul(ways).min(length));
    for (name, input) in ["keys", "order"].into_iter().zip(&site.node.inputs) {
        kernel.read(name, &site.view(input), 1);
        kernel.locate(name, &input.layout.split_at(last).0);
        kernel.stride(format!("{name}_step"), input.layout.strides[last]);
    }
    kernel.write(&site.output(), 1);
    kernel
}
