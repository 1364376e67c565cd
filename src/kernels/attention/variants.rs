//! The variants of the attention shader and their tiles, and which of them suit a problem.

use std::fmt;

use crate::kernels::prelude::*;
use crate::kernels::{Cooperative, FEW_ROWS};

/// Splitting fewer keys than about this saves less than the second dispatch costs.
const FEW_KEYS: usize = 512;
/// More splits than this make the second dispatch slow.
const MOST_USEFUL_SPLITS: usize = 32;

/// Up to this many keys, it is quicker to give each query a workgroup than to read the keys once for all.
const CACHED_KEYS: usize = 2048;
/// But so many heads of keys, as in a batch, fill the device anyway.
const MANY_HEADS: usize = 64;

/// Fours, down and across, from the fastest on a busy H100 to one that fits anywhere.
const TILES: [[usize; 3]; 4] = [[2, 8, 16], [1, 16, 8], [1, 8, 16], [1, 4, 16]];
const TILE_KEYS: usize = 64;
/// Subgroups, the queries of each, and keys, in the same order.
const COOPERATIVE_TILES: [[usize; 3]; 3] = [[4, 32, 16], [8, 16, 32], [4, 16, 32]];

#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub batches: usize,
    pub queries: usize,
    /// The most that the queries see.
    pub keys: usize,
    /// The fours of numbers in a key, and in a slice of a value.
    pub quads: [usize; 2],
    /// Each has its own workgroups, which compute the same scores.
    pub slices: usize,
    /// Whether its operands may be multiplied as f16.
    pub is_half: bool,
    /// Whether the queries are the heads of one.
    pub rows_are_heads: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Variant {
    /// A few queries. `across` threads share each four keys.
    Row { rows: usize, across: usize, threads: usize },
    /// Each thread has `fours` of queries, which `across` threads share. The chunks are as in `shaders/attention.wgsl`.
    Tiled { fours: usize, down: usize, across: usize, chunk_quads: usize, chunk_keys: usize },
    /// There are `rows` queries for each subgroup, and `across` subgroups pool theirs.
    Cooperative { matrices: Cooperative, subgroups: usize, rows: usize, keys: usize, across: usize },
}

impl Problem {
    /// With its values in two slices, where the sums of whole ones would not stay in registers.
    pub fn sliced(self, capabilities: &Capabilities) -> Self {
        let halved = Self { quads: [self.quads[0], self.quads[1] / 2], slices: 2, ..self };
        let is_cooperative = |own: Self| own.on_tensor_cores(capabilities).next().is_some();
        let gains =
            self.quads[1] > 64 || self.quads[1].is_multiple_of(4) && is_cooperative(halved) && !is_cooperative(self);
        if gains && !self.has_few_queries() { halved } else { self }
    }

    fn has_few_queries(&self) -> bool {
        self.queries <= FEW_ROWS || self.rows_are_heads
    }

    /// Those that fit, with the likely fastest first: the largest that leaves enough workgroups to fill the device.
    pub fn variants(&self, capabilities: &Capabilities) -> Vec<Variant> {
        if self.has_few_queries() {
            return vec![self.row(capabilities)];
        }
        let mut variants: Vec<Variant> = self.on_tensor_cores(capabilities).collect();
        if variants.is_empty() {
            let skipped = if capabilities.lean_tiles { TILES.len() - 1 } else { 0 };
            variants.extend(TILES.into_iter().skip(skipped).filter_map(|tile| self.tiled(tile, capabilities)));
        }
        let suits = |variant: &Variant| {
            let queries = variant.tile()[0];
            let waves = (self.slices * self.batches * self.queries.div_ceil(queries)) as f64
                / capabilities.compute_units as f64;
            2 * self.queries > queries
                && match *variant {
                    Variant::Tiled { fours: 2, .. } => waves >= 4.0 && self.quads[1] > 8,
                    Variant::Tiled { down: ..=8, .. } => waves >= 0.6,
                    // The largest tiles pay only over many keys.
                    _ => waves >= 0.9 && (queries <= 64 || self.keys >= 1024),
                }
        };
        let first = variants.iter().position(suits).unwrap_or(variants.len() - 1);
        variants[..=first].rotate_right(1);
        variants
    }

