//! What a model keeps of the tokens before a run: keys and values, and the states of recurrent layers.
//!
//! Its tensors are states of the graph, so they belong to whichever conversation or batch is being run. A run reads some
//! tokens of one sequence, or one token of each sequence of a batch.

use std::collections::HashMap;
use std::ops::Range;

use crate::{Attention, DType, Value};

/// What a tensor of a cache holds, along its first axis.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::models) enum Kind {
    /// Keys or values, with a row for each token.
    Full,
    /// The same, for a layer with a sliding window.
    Sliding,
    /// A recurrent layer's latest state, with a row for each sequence.
    Latest,
    /// An earlier one of those.
    Checkpoint,
}

impl Kind {
    const ALL: [(Self, &str); 4] =
        [(Self::Full, "full"), (Self::Sliding, "sliding"), (Self::Latest, "latest"), (Self::Checkpoint, "checkpoint")];

    pub fn of(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, word)| name.starts_with(word)).map(|(kind, _)| kind)
    }

    /// That in a tensor's name. Tensors are numbered in the order of their layers.
    pub fn number_of(name: &str) -> Option<usize> {
        name.split_once(' ')?.1.parse().ok()
    }

    fn name(self, number: usize) -> String {
        format!("{} {number}", Self::ALL[self as usize].1)
    }
}

/// All of a cache that a plan depends on.
#[derive(Clone, Copy)]
pub(in crate::models) struct CacheForm {
    pub dtype: DType,
    /// Whether keys and values are rounded to 8 bits.
    pub is_packed: bool,
    /// Those of its tensors of the first three [kinds](Kind).
    pub rows: [usize; 3],
    /// The most keys that a sequence has.
    pub keys: usize,
    /// The rows that a sliding layer keeps when it shifts.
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

/// Where in its text each sequence of a run is. They are i32s: a scalar for one sequence, and a vector for a batch.
#[derive(Clone, Copy)]
pub(in crate::models) struct Positions<'g> {
    /// That of its first token.
    pub first: Value<'g>,
    /// That token's row in a full layer, and in a sliding one.
    pub rows: [Value<'g>; 2],
    /// The place of its last token among its own, if padding may follow that.
    pub last: Option<Value<'g>>,
    /// The rows that sliding layers drop before it, if they do.
    pub shift: Option<Value<'g>>,
    /// For a batch: the tokens that each sequence has after the run.
    pub lengths: Option<Value<'g>>,
}

impl<'g> Positions<'g> {
    pub(super) fn sequences(&self) -> usize {
        self.lengths.map_or(1, |own| own.dim(0))
    }

    /// The position of each of the run's tokens.
    pub(super) fn of_tokens(&self, tokens: usize) -> Value<'g> {
        if self.lengths.is_some() { self.first } else { self.first.graph().arange(tokens) + self.first }
    }
}

/// A run that reads its texts whole, as training does, and so keeps nothing.
#[derive(Clone, Copy)]
pub(in crate::models) struct Whole<'g> {
    /// If it has several texts: whether each two tokens are of the same one.
    pub mask: Option<Value<'g>>,
    /// Whether a backward pass computes each layer again.
    pub recomputes: bool,
}

/// The layers that a graph computes, where other devices have the rest. All layers are built, and those others come to nothing.
pub(in crate::models) struct Stage<'g> {
    pub layers: Range<usize>,
    /// The hidden states that take the place of those before its first layer.
    pub arriving: Option<Value<'g>>,
    /// Those after its last, once that is built.
    pub leaving: Option<Value<'g>>,
}

/// What all layers up to some one keep.
#[derive(Clone, Copy, Default)]
pub(in crate::models) struct Kept {
    pub tensors: usize,
    /// On a device that stores f16.
    pub bytes: u64,
}

pub(in crate::models) struct Cache<'g> {
    form: CacheForm,
    pub whole: Option<Whole<'g>>,
    pub positions: Positions<'g>,
    pub stage: Stage<'g>,
    /// What layers have asked for so far. They ask in the same order in every run.
    kept: Kept,
    /// What that was after each layer.
    pub after_layers: Vec<Kept>,
    /// The cosines and sines for the run's tokens, by the address of each [`Rope`](super::Rope)'s table.
    pub(super) angles: HashMap<usize, [Value<'g>; 2]>,
    /// What their queries are multiplied by, once a layer with a [temperature](super::Temperature) has asked.
    pub(super) temperatures: Option<Value<'g>>,
}

impl<'g> Cache<'g> {
    pub fn new(form: CacheForm, positions: Positions<'g>) -> Self {
        let (stage, (kept, after_layers, angles)) =
            (Stage { layers: 0..usize::MAX, arriving: None, leaving: None }, Default::default());
        Self { form, whole: None, positions, stage, kept, after_layers, angles, temperatures: None }
    }

    /// `starts` is what is added to each token's place to give its position in its text.
    #[cfg(feature = "text")]
    pub fn none(starts: Value<'g>, whole: Whole<'g>) -> Self {
        let (dtype, recall) = (DType::F32, Recall::Nothing);
        let form = CacheForm { dtype, is_packed: false, rows: [1; 3], keys: 0, kept_rows: 0, recall, saves: false };
        let positions = Positions { first: starts, rows: [starts; 2], last: None, shift: None, lengths: None };
        Self { whole: Some(whole), ..Self::new(form, positions) }
    }

