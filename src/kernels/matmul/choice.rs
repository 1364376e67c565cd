//! The rule that picks a core, a tile and a split of k. Its numbers were fitted on an H100.

use super::cores::{self, Core, Teams};
use super::product::Product;
use crate::capabilities::Capabilities;
use crate::graph::FEW_ROWS;
use crate::kernels::builder::THREADS;

/// The longest range of k for one workgroup, where there is room to split. It bounds the rounding.
const PREFERRED_SPLIT: usize = 16384;
/// The longest in any case. lavapipe silently ends a loop after 65,535 trips.
const LONGEST_SPLIT: usize = 131072;
/// Every split but the last is a whole number of any core's steps.
const SPLIT_UNIT: usize = 64;

/// The microseconds that a workgroup waits for memory in each step, unless others fill the wait.
const STEP_LATENCY: f64 = 0.4;
/// The microseconds that the dispatch which adds up the splits takes, before its traffic.
const SECOND_DISPATCH: f64 = 3.5;
/// The partial sums that a compute unit writes and reads back in a microsecond.
const PARTIALS_RATE: f64 = 2e3;

pub(super) struct Choice {
    pub core: Core,
    pub k_per_split: usize,
}

/// `affordable` is the most splits to make for speed, and `most_splits` how many there is room for.
pub(super) fn choose(product: &Product, affordable: usize, most_splits: usize, capabilities: &Capabilities) -> Choice {
    let choice = |core, splits: usize| {
        let splits = splits.min(affordable).max(product.k.div_ceil(PREFERRED_SPLIT)).min(most_splits).max(1);
        let k_per_split = product.k.div_ceil(splits).next_multiple_of(SPLIT_UNIT);
        Choice { core, k_per_split: k_per_split.min(LONGEST_SPLIT) }
    };
    if product.left.size <= FEW_ROWS {
        let (core, splits) = matvec(product, capabilities);
        return choice(core, splits);
    }
    let cores = match capabilities.cooperative {
        Some(matrices) if product.is_half() => cores::cooperative(matrices, product.has_runs(), capabilities),
        _ => cores::tiled(product.right.runs_along_k(), capabilities),
    };
    let choices =
        cores.into_iter().flat_map(|core| [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128].map(|splits| choice(core, splits)));
    let timed = choices.map(|choice| (choice.microseconds(product, capabilities.compute_units), choice));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("every device has a core").1
}

/// Enough threads to keep memory busy: first larger teams, then splits.
fn matvec(product: &Product, capabilities: &Capabilities) -> (Core, usize) {
    let (along_k, rows) = (product.right.runs_along_k(), if product.left.size == 1 { 1 } else { FEW_ROWS });
    // The sums of several rows take more of the workgroup's memory, and a thread along k takes more registers.
    let threads = if along_k || rows > 1 { THREADS / 2 } else { THREADS };
    let (quads, busy) = if along_k { (4, 4 * THREADS) } else { (1, 8 * THREADS) };
    let (shares, teams) = (product.k.div_ceil(4 * quads), product.right.size.div_ceil(4));
    let wanted = (busy * capabilities.compute_units).div_ceil(product.batches() * teams);
    let (wanted_members, most) = match along_k {
        true => (wanted.max(32).min(shares), threads),
        false => (wanted.min(shares.div_ceil(2)), threads / teams.min(32).next_power_of_two()),
    };
    let members = wanted_members.next_power_of_two().min(most);
    let turns = shares.div_ceil(members);
    let core = Core::Matvec(Teams { rows, count: threads / members, members, quads });
    (core, if turns > 8 { (wanted / members).min(turns / 4) } else { 1 })
}

impl Choice {
    pub fn splits(&self, product: &Product) -> usize {
        product.k.div_ceil(self.k_per_split)
    }

    /// An estimate of the time on the busiest compute unit.
    fn microseconds(&self, product: &Product, units: usize) -> f64 {
        let (Core::Tiled(tile) | Core::Cooperative(tile, _)) = self.core else { return f64::INFINITY };
        let splits = self.splits(product) as f64;
        let groups_on_unit = (splits * product.tiles(self.core.tile()) as f64 / units as f64).ceil();
        let one_step = (tile.rows * tile.columns * tile.k) as f64 / tile.rate;
        let steps = self.k_per_split.min(product.k).div_ceil(tile.k) as f64;
        let multiplying = steps * f64::max(groups_on_unit * one_step, STEP_LATENCY + one_step);
        let partials = splits * product.tiles((1, 1)) as f64;
        multiplying + if splits > 1.0 { SECOND_DISPATCH + partials / (PARTIALS_RATE * units as f64) } else { 0.0 }
    }
}
