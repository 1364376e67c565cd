//! The second launch of split-K, which adds up the partial sums.

use crate::kernels::prelude::*;
use crate::kernels::reduce;

/// More than this are shared out among a team of threads.
const FEW_SPLITS: usize = 16;
const THREADS: usize = 128;

pub(in crate::kernels) fn sum(site: &Site, partials: &BufferView) -> Launch {
    let (splits, len) = (partials.layout.shape[0], site.node.len());
    if splits > FEW_SPLITS {
        return reduce::sum_partials(site, partials);
    }
    let (summary, lanes) = (format!("{} [{len}, {splits}]", partials.dtype()), lanes_if(len.is_multiple_of(4)));
    let mut launch =
        Launch::new(template!("split_sum"), summary, len.div_ceil(THREADS * lanes), partials.layout.len(), 1);
    launch.define("threads", THREADS);
    launch.uniform("len", len);
    launch.uniform("splits", splits);
    launch.read("partials", partials, lanes);
    launch.epilogue(site.epilogue(), lanes);
    launch
}
