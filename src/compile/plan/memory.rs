//! Shares scratch buffers between values that are never alive together.
//!
//! Buffers are reused whole, and not cut from an arena: wgpu tracks hazards by buffer, and refuses
//! one buffer as both an input and the output of a dispatch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use crate::ir::NodeId;
use crate::support::order::sort_indices;

/// A value looks for a gap in this many of the largest buffers, and after the last value of one more.
/// That keeps the search short where thousands are alive at once, as in an unrolled loop.
const SEARCHED: usize = 32;

/// The scratch values of a plan: the bytes of each, and the nodes over which it lives.
#[derive(Default)]
pub(super) struct Scratch(Vec<(u64, RangeInclusive<NodeId>)>);

impl Scratch {
    /// Gives the value's number.
    pub fn add(&mut self, bytes: u64, life: RangeInclusive<NodeId>) -> usize {
        self.0.push((bytes, life));
        self.0.len() - 1
    }

    pub fn bytes(&self, value: usize) -> u64 {
        self.0[value].0
    }

    /// Makes a value the first that its buffer holds, so that it may be written at any time.
    pub fn hold_from_start(&mut self, value: usize) {
        self.0[value].1 = 0..=*self.0[value].1.end();
    }

    /// The size of each buffer, and each value's buffer. The largest values are placed first, so that
    /// the small ones fill their gaps, and so that different plans fit the same pool.
    pub fn assign(self) -> (Vec<u64>, Vec<usize>) {
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        sort_indices(&mut order, |value| Reverse(self.0[value].0));
        let (mut sizes, mut buffers) = (Vec::new(), vec![0; order.len()]);
        // For each buffer, the end of each of its values by the start. And the buffers that are not
        // searched, by their last end.
        let (mut lives, mut others) =
            (Vec::<BTreeMap<NodeId, NodeId>>::new(), BinaryHeap::<Reverse<(NodeId, usize)>>::new());
        for value in order {
            let (bytes, (start, end)) = (self.0[value].0, self.0[value].1.clone().into_inner());
            let is_free =
                |&buffer: &usize| lives[buffer].range(..=end).next_back().is_none_or(|(_, &until)| until < start);
            let soonest = others.peek().and_then(|&Reverse((until, buffer))| (until < start).then_some(buffer));
            let buffer = (0..lives.len().min(SEARCHED)).find(is_free).or(soonest).unwrap_or(lives.len());
            if buffer == lives.len() {
                sizes.push(bytes);
                lives.push(BTreeMap::new());
            } else if buffer >= SEARCHED {
                others.pop();
            }
            others.extend((buffer >= SEARCHED).then_some(Reverse((end, buffer))));
            lives[buffer].insert(start, end);
            buffers[value] = buffer;
        }
        (sizes, buffers)
    }
}
