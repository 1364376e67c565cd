//! Groups small dispatches that do not depend on each other, so that the device runs them side by side.
//!
//! A small dispatch is mostly a wait, and a barrier before each makes those waits add up. wgpu leaves the barrier out only
//! if the pass has not yet used a buffer that the dispatch writes. So all of a wave but its first write to such buffers.

use std::collections::HashMap;

use super::memory::Scratch;
use super::{Dispatch, Place};

/// The largest result that gets a buffer which nothing has used before.
const SMALL: u64 = 128 << 10;
/// About the most bytes of all such buffers, where each counts as at least a page.
const ROOM: u64 = 8 << 20;
const PAGE: u64 = 4 << 10;

/// When a dispatch runs. The order of the plan's list is right too, and is the one that a check follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub wave: usize,
    /// Whether it needs no barrier of its own. One that does goes first.
    pub follows: bool,
}

/// The number of waves that must be over before a place is read, and before it is written.
#[derive(Clone, Copy, Default)]
struct Hazards {
    before_read: usize,
    before_write: usize,
}

/// Gives each dispatch the earliest turn that it can have. Each scratch place is still one value.
pub(super) fn arrange(dispatches: &mut [Dispatch], scratch: &mut Scratch) {
    let mut hazards = HashMap::<Place, Hazards>::new();
    // For each wave, its first dispatch and whether any of it needs a barrier.
    let (mut waves, mut taken) = (Vec::<(usize, bool)>::new(), 0);
    for index in 0..dispatches.len() {
        let dispatch = &dispatches[index];
        let uses = || dispatch.places.iter().copied().zip(dispatch.shader.writes());
        // Reports may come in any order.
        let waits = uses().filter(|&(place, _)| place != Place::Status).filter_map(|(place, writes)| {
            hazards.get(&place).map(|own| if writes { own.before_write } else { own.before_read })
        });
        let earliest = waits.max().unwrap_or(0);
        let is_small = dispatch.repeats == 1 && values(dispatch).all(|value| scratch.bytes(value) <= SMALL);
        let follows = is_small && uses().all(|(place, writes)| !writes || !hazards.contains_key(&place));
        // One that needs a barrier looks only at the last wave, which keeps the search short.
        let wave = if follows { earliest } else { earliest.max(waves.len().saturating_sub(1)) };
        let wave = match waves.get_mut(wave) {
            Some((first, has_barrier)) if is_small && taken < ROOM && (follows || !*has_barrier) => {
                *has_barrier |= !follows;
                // The first gets a buffer of its own too, or it would add a barrier to the wave's.
                let both = [dispatch].into_iter().chain(Some(&dispatches[*first]).filter(|own| own.turn.follows));
                let held = both.flat_map(values).filter_map(|value| scratch.hold_from_start(value));
                taken += held.map(|bytes| bytes.max(PAGE)).sum::<u64>();
                wave
            }
            _ => {
                waves.push((index, !follows));
                waves.len() - 1
            }
        };
        for (place, writes) in uses() {
            let own = hazards.entry(place).or_default();
            own.before_write = own.before_write.max(wave + 1);
            own.before_read = if writes { wave + 1 } else { own.before_read };
        }
        dispatches[index].turn = Turn { wave, follows };
    }
}

/// The scratch values that it writes.
fn values(dispatch: &Dispatch) -> impl Iterator<Item = usize> {
    dispatch.places.iter().zip(dispatch.shader.writes()).filter_map(|(place, writes)| match place {
        Place::Scratch(value) if writes => Some(*value),
        _ => None,
    })
}
