//! The rule that picks a core, a tile and a split of k. Its numbers were fitted on an H100.

use std::fmt;

use super::FEW_ROWS;
use super::cores::{self, Core, Runs, Speed, Teams, Unrolling};
use super::gemm::BatchedGemm;
use super::staging;
use crate::kernels::prelude::*;
use crate::support::order::sort_by;

/// The longest range of k for one workgroup, where there is room to split. It bounds the rounding.
pub(super) const PREFERRED_SPLIT: usize = 16384;
/// The products of so many bytes add up exactly in an f32, which many GPUs multiply four times as fast as an i32.
pub(super) const EXACT_IN_F32: usize = 1024;
/// The longest in any case. A thread takes at least four of k in each trip.
const LONGEST_SPLIT: usize = 4 << MOST_TRIPS.ilog2();
/// Every split but the last is a whole number of most cores' steps.
const SPLIT_UNIT: usize = 64;

/// The sums that a compute unit takes through the epilogue in a microsecond.
const EPILOGUE_RATE: f64 = 4e3;
/// The microseconds that the dispatch which adds up the splits takes, before its traffic.
const SECOND_DISPATCH: f64 = 3.5;
/// The partial sums that a compute unit writes and reads back in a microsecond.
const PARTIALS_RATE: f64 = 5e3;
/// How many ways a tuning tries for each core.
const TRIED: usize = 3;

#[derive(PartialEq)]
pub(super) struct Choice {
    pub core: Core,
    pub splits: usize,
    pub k_per_split: usize,
}

/// The ways that are worth trying, with the likely fastest first. `affordable` is the most splits to make for speed,
/// and `most_splits` how many there is room for.
pub(super) fn ways(
    gemm: &BatchedGemm,
    affordable: usize,
    most_splits: usize,
    capabilities: &Capabilities,
) -> Vec<Choice> {
    let span = gemm.b.span_of_blocks().filter(|_| gemm.a.size <= FEW_ROWS);
    let unit = span.unwrap_or(0).max(SPLIT_UNIT);
    let choice = |core, splits: usize| {
        let longest =
            if gemm.has_only_bytes() && matches!(core, Core::Tiled(_)) { EXACT_IN_F32 } else { PREFERRED_SPLIT };
        let splits = splits.min(affordable).max(gemm.k.div_ceil(longest)).min(most_splits).max(1);
        let k_per_split = gemm.k.div_ceil(splits).next_multiple_of(unit).min(LONGEST_SPLIT);
        Choice { core, splits: gemm.k.div_ceil(k_per_split), k_per_split }
    };
    let mut all: Vec<Choice> = if gemm.a.size <= FEW_ROWS {
        let staged = match span {
            Some(_) if gemm.a.size == 1 => packed_matvec(gemm, capabilities),
            Some(_) if staging::fits(gemm, capabilities) => staged_matvec(gemm, capabilities),
            _ => Vec::new(),
        };
        let mut both = [matvec(gemm, capabilities), staged];
        // Staging adds a wait, which a matrix that is small for the device does not repay. Several experts or rows do.
        let side = (16 * capabilities.compute_units).min(2048);
        let enough = match gemm.a.size {
            1 if gemm.picks.is_some() => 2 * side * side,
            1 => 32 * side * side,
            _ => side * side / 2,
        };
        if gemm.k.min(gemm.b.size) > side || gemm.weights_read() > enough {
            both.reverse();
        }
        both.into_iter().flatten().map(|(core, splits)| choice(core, splits)).collect()
    } else {
        let cores = match capabilities.cooperative {
            _ if gemm.is_integer => cores::integer(capabilities),
            _ if gemm.has_rows_of_bytes() && capabilities.integer_dots => cores::bytes(capabilities),
            Some(matrices) if gemm.is_half() => cores::cooperative(matrices, gemm, capabilities),
            // Whether a tile is summed in f16 depends on all of its rows, which in a group come together by chance.
            None if gemm.is_half() && capabilities.f16_arithmetic && !gemm.a.is_grouped => {
                [cores::half(gemm), cores::tiled(gemm, capabilities)].concat()
            }
            _ => cores::tiled(gemm, capabilities),
        };
        const SPLITS: [usize; 11] = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128];
        cores.into_iter().flat_map(|core| SPLITS.map(|splits| choice(core, splits))).collect()
    };
    all.dedup();
    let time = |choice: &Choice| choice.microseconds(gemm, capabilities.compute_units);
    sort_by(&mut all, |a, b| time(a).total_cmp(&time(b)));
    let mut ways: Vec<Choice> = Vec::new();
    for choice in all {
        if !ways.contains(&choice) && ways.iter().filter(|way| way.core == choice.core).count() < TRIED {
            ways.push(choice);
        }
    }
    ways
}

