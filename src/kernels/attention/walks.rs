//! The ways in which a workgroup can walk through the keys, and which of them suit a problem.

use std::fmt;

use crate::graph::FEW_ROWS;
use crate::kernels::builder::{MOST_TRIPS, THREADS};
use crate::kernels::capabilities::{Capabilities, Cooperative};
use crate::kernels::{Kernel, cooperative};

/// For one query, the threads that share four keys.
const ACROSS: usize = 8;
/// Splitting this many keys or fewer saves less than the second dispatch costs.
const FEW_KEYS: usize = 512;
/// More splits than this make the second dispatch slow.
const MOST_USEFUL_SPLITS: usize = 32;

/// Down, across and keys each, from the fastest on a busy H100 to one that fits anywhere.
const TILES: [[usize; 3]; 7] = [[16, 8, 6], [16, 8, 4], [8, 16, 2], [4, 8, 4], [4, 8, 2], [2, 8, 2], [1, 8, 1]];
/// Subgroups, the queries of each, and keys, in the same order.
const COOPERATIVE_TILES: [[usize; 3]; 3] = [[4, 32, 16], [8, 16, 32], [4, 16, 32]];

pub(super) struct Problem {
    pub batches: usize,
    pub queries: usize,
    pub keys: usize,
    /// The fours of numbers in a key, and in a value.
    pub quads: [usize; 2],
    /// Whether its sides may be multiplied as f16.
    pub is_half: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Walk {
    /// A workgroup for each query.
    Row,
    /// `down` fours of queries. `across` threads share each four, and each scores `keys_each` at a time.
    Tiled { down: usize, across: usize, keys_each: usize },
    /// Each subgroup has `rows` queries.
    Cooperative { matrices: Cooperative, subgroups: usize, rows: usize, keys: usize },
}

impl Problem {
    /// Those that fit, with the likely fastest first: the largest that leaves enough workgroups to fill the device.
    pub fn walks(&self, capabilities: &Capabilities) -> Vec<Walk> {
        if self.queries <= FEW_ROWS {
            return vec![Walk::Row];
        }
        let fits = |walk: &Walk| walk.bytes(self.quads) <= capabilities.workgroup_bytes;
        let mut walks: Vec<Walk> = self.on_tensor_cores(capabilities).filter(fits).collect();
        if walks.is_empty() {
            let tiles = TILES.into_iter().map(|[down, across, keys_each]| Walk::Tiled { down, across, keys_each });
            walks.extend(tiles.filter(|walk| fits(walk) && (!capabilities.lean_tiles || walk.tile()[1] <= 16)));
        }
        let suits = |walk: &Walk| {
            let [queries, keys] = walk.tile();
            let groups = self.batches * self.queries.div_ceil(queries);
            let fills = queries <= 16 || 2 * self.queries > queries && groups >= capabilities.compute_units;
            // The largest tiles pay only over many keys.
            fills && (keys <= 32 || self.keys >= 10 * keys) && (queries <= 64 || self.keys >= 1024)
        };
        let first = walks.iter().position(suits).unwrap_or(walks.len() - 1);
        walks[..=first].rotate_right(1);
        walks
    }

    fn on_tensor_cores(&self, capabilities: &Capabilities) -> impl Iterator<Item = Walk> {
        let is_whole =
            |matrices: &Cooperative| self.quads.iter().all(|quads| (4 * quads).is_multiple_of(matrices.size));
        let matrices = capabilities.cooperative.filter(|matrices| self.is_half && is_whole(matrices));
        let walk = move |[subgroups, rows, keys]: [usize; 3]| {
            let (matrices, threads) = matrices.map(|own| (own, own.largest_subgroup))?;
            // A query needs a thread, and the few that share one trade values within a subgroup.
            let rows = (rows * threads / 32).min(rows).max(matrices.size);
            let registers = rows * (2 * self.quads[0] + 4 * self.quads[1]) / threads.min(32);
            let fits = registers <= if capabilities.many_registers { 128 } else { 96 };
            (fits && subgroups * threads <= THREADS && (1..=capabilities.subgroup.min(4)).contains(&(threads / rows)))
                .then_some(Walk::Cooperative { matrices, subgroups, rows, keys })
        };
        COOPERATIVE_TILES.into_iter().filter_map(walk)
    }

    fn quads_a_trip(&self) -> usize {
        (4..=8).rev().find(|&count| self.quads[0].is_multiple_of(count)).unwrap_or(self.quads[0])
    }

    /// Enough to keep each thread's loops short, and to fill the device where there is `room`.
    pub fn splits(&self, walk: Walk, room: usize, capabilities: &Capabilities) -> usize {
        let ([queries, keys], n) = (walk.tile(), self.keys);
        let trips = match walk {
            Walk::Row => 1,
            Walk::Tiled { keys_each, .. } => 3 + self.quads[0] / self.quads_a_trip() + keys_each,
            Walk::Cooperative { .. } => 2 + 2 * self.quads[1],
        };
        let useful = if n > FEW_KEYS { (n / keys.max(128)).min(MOST_USEFUL_SPLITS) } else { 1 };
        let wanted = 4 * capabilities.compute_units / (self.batches * self.queries.div_ceil(queries));
        wanted.min(useful).min(room).max(n.div_ceil(MOST_TRIPS / trips * keys))
    }
}

impl Walk {
    pub fn template(self) -> &'static str {
        match self {
            Self::Row => "attention_row",
            Self::Tiled { .. } => "attention",
            Self::Cooperative { .. } => "attention_cooperative",
        }
    }

    /// The queries of a workgroup, and the keys that it takes at a time.
    pub fn tile(self) -> [usize; 2] {
        match self {
            Self::Row => [1, THREADS / ACROSS * 4],
            Self::Tiled { down, across, keys_each } => [4 * down, across * keys_each],
            Self::Cooperative { subgroups, rows, keys, .. } => [subgroups * rows, keys],
        }
    }

    /// Of workgroup memory.
    fn bytes(self, [quads, value_quads]: [usize; 2]) -> usize {
        let [queries, keys] = self.tile();
        match self {
            Self::Row => 0,
            Self::Tiled { down, across, .. } => {
                let shared = usize::max(quads * (keys + 1), keys * value_quads);
                16 * (quads * queries + shared + keys * (down + 1) + across * down)
            }
            Self::Cooperative { .. } => keys * (8 * (quads + value_quads) + 32) + queries * (6 * keys + 32) + 16,
        }
    }

    pub fn pass_to(self, kernel: &mut Kernel, problem: &Problem, capabilities: &Capabilities) {
        kernel.fact("quads", problem.quads[0]);
        kernel.fact("value_quads", problem.quads[1]);
        match self {
            Self::Row => {
                kernel.fact("across", ACROSS);
                kernel.shader.subgroup = (capabilities.subgroup >= ACROSS).then_some(ACROSS);
            }
            Self::Tiled { down, across, keys_each } => {
                kernel.fact("across", across);
                kernel.fact("down", down);
                kernel.fact("keys_each", keys_each);
                kernel.fact("quads_a_trip", problem.quads_a_trip());
            }
            Self::Cooperative { matrices, subgroups, rows, keys } => {
                kernel.fact("down", rows / matrices.size);
                kernel.fact("tile_keys", keys);
                cooperative::pass_to(kernel, matrices, subgroups);
            }
        }
    }
}

/// Its name among the choices of a tuning.
impl fmt::Display for Walk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [queries, keys] = self.tile();
        write!(f, "{queries}x{keys}")
    }
}
