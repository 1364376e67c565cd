//! The multiply cores, and the tiles that each comes in.

use std::fmt;

use super::gemm::{BatchedGemm, NARROW};
use crate::kernels::prelude::*;
use crate::kernels::{Cooperative, Feature};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Core {
    Matvec(Teams),
    /// A tile's parts are the 4 by 4 blocks of sums in each thread.
    Tiled(Tile),
    /// A tile's parts are its subgroups.
    Cooperative(Tile, Cooperative),
    PackedMatvec(Runs),
    /// Its parts are as `Tiled`'s.
    Integer(Tile),
    /// And so are these.
    Half(Tile),
    /// And these.
    Bytes(Tile),
}

/// One workgroup of `shaders/matvec_packed.wgsl` or, for several rows, of `shaders/matvec_staged.wgsl`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Runs {
    pub rows: usize,
    pub teams: usize,
    pub members: usize,
    /// The sub-blocks that a member takes on one trip.
    pub run: usize,
    pub is_integer: bool,
    pub unrolling: Unrolling,
}

/// How a member goes through its four columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unrolling {
    Rolled,
    Unrolled,
    /// It holds all the weights of a trip at once, in up to 96 registers.
    LoadsEarly,
}

/// One workgroup of `shaders/matvec.wgsl`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Teams {
    pub rows: usize,
    pub count: usize,
    pub members: usize,
    /// The fours of k that a member takes on one trip.
    pub quads: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub k: usize,
    /// Down and across.
    parts: (usize, usize),
    pub speed: Speed,
}

/// How a compute unit of an H100 runs a tile.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Speed {
    /// Its multiply-adds in a nanosecond, while it has no wait.
    pub rate: f64,
    /// The microseconds that a workgroup waits in each step, unless others fill the wait.
    pub wait: f64,
    /// The workgroups that its registers, and its 64 KiB of workgroup memory, hold at once.
    pub resident: usize,
}

const fn tile(
    [rows, columns, k]: [usize; 3],
    parts: (usize, usize),
    (rate, wait, resident): (f64, f64, usize),
) -> Tile {
    Tile { rows, columns, k, parts, speed: Speed { rate, wait, resident } }
}

/// Each takes at most WebGPU's default 16 KiB of workgroup memory.
pub(super) fn tiled(gemm: &BatchedGemm, capabilities: &Capabilities) -> Vec<Core> {
    let b_along_k = gemm.b.runs_along_k();
    if capabilities.lean_tiles {
        return vec![Core::Tiled(tile([32, 64, 8], (1, 2), (134.0, 0.31, 4)))];
    }
    let mut tiles = vec![tile([32, 64, 16], (1, 1), (134.0, 0.31, 4)), tile([64, 64, 16], (2, 1), (161.0, 0.17, 3))];
    tiles.extend(gemm.is_narrow().then_some(tile([64, NARROW, 16], (2, 1), (140.0, 0.31, 5))));
    if capabilities.many_registers {
        // Which way round is faster depends on how the right operand lies, by 5 to 15%.
        let largest = tile([128, 128, 8], if b_along_k { (2, 4) } else { (4, 2) }, (181.0, 0.56, 2));
        tiles.extend((!capabilities.slow_compiler).then_some(largest));
        tiles.extend((!b_along_k).then_some(tile([64, 64, 8], (2, 2), (168.0, 0.53, 6))));
    }
    tiles.into_iter().map(Core::Tiled).collect()
}

pub(super) fn half(gemm: &BatchedGemm) -> Vec<Core> {
    let mut tiles = vec![tile([32, 64, 32], (1, 1), (175.0, 0.31, 4)), tile([64, 64, 32], (2, 1), (208.0, 0.2, 3))];
    tiles.extend(gemm.is_narrow().then_some(tile([64, NARROW, 32], (1, 1), (170.0, 0.31, 4))));
    tiles.into_iter().map(Core::Half).collect()
}

pub(super) fn integer(capabilities: &Capabilities) -> Vec<Core> {
    let mut tiles = vec![tile([32, 64, 64], (1, 1), (225.0, 0.3, 4)), tile([64, 64, 64], (1, 2), (258.0, 0.3, 3))];
    tiles.extend(capabilities.many_registers.then_some(tile([128, 64, 32], (2, 2), (266.0, 0.3, 2))));
    tiles.into_iter().map(Core::Integer).collect()
}

pub(super) fn bytes(capabilities: &Capabilities) -> Vec<Core> {
    let mut tiles = vec![tile([32, 64, 64], (1, 1), (270.0, 0.3, 4)), tile([64, 64, 64], (2, 1), (325.0, 0.2, 3))];
    tiles.extend(capabilities.many_registers.then_some(tile([128, 64, 32], (2, 2), (335.0, 0.3, 3))));
    tiles.into_iter().map(Core::Bytes).collect()
}

