//! What a conversation's cache holds, and how each run changes that.
//!
//! Keys and values can be cut back to any token, but a sliding layer has dropped its oldest, and a recurrent layer has only
//! its latest state and one checkpoint.

use std::ops::Range;

use crate::models::layers::{Kind, Recall};

/// More than a few tokens are padded to a multiple of this, so that a few plans serve every length.
pub(super) const PADDING: usize = 32;
/// A matmul of this many rows takes about as long as that of one.
pub(super) const FEW_TOKENS: usize = 4;
/// A cache starts with this many rows, and doubles.
const FEWEST_ROWS: usize = 512;
/// How far a conversation can always go back, before a sliding layer has to read it all again.
const MOST_SPARE_ROWS: usize = 256;

/// What a model's cache is like.
#[derive(Clone, Copy)]
pub(super) struct CacheRules {
    pub context: usize,
    pub chunk: usize,
    /// The longest sliding window.
    pub window: Option<usize>,
    pub is_recurrent: bool,
}

impl CacheRules {
    /// The rows that hold so many tokens. The most also take the padding.
    pub fn rows_for(self, tokens: usize) -> usize {
        Some(tokens.next_power_of_two().max(FEWEST_ROWS))
            .filter(|&rows| rows < self.context)
            .unwrap_or(self.context + PADDING)
    }

    /// Those that a sliding layer keeps when it shifts.
    pub fn kept_rows(self) -> usize {
        self.window.map_or(self.context, |window| window.min(self.context) + self.chunk.min(MOST_SPARE_ROWS))
    }

    /// The most that it has.
    pub fn window_rows(self) -> usize {
        self.kept_rows() + self.chunk.next_multiple_of(PADDING)
    }

    /// Those of a conversation's tensors, where a full layer has `capacity`. See [`CacheForm`](crate::models::layers::CacheForm).
    pub fn rows_of_kinds(self, capacity: usize) -> [usize; 3] {
        [capacity, capacity.min(self.window_rows()), 1]
    }
}

pub(super) fn padded_len(tokens: usize) -> usize {
    match tokens {
        1 => 1,
        ..=FEW_TOKENS => FEW_TOKENS,
        _ => tokens.next_multiple_of(PADDING),
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    capacity: usize,
    /// The position of a sliding layer's first row.
    window_start: usize,
    /// The tokens that recurrent layers have read, and had read at their checkpoint. 0 stands for none.
    latest: usize,
    checkpoint: usize,
}

/// What one run does with the cache.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub position: usize,
    /// See [`CacheForm`](crate::models::layers::CacheForm).
    pub rows: [usize; 3],
    pub keys: usize,
    pub recall: Recall,
    pub saves: bool,
    /// The row of `position` in a sliding layer, once that has dropped `shift` rows.
    pub in_window: usize,
    pub shift: usize,
}

impl Cursor {
    pub fn has_rows(self) -> bool {
        self.capacity > 0
    }

    /// The most of the first `tokens` that reading can go on from.
    pub fn rewind(&mut self, rules: CacheRules, tokens: usize) -> usize {
        let has_window =
            |at: usize| self.window_start == 0 || at.checked_sub(self.window_start) >= rules.window.map(|own| own - 1);
        let starts = if rules.is_recurrent { [self.latest, self.checkpoint] } else { [tokens; 2] };
        let start = starts.into_iter().find(|&at| 0 < at && at <= tokens && has_window(at)).unwrap_or(0);
        if start == 0 {
            *self = Self { capacity: self.capacity, ..Self::default() };
        }
        start
    }

    /// That of a copy of the cache with only what reading on from the first `tokens` needs, and how many of those it holds.
    pub fn trimmed(mut self, rules: CacheRules, tokens: usize) -> (Self, usize) {
        let tokens = self.rewind(rules, tokens);
        let [latest, checkpoint] = [self.latest, self.checkpoint].map(|at| if at <= tokens { at } else { 0 });
        (Self { capacity: if tokens > 0 { rules.rows_for(tokens + 1) } else { 0 }, latest, checkpoint, ..self }, tokens)
    }

    /// The rows of a tensor that hold so many `tokens`, and all of its rows.
    pub fn rows(self, rules: CacheRules, kind: Kind, tokens: usize) -> [usize; 2] {
        let all = rules.rows_of_kinds(self.capacity);
        match kind {
            Kind::Full => [tokens, all[0]],
            Kind::Sliding => [tokens - self.window_start, all[1]],
            Kind::Latest => [self.latest.min(1), 1],
            Kind::Checkpoint => [self.checkpoint.min(1), 1],
        }
    }

    /// What a file holds of one that is [trimmed](Self::trimmed).
    pub fn numbers(self) -> [usize; 3] {
        [self.window_start, self.latest, self.checkpoint]
    }

    pub fn from_numbers([window_start, latest, checkpoint]: [usize; 3]) -> Self {
        Self { capacity: 0, window_start, latest, checkpoint }
    }

    /// The run that reads `new` positions of a text of `len` tokens, and this cursor after it. With `saves`, recurrent
    /// layers get a checkpoint before it.
    pub fn step(self, rules: CacheRules, new: Range<usize>, len: usize, saves: bool) -> (Step, Self) {
        let (position, end) = (new.start, new.start + padded_len(new.len()));
        let (keys, is_full) = (rules.rows_for(end), end - self.window_start > rules.window_rows());
        let window_start =
            if is_full && rules.window.is_some() { position - rules.kept_rows() } else { self.window_start };
        let recall = match position {
            _ if !rules.is_recurrent => Recall::Latest,
            0 => Recall::Nothing,
            _ if position == self.checkpoint && position != self.latest => Recall::Checkpoint,
            _ => Recall::Latest,
        };
        let saves = saves && rules.is_recurrent && recall == Recall::Latest;
        let (capacity, checkpoint) =
            (self.capacity.max(keys).max(rules.rows_for(len)), if saves { position } else { self.checkpoint });
        let (in_window, shift) = (position - window_start, window_start - self.window_start);
        (
            Step { position, rows: rules.rows_of_kinds(capacity), keys, recall, saves, in_window, shift },
            Self { capacity, window_start, latest: new.end, checkpoint },
        )
    }

    /// All that is certain while the run that leads to `next` may or may not have been made.
    pub fn on_the_way_to(self, next: Self) -> Self {
        let window_start = if next.window_start == self.window_start { self.window_start } else { usize::MAX };
        let checkpoint = if next.checkpoint == self.checkpoint { self.checkpoint } else { 0 };
        Self { capacity: next.capacity, window_start, latest: 0, checkpoint }
    }
}