    fn row(&self, capabilities: &Capabilities) -> Variant {
        let quads = self.quads[0].max(self.quads[1]);
        let shares_keys = (self.keys > CACHED_KEYS || self.batches >= MANY_HEADS) && !capabilities.slow_compiler;
        let most_rows = if shares_keys { (128 / quads).min(FEW_ROWS) } else { 1 };
        let rows = self.queries.div_ceil(self.queries.div_ceil(most_rows));
        let is_cramped = rows > 2 && (capabilities.workgroup_bytes < 32 << 10 || !capabilities.many_registers);
        Variant::Row {
            rows,
            across: if quads > 64 || quads > 32 && !shares_keys {
                32
            } else if quads > 16 {
                16
            } else {
                8
            },
            threads: if is_cramped { THREADS / 2 } else { THREADS },
        }
    }

    /// None if its sums would not stay in registers. Small tiles wait for each chunk, so theirs are larger.
    fn tiled(&self, [fours, down, across]: [usize; 3], capabilities: &Capabilities) -> Option<Variant> {
        let is_plain = capabilities.compiles_slowly();
        let sums = 16 * fours * self.quads[1].div_ceil(across);
        let most_sums = if capabilities.many_registers && !is_plain {
            128
        } else if across * fours > 16 || across < 16 {
            32
        } else {
            64
        };
        let takes_large_chunks = fours * down <= 8 && !is_plain;
        let chunk_quads = if takes_large_chunks && self.quads[0].is_multiple_of(8) { 8 } else { 4 };
        let variant = |chunk_keys| Variant::Tiled { fours, down, across, chunk_quads, chunk_keys };
        let sizes = [32, 16, 8].into_iter().skip(usize::from(!takes_large_chunks));
        sizes
            .map(variant)
            .find(|own| sums <= most_sums && own.bytes(self.quads) <= Capabilities::PORTABLE.workgroup_bytes)
    }

    fn on_tensor_cores(&self, capabilities: &Capabilities) -> impl Iterator<Item = Variant> {
        let is_whole =
            |matrices: &Cooperative| self.quads.iter().all(|quads| (4 * quads).is_multiple_of(matrices.size));
        let matrices = capabilities.cooperative.filter(|matrices| self.is_half && is_whole(matrices));
        let variant = move |[subgroups, rows, keys]: [usize; 3]| {
            let (matrices, threads) = matrices.map(|own| (own, own.largest_subgroup))?;
            // No thread takes more than two queries, and the few that share one trade values within a subgroup.
            let rows = (rows * threads / 32).min(rows).max(matrices.size);
            let has_room = |across: usize| {
                let registers = rows * (2 * across * self.quads[0] + 4 * self.quads[1]) / threads.min(32);
                registers <= if capabilities.many_registers { 128 } else { 96 }
            };
            // Two that pool their queries each load half of the keys and values.
            let halves_evenly = [keys, 4 * self.quads[1]].iter().all(|size| size.is_multiple_of(2 * matrices.size));
            let across = if rows == matrices.size && halves_evenly && has_room(2) { 2 } else { 1 };
            (has_room(across)
                && subgroups * threads <= THREADS
                && (1..=capabilities.subgroup.min(4)).contains(&(threads / rows)))
            .then_some(Variant::Cooperative { matrices, subgroups, rows, keys, across })
        };
        COOPERATIVE_TILES
            .into_iter()
            .filter_map(variant)
            .filter(|own| own.bytes(self.quads) <= capabilities.workgroup_bytes)
    }

