//! Threads that share one result: see `shaders/parts/team.wgsl`.

use super::{Launch, THREADS};
use crate::kernels::Capabilities;

#[derive(Clone, Copy)]
pub(crate) struct Team {
    pub size: usize,
    spacing: usize,
}

impl Team {
    /// Neighbouring threads, for reading along a row: about `size` of them.
    pub fn side_by_side(size: usize) -> Self {
        Self { size: size.next_power_of_two().min(THREADS), spacing: 1 }
    }

    /// For reading down columns, where neighbouring threads have neighbouring results: about
    /// `size` threads, but leaving room for `neighbours` teams in a workgroup.
    pub fn interleaved(size: usize, neighbours: usize) -> Self {
        let size = size.next_power_of_two().min(THREADS / neighbours.next_power_of_two());
        Self { size, spacing: THREADS / size }
    }

    pub fn per_group(self) -> usize {
        THREADS / self.size
    }

    pub fn pass_to(self, launch: &mut Launch, capabilities: &Capabilities) {
        launch.shader.subgroup = Some(capabilities.subgroup).filter(|&threads| threads > 1);
        launch.uniform("team", self.size);
        launch.uniform("spacing", self.spacing);
    }
}
