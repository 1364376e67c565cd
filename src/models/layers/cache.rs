//! What a model keeps of the tokens before a run: keys and values, and the states of recurrent layers.
//!
//! Its tensors are states of the graph, so they belong to whichever conversation is being run.

use std::collections::HashMap;

use crate::{DType, Value};

/// All of a cache that a plan depends on.
#[derive(Clone, Copy)]
pub(in crate::models) struct CacheForm {
    pub dtype: DType,
    /// Whether keys and values are rounded to 8 bits.
    pub is_packed: bool,
    /// The rows of keys that it has, and the first so many of them, which attention may read.
    pub capacity: usize,
    pub keys: usize,
    /// The most rows that a sliding layer has, and how many of them are kept when it shifts.
    pub window_rows: usize,
    pub kept_rows: usize,
    pub recall: Recall,
    /// Whether the states that recurrent layers start from become the checkpoint.
    pub saves: bool,
}

/// Which states recurrent layers start from.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::models) enum Recall {
    Latest,
    Checkpoint,
    Nothing,
}

/// Where in the text a run is. Each is one i32.
#[derive(Clone, Copy)]
pub(in crate::models) struct Positions<'g> {
    /// That of its first token.
    pub first: Value<'g>,
    /// The place of its last token among its own, if padding may follow that.
    pub last: Option<Value<'g>>,
    /// Its first token's row in a sliding layer.
    pub in_window: Value<'g>,
    /// The rows that sliding layers drop before it, if they do.
    pub shift: Option<Value<'g>>,
}

pub(in crate::models) struct Cache<'g> {
    form: CacheForm,
    pub positions: Positions<'g>,
    /// The tensors that layers have asked for so far. They ask in the same order in every run.
    tensors: usize,
    /// What those take, on a device that stores f16.
    pub bytes: u64,
    /// The cosines and sines for the run's tokens, by the address of each [`Rope`](super::Rope)'s table.
    pub(super) angles: HashMap<usize, [Value<'g>; 2]>,
    /// What their queries are multiplied by, once a layer with a [temperature](super::Temperature) has asked.
    pub(super) temperatures: Option<Value<'g>>,
}

impl<'g> Cache<'g> {
    pub fn new(form: CacheForm, positions: Positions<'g>) -> Self {
        Self { form, positions, tensors: 0, bytes: 0, angles: HashMap::new(), temperatures: None }
    }

    /// The row of the run's first token, in what [`append`](Self::append) gives.
    pub(super) fn first_row(&self, slides: bool) -> Value<'g> {
        if slides { self.positions.in_window } else { self.positions.first }
    }

    /// Stores `[tokens, parts, heads, head_dim]` in the next tensor. Gives all that it then holds, as
    /// `[parts, heads, keys, head_dim]`.
    pub(super) fn append(&mut self, new: Value<'g>, slides: bool) -> Value<'g> {
        let (g, form) = (new.graph(), self.form);
        let new = if form.is_packed { new.pack_rows() } else { new.cast(form.dtype) };
        let rows = if slides { form.capacity.min(form.window_rows) } else { form.capacity };
        let name = self.name_next(rows * new.dim(1) * new.dim(2) * new.dim(3), new.dtype());
        let mut held = g.state(&name, new.dtype(), [rows, new.dim(1), new.dim(2), new.dim(3)]);
        if let Some(shift) = self.positions.shift.filter(|_| slides) {
            held = held.update(0, g.arange(1), held.gather(0, g.arange(form.kept_rows) + shift));
        }
        let held = held.update(0, self.first_row(slides), new);
        g.assign(&name, held);
        held.slice(0, ..form.keys.min(rows)).permute([1, 2, 0, 3])
    }

    /// Takes a recurrent layer's f32 state through the run. `step` gives its output, and the state after the last token.
    pub(super) fn carry(
        &mut self,
        shape: &[usize],
        step: impl FnOnce(Value<'g>) -> (Value<'g>, Value<'g>),
    ) -> Value<'g> {
        let (g, name) = (self.positions.first.graph(), self.name_next(2 * shape.iter().product::<usize>(), DType::F32));
        // An update is made in place, where an assignment would keep its value alive until the run ends.
        let replace = |name: &str, old: Value<'g>, new| g.assign(name, old.update(0, g.arange(1), new));
        let (latest, saved_name) = (g.state(&name, DType::F32, shape), format!("{name}, saved"));
        let saved = || g.state(&saved_name, DType::F32, shape);
        if self.form.saves {
            replace(&saved_name, saved(), latest);
        }
        let (output, next) = step(match self.form.recall {
            Recall::Latest => latest,
            Recall::Checkpoint => saved(),
            Recall::Nothing => g.arange(1).cast(DType::F32).broadcast_to(shape),
        });
        replace(&name, latest, next);
        output
    }

    fn name_next(&mut self, len: usize, dtype: DType) -> String {
        self.tensors += 1;
        self.bytes += len as u64 * dtype.size() as u64;
        format!("cache {}", self.tensors - 1)
    }
}
