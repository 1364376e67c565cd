//! The plans that a session has lately used.

use std::collections::HashMap;

use super::prepare::Prepared;
use crate::graph::Port;

const CAPACITY: usize = 64;

/// All that a source was told.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub inputs: Vec<Port>,
    /// The bytes of each value that it read.
    pub answers: Vec<Vec<u8>>,
}

pub(super) struct Entry {
    pub prepared: Prepared,
    /// Whether the plan computes a value that the source asked for, rather than the outputs.
    pub is_question: bool,
    last_used: u64,
}

#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<Key, Entry>,
    clock: u64,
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

    pub fn insert(&mut self, key: Key, prepared: Prepared, is_question: bool) {
        if self.entries.len() >= CAPACITY {
            let oldest = self.entries.values().map(|entry| entry.last_used).min();
            self.entries.retain(|_, entry| Some(entry.last_used) != oldest);
        }
        self.entries.insert(key, Entry { prepared, is_question, last_used: self.clock });
    }
}
