//! Adds up the splits of k.

use crate::kernels::builder::lanes_if;
use crate::kernels::{Kernel, Site, View, reduce};

/// More than this are shared out among a team of threads.
const FEW_SPLITS: usize = 16;
const THREADS: usize = 128;

pub(super) fn sum(site: &Site, partials: &View) -> Kernel {
    let (splits, len) = (partials.layout.shape[0], site.node.len());
    if splits > FEW_SPLITS {
        return reduce::sum_partials(site, partials);
    }
    let (summary, lanes) = (format!("{} [{len}, {splits}]", partials.dtype()), lanes_if(len.is_multiple_of(4)));
    let mut kernel = Kernel::new("split_sum", summary, len.div_ceil(THREADS * lanes), partials.layout.len(), 1);
    kernel.fact("threads", THREADS);
    kernel.param("len", len);
    kernel.param("splits", splits);
    kernel.read("partials", partials, lanes);
    kernel.end_with(site.ending(), lanes);
    kernel
}