    /// Stores `[tokens, parts, heads, head_dim]` in the next tensor. Gives all that it then holds, as
    /// `[parts, heads, keys, head_dim]`.
    pub(super) fn append(&mut self, new: Value<'g>, slides: bool) -> Value<'g> {
        if self.whole.is_some() {
            return new.permute([1, 2, 0, 3]);
        }
        let (g, form, kind) = (new.graph(), self.form, if slides { Kind::Sliding } else { Kind::Full });
        let new = if form.is_packed { new.pack_rows() } else { new.cast(form.dtype) };
        let shape = [form.rows[kind as usize], new.dim(1), new.dim(2), new.dim(3)];
        let name = kind.name(self.count(shape.iter().product(), new.dtype()));
        let mut held = self.state(&name, new.dtype(), &shape);
        if let Some(shift) = self.positions.shift.filter(|_| slides) {
            held = held.update(0, g.arange(1), held.gather(0, g.arange(form.kept_rows) + shift));
        }
        let held = held.update(0, self.positions.rows[kind as usize], new);
        self.assign(&name, held);
        let is_batch = self.positions.lengths.is_some();
        if is_batch { held } else { held.slice(0, ..form.keys.min(shape[0])) }.permute([1, 2, 0, 3])
    }

    /// What queries of `[tokens, 1, heads, head_dim]` find among the keys and values that [`append`](Self::append) gave.
    pub(super) fn attend(
        &self,
        [queries, keys, values]: [Value<'g>; 3],
        window: Option<usize>,
        options: Attention<'g>,
    ) -> Value<'g> {
        let row = self.positions.rows[usize::from(window.is_some())];
        let (order, back, options) = match self.positions.lengths {
            None => {
                let within = |whole: Whole<'g>| whole.mask.into_iter().fold(options.causal(true), Attention::mask);
                let options = self.whole.map_or(options.position(row), within);
                ([1, 2, 0, 3], [2, 0, 1, 3], window.into_iter().fold(options, Attention::window))
            }
            Some(lengths) => {
                let most = window.unwrap_or(usize::MAX).min(self.form.keys);
                ([0, 2, 1, 3], [0, 2, 1, 3], options.ragged(row, lengths).window(most))
            }
        };
        queries.permute(order).attention(keys, values, &options).permute(back)
    }

    /// Takes a recurrent layer's f32 states, of `[sequences, ..shape]`, through the run. `step` gives its output, and the
    /// states after the last token.
    pub(super) fn carry(
        &mut self,
        shape: &[usize],
        step: impl FnOnce(Value<'g>) -> (Value<'g>, Value<'g>),
    ) -> Value<'g> {
        let (g, shape) = (self.positions.first.graph(), [&[self.form.rows[Kind::Latest as usize]], shape].concat());
        let zeros = g.arange(1).cast(DType::F32).broadcast_to(&shape);
        if self.whole.is_some() {
            return step(zeros).0;
        }
        let number = self.count(2 * shape.iter().product::<usize>(), DType::F32);
        let [name, saved_name] = [Kind::Latest, Kind::Checkpoint].map(|kind| kind.name(number));
        // An update is made in place, where an assignment would keep its value alive until the run ends.
        let replace = |name: &str, old: Value<'g>, new| self.assign(name, old.update(0, g.arange(1), new));
        let (latest, saved) = (self.state(&name, DType::F32, &shape), || self.state(&saved_name, DType::F32, &shape));
        if self.form.saves {
            replace(&saved_name, saved(), latest);
        }
        let (output, next) = step(match self.form.recall {
            Recall::Latest => latest.slice(0, ..self.positions.sequences()),
            Recall::Checkpoint => saved(),
            Recall::Nothing => zeros,
        });
        replace(&name, latest, next);
        output
    }

    /// What the next `layer` makes of the hidden states. A backward pass may compute it again.
    pub fn layer(&mut self, x: Value<'g>, layer: impl FnOnce(Value<'g>, &mut Self) -> Value<'g>) -> Value<'g> {
        let (index, Stage { layers, arriving, .. }) = (self.after_layers.len(), &self.stage);
        let x = arriving.filter(|_| index == layers.start).map_or(x, |own| own.cast(x.dtype()));
        let y = if self.whole.is_some_and(|own| own.recomputes) {
            x.graph().recompute(|| layer(x, self))
        } else {
            layer(x, self)
        };
        if index + 1 == self.stage.layers.end {
            self.stage.leaving = Some(y);
        }
        self.after_layers.push(self.kept);
        y
    }

    /// Whether the layer that is being built is of this stage.
    fn is_own(&self) -> bool {
        self.stage.layers.contains(&self.after_layers.len())
    }

    fn state(&self, name: &str, dtype: DType, shape: &[usize]) -> Value<'g> {
        let g = self.positions.first.graph();
        if self.is_own() { g.state(name, dtype, shape) } else { g.arange(1).cast(dtype).broadcast_to(shape) }
    }

    fn assign(&self, name: &str, value: Value<'g>) {
        if self.is_own() {
            value.graph().assign(name, value);
        }
    }

    /// Gives the number of one more tensor.
    fn count(&mut self, len: usize, dtype: DType) -> usize {
        self.kept.tensors += 1;
        self.kept.bytes += len as u64 * dtype.size() as u64;
        self.kept.tensors - 1
    }
}
