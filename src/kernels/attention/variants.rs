//! The variants of the attention shader and their tiles, and which of them suit a problem.

use std::fmt;

use crate::kernels::prelude::*;
use crate::kernels::{Cooperative, FEW_ROWS};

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
    /// Whether its operands may be multiplied as f16.
    pub is_half: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Variant {
    /// A workgroup for each query.
    Row,
    /// `down` fours of queries. `across` threads share each four, and each scores `keys_each` at a time.
    Tiled { down: usize, across: usize, keys_each: usize },
    /// Each subgroup has `rows` queries.
    Cooperative { matrices: Cooperative, subgroups: usize, rows: usize, keys: usize },
}

impl Problem {
    /// Those that fit, with the likely fastest first: the largest that leaves enough workgroups to fill the device.
    pub fn variants(&self, capabilities: &Capabilities) -> Vec<Variant> {
        if self.queries <= FEW_ROWS {
            return vec![Variant::Row];
        }
        let fits = |variant: &Variant| variant.bytes(self.quads) <= capabilities.workgroup_bytes;
        let mut variants: Vec<Variant> = self.on_tensor_cores(capabilities).filter(fits).collect();
        if variants.is_empty() {
            let tiles = TILES.into_iter().map(|tile| self.tiled(tile, capabilities));
            variants
                .extend(tiles.filter(|variant| fits(variant) && (!capabilities.lean_tiles || variant.tile()[1] <= 16)));
        }
        let suits = |variant: &Variant| {
            let [queries, keys] = variant.tile();
            let groups = self.batches * self.queries.div_ceil(queries);
            let fills = queries <= 16 || 2 * self.queries > queries && groups >= capabilities.compute_units;
            // The largest tiles pay only over many keys.
            fills && (keys <= 32 || self.keys >= 10 * keys) && (queries <= 64 || self.keys >= 1024)
        };
        let first = variants.iter().position(suits).unwrap_or(variants.len() - 1);
        variants[..=first].rotate_right(1);
        variants
    }

    fn tiled(&self, [down, across, keys_each]: [usize; 3], capabilities: &Capabilities) -> Variant {
        // Twice the threads on the same tile hold half the sums each, in half the code.
        let is_too_long = capabilities.slow_compiler && self.quads[1] > 2 * across;
        match is_too_long && keys_each.is_multiple_of(2) && 2 * across * down <= THREADS {
            true => self.tiled([down, 2 * across, keys_each / 2], capabilities),
            false => Variant::Tiled { down, across, keys_each },
        }
    }

    fn on_tensor_cores(&self, capabilities: &Capabilities) -> impl Iterator<Item = Variant> {
        let is_whole =
            |matrices: &Cooperative| self.quads.iter().all(|quads| (4 * quads).is_multiple_of(matrices.size));
        let matrices = capabilities.cooperative.filter(|matrices| self.is_half && is_whole(matrices));
        let variant = move |[subgroups, rows, keys]: [usize; 3]| {
            let (matrices, threads) = matrices.map(|own| (own, own.largest_subgroup))?;
            // A query needs a thread, and the few that share one trade values within a subgroup.
            let rows = (rows * threads / 32).min(rows).max(matrices.size);
            let registers = rows * (2 * self.quads[0] + 4 * self.quads[1]) / threads.min(32);
            let fits = registers <= if capabilities.many_registers { 128 } else { 96 };
            (fits && subgroups * threads <= THREADS && (1..=capabilities.subgroup.min(4)).contains(&(threads / rows)))
                .then_some(Variant::Cooperative { matrices, subgroups, rows, keys })
        };
        COOPERATIVE_TILES.into_iter().filter_map(variant)
    }

    fn quads_a_trip(&self) -> usize {
        (4..=8).rev().find(|&count| self.quads[0].is_multiple_of(count)).unwrap_or(self.quads[0])
    }

    /// Enough to keep each thread's loops short, and to fill the device where there is `room`.
    pub fn splits(&self, variant: Variant, room: usize, capabilities: &Capabilities) -> usize {
        let ([queries, keys], n) = (variant.tile(), self.keys);
        let trips = match variant {
            Variant::Row => 1,
            Variant::Tiled { down, across, keys_each } if capabilities.slow_compiler => {
                6 + 2 * (self.quads[0] + keys) + across + keys_each * (self.quads[0] + self.quads[1]).div_ceil(down)
            }
            Variant::Tiled { keys_each, .. } => 3 + self.quads[0] / self.quads_a_trip() + keys_each,
            Variant::Cooperative { .. } => 2 + 2 * self.quads[1],
        };
        let useful = if n > FEW_KEYS { (n / keys.max(128)).min(MOST_USEFUL_SPLITS) } else { 1 };
        let wanted = 4 * capabilities.compute_units / (self.batches * self.queries.div_ceil(queries));
        wanted.min(useful).min(room).max(n.div_ceil(MOST_TRIPS / trips * keys))
    }
}

impl Variant {
    pub fn template(self) -> Template {
        match self {
            Self::Row => template!("attention_row"),
            Self::Tiled { .. } => template!("attention"),
            Self::Cooperative { .. } => template!("attention_cooperative"),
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

    pub fn pass_to(self, launch: &mut Launch, problem: &Problem, capabilities: &Capabilities) {
        launch.define("quads", problem.quads[0]);
        launch.define("value_quads", problem.quads[1]);
        match self {
            Self::Row => {
                launch.define("across", ACROSS);
                launch.shader.subgroup = (capabilities.subgroup >= ACROSS).then_some(ACROSS);
            }
            Self::Tiled { down, across, keys_each } => {
                launch.define("across", across);
                launch.define("down", down);
                launch.define("keys_each", keys_each);
                launch.define("quads_a_trip", problem.quads_a_trip());
            }
            Self::Cooperative { matrices, subgroups, rows, keys } => {
                launch.define("down", rows / matrices.size);
                launch.define("tile_keys", keys);
                cooperative::pass_to(launch, matrices, subgroups);
            }
        }
    }
}

/// Its name among the choices of a tuning.
impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [queries, keys] = self.tile();
        write!(f, "{queries}x{keys}")
    }
}