pub(super) fn cooperative(matrices: Cooperative, gemm: &BatchedGemm, capabilities: &Capabilities) -> Vec<Core> {
    let fits_eight_subgroups = 8 * matrices.largest_subgroup <= THREADS && capabilities.workgroup_bytes >= 48 << 10;
    if matrices.size != 16 || !fits_eight_subgroups || !capabilities.many_registers {
        // Each thread needs a whole run of a packed weight to fetch.
        let k = if gemm.has_blocks() { 64 } else { 32 };
        return vec![Core::Cooperative(tile([64, 64, k], (2, 2), (1310.0, 0.37, 2)), matrices)];
    }
    let mut tiles = vec![
        tile([32, 64, 64], (2, 2), (700.0, 0.4, 2)),
        tile([64, 64, 64], (4, 2), (1310.0, 0.37, 1)),
        tile([128, 64, 64], (4, 2), (1450.0, 0.37, 1)),
        tile([128, 128, 64], (2, 4), (1440.0, 0.37, 1)),
        // The more rows, the fewer times a packed weight is widened. It takes all of the 48 KiB.
        tile([256, 128, 32], (4, 2), (1850.0, 0.35, 1)),
    ];
    if !gemm.has_blocks() {
        tiles.push(tile([128, 256, 32], (2, 4), (1940.0, 0.35, 1)));
        // With one workgroup on a compute unit, each step waits for memory, so these take fewer.
        tiles.extend([tile([32, 64, 128], (2, 4), (700.0, 0.5, 1)), tile([64, 64, 128], (4, 2), (1310.0, 0.55, 1))]);
    }
    tiles.extend(gemm.is_narrow().then_some(tile([64, NARROW, 64], (4, 1), (700.0, 0.4, 3))));
    tiles.into_iter().map(|tile| Core::Cooperative(tile, matrices)).collect()
}

impl Core {
    pub fn template(&self) -> Template {
        match self {
            Self::Matvec(_) => template!("matvec"),
            Self::Tiled(_) => template!("matmul_tiled"),
            Self::Cooperative(..) => template!(native "matmul_cooperative"),
            Self::PackedMatvec(Runs { rows: 1, .. }) => template!("matvec_packed"),
            Self::PackedMatvec(_) => template!("matvec_staged"),
            Self::Integer(_) => template!("matmul_integer"),
            Self::Half(_) => template!("matmul_half"),
            Self::Bytes(_) => template!("matmul_bytes"),
        }
    }

    /// Whether an earlier launch stages its rows.
    pub fn reads_staged_rows(&self) -> bool {
        matches!(self, Self::PackedMatvec(Runs { rows: 2.., .. }))
    }

    /// The rows and columns that one workgroup computes.
    pub fn tile(&self) -> (usize, usize) {
        match self {
            Self::Matvec(teams) => (teams.rows, 4 * teams.count),
            Self::PackedMatvec(own) => (own.rows, 4 * own.teams),
            Self::Tiled(tile)
            | Self::Cooperative(tile, _)
            | Self::Integer(tile)
            | Self::Half(tile)
            | Self::Bytes(tile) => (tile.rows, tile.columns),
        }
    }

    pub fn pass_to(&self, launch: &mut Launch, capabilities: &Capabilities) {
        launch.shader.needs = match self {
            Self::PackedMatvec(Runs { is_integer: true, .. }) | Self::Integer(_) | Self::Bytes(_) => {
                Some(Feature::IntegerDots)
            }
            Self::Half(_) => Some(Feature::F16Arithmetic),
            Self::Cooperative(..) => Some(Feature::Cooperative),
            Self::Matvec(_) | Self::PackedMatvec(_) | Self::Tiled(_) => None,
        };
        match *self {
            Self::PackedMatvec(Runs { rows, teams, members, run, is_integer, unrolling }) => {
                launch.define("rows", rows);
                launch.define("teams", teams);
                launch.define("team", members);
                launch.define("run", run);
                launch.define("is_integer", is_integer);
                launch.define("loads_early", unrolling == Unrolling::LoadsEarly);
                launch.shader.is_rolled = unrolling == Unrolling::Rolled;
            }
            Self::Matvec(Teams { rows, count, members, quads }) => {
                launch.define("rows", rows);
                launch.define("teams", count);
                launch.define("team", members);
                launch.define("quads", quads);
            }
            Self::Tiled(Tile { k, parts, .. })
            | Self::Integer(Tile { k, parts, .. })
            | Self::Bytes(Tile { k, parts, .. })
            | Self::Half(Tile { k, parts, .. }) => {
                launch.define("tile_k", k);
                launch.define("blocks_down", parts.0);
                launch.define("blocks_across", parts.1);
                // It costs up to 2%, so it is for where compiling is slow: browsers, which `--portable` mimics, and FXC.
                // The largest tile has no register to spare, and gains 4% by it.
                let is_largest = parts.0 * parts.1 >= 8;
                launch.define("rolls_epilogue", capabilities.checked || capabilities.slow_compiler || is_largest);
                launch.define("is_checked", capabilities.checked);
            }
            Self::Cooperative(Tile { rows, columns, k, parts, .. }, matrices) => {
                launch.define("tile_k", k);
                launch.define("subgroups_across", parts.1);
                // The longest tiles leave room for only a narrow strip.
                launch.define("strip", if (rows + columns) * k >= 256 * 64 || k > 64 { 1 } else { 2 });
                cooperative::pass_to(launch, matrices, parts.0 * parts.1);
            }
        }
    }
}

/// Its name among the choices of a tuning.
impl fmt::Display for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matvec(Teams { count, members, quads, .. }) => write!(f, "{count} teams of {members}x{quads}"),
            Self::PackedMatvec(Runs { teams, members, run, .. }) => {
                write!(f, "{teams} teams of {members} runs of {run}")
            }
            Self::Tiled(tile) | Self::Cooperative(tile, _) | Self::Integer(tile) | Self::Bytes(tile) => {
                write!(f, "{}x{}x{}", tile.rows, tile.columns, tile.k)
            }
            Self::Half(tile) => write!(f, "{}x{}x{} of f16", tile.rows, tile.columns, tile.k),
        }
    }
}