    /// Enough to keep each thread's loops short, and to fill the device where there is `room`.
    pub fn splits(&self, variant: Variant, room: usize, capabilities: &Capabilities) -> usize {
        let ([queries, keys], n) = (variant.tile(), self.keys);
        let trips = match variant {
            Variant::Row { .. } => 1,
            Variant::Tiled { fours, across, .. } if capabilities.slow_compiler => {
                2 * (self.quads[0] + keys + fours * across)
            }
            Variant::Tiled { chunk_quads, chunk_keys, .. } => 4 + self.quads[0] / chunk_quads + keys / chunk_keys,
            Variant::Cooperative { .. } => 2 + 2 * self.quads[1].next_multiple_of(8),
        };
        let (at_once, has_few_keys) = match variant {
            Variant::Row { .. } => (4, n <= FEW_KEYS),
            Variant::Tiled { .. } => (4, n < FEW_KEYS),
            // The workgroups on a compute unit share 64 KiB.
            Variant::Cooperative { .. } => ((64 << 10) / variant.bytes(self.quads), n <= FEW_KEYS),
        };
        let useful = if has_few_keys { 1 } else { (n / keys.max(128)).min(MOST_USEFUL_SPLITS) };
        let wanted =
            at_once * capabilities.compute_units / (self.slices * self.batches * self.queries.div_ceil(queries));
        wanted.min(useful).min(room).max(n.div_ceil(MOST_TRIPS / trips * keys))
    }
}

impl Variant {
    pub fn template(self) -> Template {
        match self {
            Self::Row { .. } => template!("attention_row"),
            Self::Tiled { .. } => template!("attention"),
            Self::Cooperative { .. } => template!(native "attention_cooperative"),
        }
    }

    /// The queries of a workgroup, and the keys that it takes at a time.
    pub fn tile(self) -> [usize; 2] {
        match self {
            Self::Row { rows, across, threads } => [rows, threads / across * 4],
            Self::Tiled { fours, down, .. } => [4 * fours * down, TILE_KEYS],
            Self::Cooperative { subgroups, rows, keys, .. } => [subgroups * rows, keys],
        }
    }

    /// Of workgroup memory.
    fn bytes(self, [quads, value_quads]: [usize; 2]) -> usize {
        let [queries, keys] = self.tile();
        match self {
            Self::Row { .. } => 0,
            Self::Tiled { down, across, chunk_quads, chunk_keys, .. } => {
                let second =
                    chunk_keys * (queries / 4 + 1) + (chunk_keys * value_quads).next_multiple_of(down * across);
                16 * second.max(chunk_quads * (queries + keys) + 8)
            }
            Self::Cooperative { matrices, .. } => {
                keys * (8 * (quads + value_quads) + 32) + 6 * queries * keys + 48 * matrices.size + 16
            }
        }
    }

    pub fn pass_to(self, launch: &mut Launch, problem: &Problem, capabilities: &Capabilities) {
        launch.define("quads", problem.quads[0]);
        launch.define("value_quads", problem.quads[1]);
        launch.define("slices", problem.slices);
        match self {
            Self::Row { rows, across, threads } => {
                launch.define("rows", rows);
                launch.define("across", across);
                launch.define("threads", threads);
                launch.shader.subgroup = (capabilities.subgroup >= across).then_some(across);
            }
            Self::Tiled { fours, down, across, chunk_quads, chunk_keys } => {
                launch.define("fours", fours);
                launch.define("down", down);
                launch.define("across", across);
                launch.define("keys_each", TILE_KEYS / across);
                launch.define("chunk_quads", chunk_quads);
                launch.define("chunk_keys", chunk_keys);
            }
            Self::Cooperative { matrices, subgroups, rows, keys, across } => {
                launch.define("down", across * rows / matrices.size);
                launch.define("across", across);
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
        write!(f, "{queries}x{keys}{}", if let Self::Tiled { fours: 2, .. } = self { " deep" } else { "" })
    }
}
