//! The caches of sequences that decode together. Each has a range of the rows of shared tensors, so that one dispatch serves all.

use std::ops::Range;
use std::sync::Arc;

use super::caches::Caches;
use super::cursor::{FEW_TOKENS, Step};
use super::engine::Engine;
use super::pass::{self, Lane};
use super::sampling::{self, Choice, Chosen};
use super::sequence::Sequence;
use crate::models::layers::{Kind, Recall};
use crate::{Result, block_on};

pub(super) const MOST_LANES: usize = 64;
/// A sequence that outgrows its range is moved, so it gets room for at least this many more tokens.
const HEADROOM: usize = 256;
/// Each size of the pool has its own plans.
const FEWEST_ROWS: usize = 2048;

pub(super) struct Pool {
    pub engine: Arc<Engine>,
    cache: Caches,
    /// Those of each [kind](Kind) of tensor, but the checkpoints, which stay with their sequences.
    rows: [usize; 3],
    /// One for each row of a run. A recurrent layer's states are in the same order.
    pub seats: Vec<Seat>,
}

pub(super) struct Seat {
    pub member: usize,
    /// In full layers, and in sliding ones.
    ranges: [Range<usize>; 2],
}

/// The step that reads the last token of a text of `len`, if a pool can make it. Other steps come seldom, and are made alone.
pub(super) fn plain_step(sequence: &Sequence, len: usize) -> Option<Step> {
    let (position, (_, kept)) = (len - 1, sequence.trimmed(sequence.tokens.len()));
    let step = (kept == position && position > 0).then(|| sequence.run(position, len, 1, false).step);
    step.filter(|step| step.shift == 0 && step.recall == Recall::Latest)
}

fn width(lanes: usize) -> usize {
    lanes.next_power_of_two().max(FEW_TOKENS)
}

impl Pool {
    pub fn new(engine: &Arc<Engine>) -> Self {
        Self { engine: Arc::clone(engine), cache: engine.new_cache(), rows: [0; 3], seats: Vec::new() }
    }

    pub fn lane_of(&self, member: usize) -> Option<usize> {
        self.seats.iter().position(|seat| seat.member == member)
    }

    /// Whether a lane's range has a row for this step.
    pub fn has_room(&self, lane: usize, step: Step) -> bool {
        let [full, sliding] = &self.seats[lane].ranges;
        step.position < full.len() && (self.engine.setup.rules.window.is_none() || step.in_window < sliding.len())
    }

    /// Moves a sequence's rows in. `step` is its next, and it takes at most `room` more.
    pub fn admit(&mut self, member: usize, sequence: &Sequence, step: Step, room: usize) -> Result<()> {
        let (rules, lane) = (sequence.rules, self.seats.len());
        let more = room.min(HEADROOM.max(step.position / 2));
        let lens = [step.position + more, rules.window.map_or(0, |_| rules.window_rows().min(step.in_window + more))];
        let ranges = [0, 1].map(|kind| self.free_range(kind, lens[kind]));
        let [full, sliding] = ranges.each_ref().map(|own| own.end.next_power_of_two().max(FEWEST_ROWS));
        // Tensors that the model lacks get no rows, which would only make more plans.
        let needed = [full, rules.window.map_or(0, |_| sliding), if rules.is_recurrent { width(lane + 1) } else { 0 }];
        self.rows = [0, 1, 2].map(|kind| self.rows[kind].max(needed[kind]));
        let (starts, used) = ([ranges[0].start, ranges[1].start, lane], [step.position, step.in_window, 1]);
        let moved = Vec::from_iter(sequence.cache.tensors().into_iter().filter(|own| own.1 != Kind::Checkpoint));
        for (name, kind) in &moved {
            let kind = *kind as usize;
            block_on(self.cache.copy_rows(name, self.rows[kind], starts[kind], &sequence.cache, 0..used[kind]))?;
        }
        moved.iter().for_each(|(name, _)| sequence.cache.remove(name));
        self.seats.push(Seat { member, ranges });
        Ok(())
    }

    /// The first that is long enough. The rows before all are for lanes that only pad a run.
    fn free_range(&self, kind: usize, len: usize) -> Range<usize> {
        let mut taken = Vec::from_iter(self.seats.iter().map(|seat| seat.ranges[kind].clone()));
        taken.sort_by_key(|range| range.start);
        let start = taken
            .iter()
            .fold(MOST_LANES, |start, own| if start + len <= own.start { start } else { start.max(own.end) });
        start..start + len
    }

    /// As [`Sequence::forked`], for the sequence of a lane.
    pub fn fork(&self, lane: usize, sequence: &Sequence, tokens: usize) -> Result<Sequence> {
        let [full, sliding] = &self.seats[lane].ranges;
        block_on(sequence.forked(tokens, Some((&self.cache, [full.start, sliding.start, lane, 0]))))
    }

    /// Gives a lane to the last, so that the rows of a run have no gaps. If that fails, no lane can be trusted.
    pub fn vacate(&mut self, lane: usize) -> Result<()> {
        self.seats.swap_remove(lane);
        let (last, passage) = (self.seats.len(), self.cache.fresh());
        for (name, _) in self.cache.tensors().into_iter().filter(|own| own.1 == Kind::Latest && lane < last) {
            block_on(passage.copy_rows(&name, 1, 0, &self.cache, last..last + 1))?;
            block_on(self.cache.copy_rows(&name, self.rows[Kind::Latest as usize], lane, &passage, 0..1))?;
        }
        Ok(())
    }

    /// Reads a token in each lane, by its step, and chooses the next.
    pub fn run(&self, tokens: &[(u32, Step)], choices: &[Choice]) -> Result<Vec<Chosen>> {
        let mut lanes =
            Vec::from_iter(tokens.iter().zip(&self.seats).map(|(&(token, step), Seat { ranges, .. })| Lane {
                token,
                position: step.position,
                rows: [ranges[0].start + step.position, ranges[1].start + step.in_window],
            }));
        lanes.extend((lanes.len()..width(lanes.len())).map(|row| Lane { token: 0, position: 0, rows: [row; 2] }));
        let keys = tokens.iter().map(|(_, step)| step.keys).max().unwrap_or(1);
        let inputs = pass::batch_inputs(self.engine.number, &lanes, self.rows, keys)?;
        let mut sessions = block_on(self.engine.turn(&self.cache))?;
        let outputs = block_on(sessions.model.run(inputs, async |session, inputs| session.run_on_device(inputs)))?;
        block_on(sampling::run(&mut sessions.sampler, &outputs["logits"], choices))
            .map_err(|error| self.engine.blame_last(error))
    }
}
