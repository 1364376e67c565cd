//! What `shaders/parts/cooperative.wgsl` is told.

use super::Kernel;
use crate::kernels::capabilities::Cooperative;

pub(super) fn pass_to(kernel: &mut Kernel, matrices: Cooperative, subgroups: usize) {
    kernel.fact("subgroups", subgroups);
    kernel.fact("threads", subgroups * matrices.largest_subgroup);
    kernel.fact("size", matrices.size);
    kernel.fact("subgroup_varies", matrices.subgroup_varies);
    kernel.fact("pack", if matrices.loads_vectors { 4 } else { 1 });
}