/// The first has enough threads to keep memory busy: first larger teams, then splits. The rest are its neighbours.
fn matvec(gemm: &BatchedGemm, capabilities: &Capabilities) -> Vec<(Core, usize)> {
    let (along_k, rows) = (gemm.b.runs_along_k(), if gemm.a.size == 1 { 1 } else { FEW_ROWS });
    // The sums of several rows take more of the workgroup's memory.
    let most_threads = if rows > 1 { THREADS / 2 } else { THREADS };
    let quads = if along_k && gemm.has_blocks() { 4 } else { 2 };
    let (shares, teams) = (gemm.k.div_ceil(4 * quads), gemm.b.size.div_ceil(4));
    let wanted = (THREADS * capabilities.groups_to_fill()).div_ceil(gemm.batches() * teams);
    // Down columns, neighbouring teams read neighbouring memory, so a workgroup needs enough of them for 64 bytes.
    let abreast = teams.min(16 / gemm.b.view.storage.element_bytes()).next_power_of_two();
    let (fewest, most) = if along_k { (32, most_threads) } else { (8, most_threads / abreast) };
    let way = |members: usize| {
        // A thread along k takes more registers, so smaller workgroups fill a compute unit better.
        let threads = if along_k { members.max(THREADS / 2) } else { most_threads };
        let (core, turns) =
            (Core::Matvec(Teams { rows, count: threads / members, members, quads }), shares.div_ceil(members));
        (core, if turns > 8 { (wanted / members).min(turns / 4) } else { 1 })
    };
    let members = wanted.max(fewest).min(shares).next_power_of_two().min(most);
    let others =
        [members * 2, members / 2, members * 4, members / 4].into_iter().filter(|own| (fewest..=most).contains(own));
    [members].into_iter().chain(others).map(way).collect()
}

/// More teams share the staging of a row, and fewer leave more workgroups. The likely fastest is first.
fn packed_matvec(gemm: &BatchedGemm, capabilities: &Capabilities) -> Vec<(Core, usize)> {
    let (is_integer, is_lean) = (gemm.is_integer, capabilities.compiles_slowly());
    let is_roomy = capabilities.workgroup_bytes >= 32 << 10;
    let (members, run, teams) = match is_integer {
        _ if is_lean => (16, 2, [4, 8]),
        _ if gemm.k <= 1024 => (32, 2, [4, 8]),
        // With few workgroups, each must have more loads in flight.
        true if gemm.k > 2048 && gemm.b.size <= 64 * capabilities.compute_units => (64, 4, [4, 2]),
        true => (32, 4, [4, 8]),
        false => (32, 4, [8, 4]),
    };
    // A last trip that is mostly empty costs as much as a full one. A few more members save it.
    let needed = gemm.k.div_ceil(16 * run);
    let widened = needed.div_ceil((needed / members).max(1)).next_multiple_of(8);
    // A stretch of floats for more than 40 does not fit in 16 KiB.
    let most = if is_integer || is_roomy { THREADS / 4 } else { 40 };
    let members = if !is_lean && widened <= most.min(members * 3 / 2) { widened } else { members };
    // Each layer's weights push a shader's code out of the cache, so for a short job the shortest code is the fastest.
    let is_short = gemm.k <= 4096 && gemm.weights_read() <= capabilities.compute_units << 19;
    let unrolling = match capabilities.many_registers && !is_lean {
        _ if is_short => Unrolling::Rolled,
        true => Unrolling::LoadsEarly,
        false => Unrolling::Unrolled,
    };
    let runs = Runs { rows: 1, teams: 0, members, run, is_integer, unrolling };
    teams.map(|teams| (Core::PackedMatvec(Runs { teams: teams.min(THREADS / members), ..runs }), 1)).into()
}

/// The likely fastest is first. A team is as wide as k keeps busy, so that few workgroups still have many loads in flight.
fn staged_matvec(gemm: &BatchedGemm, capabilities: &Capabilities) -> Vec<(Core, usize)> {
    let shapes = match gemm.k {
        ..=512 => [(16, 8), (32, 4)],
        513..=1024 => [(32, 4), (16, 8)],
        // The sums of four such teams do not fit in 16 KiB.
        8192.. if capabilities.workgroup_bytes >= 32 << 10 => [(64, 4), (64, 2)],
        _ => [(64, 2), (32, 4)],
    };
    let (rows, is_integer, unrolling) = (FEW_ROWS, gemm.is_integer, Unrolling::Unrolled);
    shapes
        .map(|(members, teams)| (Core::PackedMatvec(Runs { rows, teams, members, run: 2, is_integer, unrolling }), 1))
        .into()
}

/// Its name among the choices of a tuning.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, k in {}", self.core, self.splits)
    }
}

impl Choice {
    /// An estimate of the time on the busiest compute unit.
    fn microseconds(&self, gemm: &BatchedGemm, units: usize) -> f64 {
        let (Core::Tiled(tile)
        | Core::Cooperative(tile, _)
        | Core::Integer(tile)
        | Core::Half(tile)
        | Core::Bytes(tile)) = self.core
        else {
            return f64::INFINITY;
        };
        let (splits, Speed { rate, wait, resident }) = (self.splits, tile.speed);
        let share = splits as f64 * gemm.busy_tiles(self.core.tile()) as f64 / units as f64;
        let groups_on_unit = share.ceil() as usize;
        let (sums, steps) = ((tile.rows * tile.columns) as f64, self.k_per_split.min(gemm.k).div_ceil(tile.k) as f64);
        let alone = sums * tile.k as f64 / (1e3 * rate);
        let step_of = |groups: usize| if groups == 0 { 0.0 } else { f64::max(groups as f64 * alone, wait + alone) };
        let step = match groups_on_unit > 2 * resident {
            // Many waves fall out of step, so the last is only a short tail.
            true => (share + 0.3) / resident as f64 * step_of(resident),
            false => (groups_on_unit / resident) as f64 * step_of(resident) + step_of(groups_on_unit % resident),
        };
        let adding = SECOND_DISPATCH + splits as f64 * gemm.tiles((1, 1)) as f64 / (PARTIALS_RATE * units as f64);
        steps * step + groups_on_unit as f64 * sums / EPILOGUE_RATE + if splits > 1 { adding } else { 0.0 }
    }
}
