//! The multiply cores, and the tiles that each comes in.

use crate::capabilities::{Capabilities, Cooperative};
use crate::kernels::Kernel;
use crate::kernels::builder::THREADS;

#[derive(Clone, Copy)]
pub(super) enum Core {
    Matvec(Teams),
    /// A tile's parts are the 4 by 4 blocks of sums in each thread.
    Tiled(Tile),
    /// A tile's parts are its subgroups.
    Cooperative(Tile, Cooperative),
}

/// One workgroup of `shaders/matvec.wgsl`.
#[derive(Clone, Copy)]
pub(super) struct Teams {
    pub rows: usize,
    pub count: usize,
    pub members: usize,
    /// The fours of k that a member takes in one turn.
    pub quads: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub k: usize,
    /// Down and across.
    parts: (usize, usize),
    /// The multiply-adds that a busy compute unit of an H100 does in a microsecond.
    pub rate: f64,
}

/// Each takes at most WebGPU's default 16 KiB of workgroup memory.
pub(super) fn tiled(right_along_k: bool, capabilities: &Capabilities) -> Vec<Core> {
    if capabilities.lean_tiles {
        return vec![Core::Tiled(Tile { rows: 32, columns: 64, k: 8, parts: (1, 2), rate: 110e3 })];
    }
    // Which way round is faster depends on how the right side lies, by 5 to 15%.
    let parts = if right_along_k { (2, 4) } else { (4, 2) };
    let large = Tile { rows: 128, columns: 128, k: 8, parts, rate: 170e3 };
    let medium = Tile { rows: 64, columns: 64, k: 16, parts: (2, 1), rate: 150e3 };
    let small = Tile { rows: 32, columns: 64, k: 16, parts: (1, 1), rate: 110e3 };
    [small, medium].into_iter().chain(capabilities.many_registers.then_some(large)).map(Core::Tiled).collect()
}

pub(super) fn cooperative(matrices: Cooperative, has_runs: bool, capabilities: &Capabilities) -> Vec<Core> {
    let fits_eight_subgroups = 8 * matrices.largest_subgroup <= THREADS && capabilities.workgroup_bytes >= 48 << 10;
    let tiles: &[Tile] = if matrices.size == 16 && fits_eight_subgroups && capabilities.many_registers {
        &[
            Tile { rows: 64, columns: 64, k: 64, parts: (4, 2), rate: 380e3 },
            Tile { rows: 128, columns: 64, k: 64, parts: (4, 2), rate: 650e3 },
            Tile { rows: 128, columns: 256, k: 32, parts: (2, 4), rate: 1020e3 },
        ]
    } else {
        // Each thread needs a whole run of a packed weight to fetch.
        &[Tile { rows: 64, columns: 64, k: if has_runs { 64 } else { 32 }, parts: (2, 2), rate: 380e3 }]
    };
    tiles.iter().map(|&tile| Core::Cooperative(tile, matrices)).collect()
}

impl Core {
    pub fn template(&self) -> &'static str {
        match self {
            Self::Matvec(_) => "matvec",
            Self::Tiled(_) => "matmul_tiled",
            Self::Cooperative(..) => "matmul_cooperative",
        }
    }

    /// The rows and columns that one workgroup computes.
    pub fn tile(&self) -> (usize, usize) {
        match self {
            Self::Matvec(teams) => (teams.rows, 4 * teams.count),
            Self::Tiled(tile) | Self::Cooperative(tile, _) => (tile.rows, tile.columns),
        }
    }

    pub fn pass_to(&self, kernel: &mut Kernel) {
        match *self {
            Self::Matvec(Teams { rows, count, members, quads }) => {
                kernel.fact("rows", rows);
                kernel.fact("teams", count);
                kernel.fact("team", members);
                kernel.fact("quads", quads);
            }
            Self::Tiled(Tile { k, parts, .. }) => {
                kernel.fact("tile_k", k);
                kernel.fact("blocks_down", parts.0);
                kernel.fact("blocks_across", parts.1);
            }
            Self::Cooperative(Tile { k, parts, .. }, matrices) => {
                kernel.fact("tile_k", k);
                kernel.fact("subgroups_down", parts.0);
                kernel.fact("subgroups_across", parts.1);
                kernel.fact("threads", parts.0 * parts.1 * matrices.largest_subgroup);
                kernel.fact("size", matrices.size);
                kernel.fact("subgroup_varies", matrices.subgroup_varies);
                kernel.fact("pack", if matrices.loads_vectors { 4 } else { 1 });
            }
        }
    }
}
