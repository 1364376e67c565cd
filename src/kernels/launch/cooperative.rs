//! What `shaders/parts/cooperative.wgsl` is told.

use super::Launch;
use crate::kernels::{Cooperative, Feature};

pub(crate) fn pass_to(launch: &mut Launch, matrices: Cooperative, subgroups: usize) {
    launch.shader.needs = Some(Feature::Cooperative);
    launch.define("subgroups", subgroups);
    launch.define("threads", subgroups * matrices.largest_subgroup);
    launch.define("size", matrices.size);
    launch.define("subgroup_varies", matrices.subgroup_varies);
    launch.define("pack", if matrices.loads_vectors { 4 } else { 1 });
}
