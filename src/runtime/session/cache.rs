//! The stages that a session has lately run, and their plans.

use std::collections::{HashMap, HashSet};

use super::prepare::Prepared;
use super::source::Waiting;
use crate::ir::Port;
use crate::tensor::WeightKey;

/// First stages and later ones are counted apart, so that a long loop cannot push out the plan that
/// holds the weights before it.
const FIRST_STAGES: usize = 64;
const LATER_STAGES: usize = 256;
/// A plan takes a few kilobytes of the host's memory for each node, and one with an unrolled loop has thousands.
const MOST_NODES: usize = 20_000;
/// What only the plans from before the last two runs may hold, unless those two hold more.
const IDLE_BYTES: u64 = 64 << 20;

/// All that a source was told.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    First(Vec<Port>),
    /// The id of the stage before, and the bytes of its answer.
    After(u64, Vec<u8>),
}

pub(super) struct Entry {
    pub id: u64,
    pub waiting: Option<Waiting>,
    plan: WeightKey,
    last_used: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<Key, Entry>,
    /// The trips of a loop have one between them.
    plans: HashMap<WeightKey, Prepared>,
    clock: u64,
    /// When the run before the latest began, and when that did.
    runs: [u64; 2],
    /// The [edition](crate::Gpu::edition) of the device that they are for.
    pub edition: usize,
}

impl Key {
    fn is_first(&self) -> bool {
        matches!(self, Self::First(_))
    }
}

impl Cache {
    pub fn begin_run(&mut self) {
        self.runs = [self.runs[1], self.clock + 1];
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.entries.contains_key(key)
    }

    pub fn has_plan(&self, name: &WeightKey) -> bool {
        self.plans.contains_key(name)
    }

    /// A name that no plan has, nor any weight.
    pub fn new_name(&self) -> WeightKey {
        WeightKey::of(&("plan", self.clock))
    }

    pub fn get(&mut self, key: &Key) -> (&Entry, &mut Prepared) {
        let entry = self.entries.get_mut(key).expect("a stage is cached before it is used");
        self.clock += 1;
        entry.last_used = self.clock;
        (entry, self.plans.get_mut(&entry.plan).expect("a plan lasts as long as its stages"))
    }

    pub fn clear(&mut self) {
        self.remove(&|_| true);
    }

    /// That one holds the weights that the next will most likely want.
    pub fn keep_only_the_latest(&mut self) {
        let latest = self.clock;
        self.remove(&|last_used| last_used != latest);
    }

    fn remove(&mut self, is_stale: &dyn Fn(u64) -> bool) {
        self.entries.retain(|_, entry| !is_stale(entry.last_used));
        let used = HashSet::<WeightKey>::from_iter(self.entries.values().map(|entry| entry.plan));
        self.plans.retain(|name, _| used.contains(name));
    }

    /// Without `prepared`, the plan of that name is there already.
    pub fn insert(&mut self, key: Key, plan: WeightKey, prepared: Option<Prepared>, waiting: Option<Waiting>) {
        let (is_first, is_new) = (key.is_first(), prepared.is_some());
        self.clock += 1;
        self.plans.extend(prepared.map(|own| (plan, own)));
        self.entries.insert(key, Entry { id: self.clock, waiting, plan, last_used: self.clock });
        if self.uses(is_first).count() > if is_first { FIRST_STAGES } else { LATER_STAGES } {
            let oldest = self.uses(is_first).min();
            self.remove(&|last_used| Some(last_used) == oldest);
        }
        // The stages of the run that is under way all stay, or the next would plan them again.
        let [run_before, run] = self.runs;
        while is_new && let Some(oldest) = self.entries.values().map(|own| own.last_used).min().filter(|&own| own < run)
        {
            let others = self.plans.iter().filter(|(name, _)| **name != plan);
            let nodes: usize = others.map(|(_, own)| own.plan.schedule.nodes.len()).sum();
            let [all, busy] = [0, run_before].map(|since| self.bytes(since));
            if nodes <= MOST_NODES && all.saturating_sub(busy) <= busy.max(IDLE_BYTES) {
                break;
            }
            self.remove(&|last_used| last_used == oldest);
        }
    }

    /// When each first stage was last used, or each later one.
    fn uses(&self, are_first: bool) -> impl Iterator<Item = u64> {
        self.entries.iter().filter(move |(key, _)| key.is_first() == are_first).map(|(_, entry)| entry.last_used)
    }

    /// The device memory that is held by the plans that have been used `since` then.
    fn bytes(&self, since: u64) -> u64 {
        let (mut seen, mut bytes) = (HashSet::new(), 0);
        for entry in self.entries.values().filter(|entry| entry.last_used >= since) {
            if seen.insert(entry.plan) {
                let Prepared { plan, uniforms, .. } = &self.plans[&entry.plan];
                bytes += uniforms.size()
                    + plan.weights.iter().filter(|own| seen.insert(own.key)).map(|own| own.bytes).sum::<u64>();
            }
        }
        bytes
    }
}
