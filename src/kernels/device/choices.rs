//! Which of the ways to run a kernel is taken: what a tuning found fastest, or else what the rules expect to be.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choices {
    ByRule,
    /// The name of a way, for the name of each problem that was timed.
    Tuned(Arc<HashMap<String, String>>),
    /// While tuning: the way at this place in each problem's list.
    Trial(usize),
}

/// A problem, and the way that was taken.
#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub problem: String,
    pub way: String,
    /// How many there were to choose from.
    pub ways: usize,
}

impl Choices {
    /// `ways` start with the rule's own. A name that is not among them changes nothing, so no stored choice can
    /// make a kernel wrong.
    pub fn pick<T: Display>(&self, problem: String, mut ways: Vec<T>) -> (T, Decision) {
        let place = match self {
            Self::ByRule => None,
            Self::Tuned(best) => {
                best.get(&problem).and_then(|best| ways.iter().position(|way| way.to_string() == *best))
            }
            Self::Trial(place) => Some(*place).filter(|&place| place < ways.len()),
        };
        let (count, way) = (ways.len(), ways.swap_remove(place.unwrap_or(0)));
        let decision = Decision { problem, way: way.to_string(), ways: count };
        (way, decision)
    }
}

/// Sizes that follow the input share a tuning with their neighbours. This is the largest of those.
pub(crate) fn rounded(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 4).max(1))
}
