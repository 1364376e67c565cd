//! The plans that a session has lately used.

use std::collections::HashMap;

use super::prepare::Prepared;
use super::source::Next;
use crate::ir::Port;

/// First stages and later ones are counted apart, so that a long loop cannot push out the plan that
/// holds the weights before it.
const FIRST_STAGES: usize = 64;
const LATER_STAGES: usize = 256;
/// A plan takes a few kilobytes of the host's memory for each node, and one with an unrolled loop has thousands.
const MOST_NODES: usize = 20_000;

/// All that a source was told.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    First(Vec<Port>),
    /// The id of the stage before, and the bytes of its answer.
    After(u64, Vec<u8>),
}

pub(super) struct Entry {
    pub id: u64,
    pub prepared: Prepared,
    pub next: Option<Next>,
    /// See [`Stage::passes_on`](super::Stage::passes_on).
    pub passes_on: Option<String>,
    last_used: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<Key, Entry>,
    clock: u64,
    /// The [edition](crate::Gpu::edition) of the device that they are for.
    pub edition: usize,
}

impl Cache {
    pub fn contains(&self, key: &Key) -> bool {
        self.entries.contains_key(key)
    }

    pub fn get(&mut self, key: &Key) -> &mut Entry {
        let entry = self.entries.get_mut(key).expect("a plan is cached before it is used");
        self.clock += 1;
        entry.last_used = self.clock;
        entry
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// That one holds the weights that the next will most likely want.
    pub fn keep_only_the_latest(&mut self) {
        let latest = self.clock;
        self.remove(&|last_used| last_used != latest);
    }

    fn remove(&mut self, is_stale: &dyn Fn(u64) -> bool) {
        self.entries.retain(|_, entry| !is_stale(entry.last_used));
    }

    pub fn insert(&mut self, key: Key, prepared: Prepared, next: Option<Next>, passes_on: Option<String>) {
        let is_first = |key: &Key| matches!(key, Key::First(_));
        let rivals = || self.entries.iter().filter(|(other, _)| is_first(other) == is_first(&key));
        if rivals().count() >= if is_first(&key) { FIRST_STAGES } else { LATER_STAGES } {
            let oldest = rivals().map(|(_, entry)| entry.last_used).min();
            self.remove(&|last_used| Some(last_used) == oldest);
        }
        // The stages of the run that is under way all stay, or the next would plan them again.
        let firsts = self.entries.iter().filter(|(other, _)| is_first(other)).map(|(_, entry)| entry.last_used);
        let run_start = if is_first(&key) { u64::MAX } else { firsts.max().unwrap_or(0) };
        let size = |entry: &Entry| entry.prepared.plan.schedule.nodes.len();
        while self.entries.values().map(size).sum::<usize>() > MOST_NODES
            && let Some(oldest) =
                self.entries.values().map(|entry| entry.last_used).min().filter(|&own| own < run_start)
        {
            self.remove(&|last_used| last_used == oldest);
        }
        self.clock += 1;
        self.entries.insert(key, Entry { id: self.clock, prepared, next, passes_on, last_used: self.clock });
    }
}
