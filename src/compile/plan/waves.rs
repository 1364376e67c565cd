//! Groups small dispatches that do not depend on each other, so that the device runs them side by side.
//!
//! A small dispatch is mostly a wait, and a barrier before each makes those waits add up. wgpu leaves the barrier out only
//! if the pass has not yet used a buffer that the dispatch writes. So all of a wave but its first write to such buffers.

use std::collections::{HashMap, HashSet};

use super::memory::Scratch;
use super::{Dispatch, Place};
use crate::support::order::sort_by_key;

/// The largest result that gets a buffer which nothing has used before.
const SMALL: u64 = 128 << 10;
/// No dispatch joins a wave once those that have take this much, where each counts as at least a page.
const ROOM: u64 = 4 << 20;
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

/// Each scratch place is still one value.
pub(super) fn arrange(dispatches: &mut [Dispatch], scratch: &mut Scratch) {
    give_turns(dispatches, scratch);
    let mut in_turn = Vec::from_iter(dispatches);
    sort_by_key(&mut in_turn, |dispatch| dispatch.turn);
    let mut unread = HashSet::new();
    for wave in in_turn.chunk_by_mut(|a, b| a.turn.wave == b.turn.wave) {
        share_a_barrier(wave, &unread, scratch);
        for (place, writes) in wave.iter().flat_map(|dispatch| uses(dispatch)) {
            _ = if writes { unread.insert(place) } else { unread.remove(&place) };
        }
    }
}

/// The earliest that each can have.
fn give_turns(dispatches: &mut [Dispatch], scratch: &mut Scratch) {
    let mut hazards = HashMap::<Place, Hazards>::new();
    // For each wave, whether any of it needs a barrier.
    let (mut waves, mut taken) = (Vec::<bool>::new(), 0);
    for dispatch in dispatches {
        // Reports may come in any order.
        let waits = uses(dispatch).filter(|&(place, _)| place != Place::Status).filter_map(|(place, writes)| {
            hazards.get(&place).map(|own| if writes { own.before_write } else { own.before_read })
        });
        let earliest = waits.max().unwrap_or(0);
        let is_small = dispatch.repeats == 1 && values(dispatch).all(|value| scratch.bytes(value) <= SMALL);
        let follows = is_small && uses(dispatch).all(|(place, writes)| !writes || !hazards.contains_key(&place));
        // One that needs a barrier looks only at the last wave, which keeps the search short.
        let wave = if follows { earliest } else { earliest.max(waves.len().saturating_sub(1)) };
        let wave = match waves.get_mut(wave) {
            Some(has_barrier) if is_small && taken < ROOM && (follows || !*has_barrier) => {
                *has_barrier |= !follows;
                values(dispatch).for_each(|value| scratch.hold_from_start(value));
                taken += values(dispatch).map(|value| scratch.bytes(value).max(PAGE)).sum::<u64>();
                wave
            }
            _ => {
                waves.push(!follows);
                waves.len() - 1
            }
        };
        for (place, writes) in uses(dispatch) {
            let own = hazards.entry(place).or_default();
            own.before_write = own.before_write.max(wave + 1);
            own.before_read = if writes { wave + 1 } else { own.before_read };
        }
        dispatch.turn = Turn { wave, follows };
    }
}

/// wgpu also puts a barrier before the first read of what was written, as all of `unread` was. Where that would fall
/// within a wave, the wave asks for it ahead.
fn share_a_barrier(wave: &mut [&mut Dispatch], unread: &HashSet<Place>, scratch: &mut Scratch) {
    let is_awaited = |&(place, writes): &(Place, bool)| !writes && unread.contains(&place);
    let mut of_followers = wave[1..].iter().flat_map(|dispatch| uses(dispatch)).filter(is_awaited);
    let asks = of_followers.any(|(place, _)| !wave[0].places.contains(&place));
    drop(of_followers);
    for dispatch in &mut wave[usize::from(!asks)..] {
        dispatch.awaited =
            uses(dispatch).enumerate().filter(|(_, own)| asks && is_awaited(own)).map(|own| own.0).collect();
        values(dispatch).filter(|_| dispatch.turn.follows).for_each(|value| scratch.hold_from_start(value));
    }
}

/// Each place, and whether it is written.
fn uses(dispatch: &Dispatch) -> impl Iterator<Item = (Place, bool)> {
    dispatch.places.iter().copied().zip(dispatch.shader.writes())
}

/// The scratch values that it writes.
fn values(dispatch: &Dispatch) -> impl Iterator<Item = usize> {
    uses(dispatch).filter_map(|own| if let (Place::Scratch(value), true) = own { Some(value) } else { None })
}
