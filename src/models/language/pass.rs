//! One run of a model: what the host gives it, and the graph that is built for that.

use std::collections::HashMap;
use std::ops::Range;

use super::cursor::{Step, padded_len};
use super::sampling::{self, Choice};
use super::setup::Setup;
use crate::models::layers::{Cache, CacheForm, Model, Positions, Recall, Stage};
use crate::{DType, Graph, Input, Precision, Request, Result, Tensor};

/// What a pass gives, beside filling the cache.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Nothing,
    /// For each token, and for the padding.
    Logits,
    /// For the last token.
    LastLogits,
    /// The token after that.
    Token(&'a Choice),
}

pub(super) type Inputs = Vec<(&'static str, Tensor)>;

/// What a stage gives, and the next one takes.
pub(super) const HIDDEN: &str = "hidden";

const NOTHING: usize = 0;
const LOGITS: usize = 1;
const LAST_LOGITS: usize = 2;
const TOKEN: usize = 3;

const RECALLS: [Recall; 3] = [Recall::Latest, Recall::Checkpoint, Recall::Nothing];

/// The inputs for a step of one sequence, which reads `new` by the model of that `number`.
pub(super) fn inputs(number: i32, new: &[u32], step: Step, wanted: Wanted) -> Result<Inputs> {
    let (scalar, len) = (|own: usize| Tensor::scalar(own as i32), padded_len(new.len()));
    let mut inputs = vec![
        ("tokens", integers((0..len).map(|index| new[index.min(new.len() - 1)] as usize))?),
        ("position", scalar(step.position)),
        ("in_window", scalar(step.in_window)),
        ("form", form(number, step.rows, [step.keys, step.recall as usize, step.saves.into()], wanted)?),
    ];
    inputs.extend((new.len() > 1).then(|| ("last", scalar(new.len() - 1))));
    inputs.extend((step.shift > 0).then(|| ("shift", scalar(step.shift))));
    if let Wanted::Token(choice) = wanted {
        inputs.extend(sampling::inputs(&[choice], 0)?);
    }
    Ok(inputs)
}

/// One sequence of a batch.
#[cfg(not(target_family = "wasm"))]
pub(super) struct Lane {
    pub token: u32,
    pub position: usize,
    /// See [`Positions::rows`].
    pub rows: [usize; 2],
}

/// The inputs for the logits after one more token of each lane. `rows` and `keys` are as in [`CacheForm`].
#[cfg(not(target_family = "wasm"))]
pub(super) fn batch_inputs(number: i32, lanes: &[Lane], rows: [usize; 3], keys: usize) -> Result<Inputs> {
    let each = |part: fn(&Lane) -> usize| integers(lanes.iter().map(part));
    Ok(vec![
        ("tokens", each(|lane| lane.token as usize)?),
        ("position", each(|lane| lane.position)?),
        ("lengths", each(|lane| lane.position + 1)?),
        ("row", each(|lane| lane.rows[0])?),
        ("in_window", each(|lane| lane.rows[1])?),
        ("form", form(number, rows, [keys, Recall::Latest as usize, 0], Wanted::Logits)?),
    ])
}

/// All that picks a plan, beside the shapes of the other inputs.
fn form(number: i32, rows: [usize; 3], cache: [usize; 3], wanted: Wanted) -> Result<Tensor> {
    let (output, sizes) = match wanted {
        Wanted::Nothing => (NOTHING, [0; 2]),
        Wanted::Logits => (LOGITS, [0; 2]),
        Wanted::LastLogits => (LAST_LOGITS, [0; 2]),
        Wanted::Token(choice) => (TOKEN, choice.sizes()),
    };
    integers([number as usize, output].into_iter().chain(rows).chain(cache).chain(sizes))
}

/// The same run for a stage that is not the last. What is wanted makes no difference there, so it should cost no plan.
pub(super) fn for_earlier_stage(mut inputs: Inputs) -> Result<Inputs> {
    inputs.retain(|(name, _)| !sampling::INPUTS.contains(name));
    for (_, own) in inputs.iter_mut().filter(|own| own.0 == "form") {
        let [number, _, full, sliding, latest, keys, recall, saves, ..] = numbers_of(own)?;
        *own = form(number as i32, [full, sliding, latest], [keys, recall, saves], Wanted::Nothing)?;
    }
    Ok(inputs)
}

fn numbers_of(form: &Tensor) -> Result<[usize; 10]> {
    form.as_slice::<i32>().map(|all| std::array::from_fn(|place| all[place] as usize))
}

pub(super) fn with_hidden(mut inputs: Inputs, hidden: Option<Tensor>) -> Inputs {
    inputs.extend(hidden.map(|own| (HIDDEN, own)));
    inputs
}

/// With any padding.
pub(super) fn tokens_in(inputs: &Inputs) -> usize {
    inputs.iter().find(|own| own.0 == "tokens").map_or(0, |own| own.1.shape()[0])
}

pub(super) fn integers(all: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    let all = Vec::from_iter(all.into_iter().map(|own| own as i32));
    Tensor::new([all.len()], all)
}

pub(in crate::models) fn borrowed<'a>(inputs: &'a [(&'static str, Tensor)]) -> Vec<(&'a str, &'a dyn Input)> {
    inputs.iter().map(|(name, tensor)| (*name, tensor as _)).collect()
}

/// The graph for those inputs, of the stage that has these layers. The last stage's have no end.
pub(super) fn graph(
    models: &HashMap<i32, Box<dyn Model>>,
    setup: Setup,
    layers: Range<usize>,
    request: &mut Request,
) -> Result<Graph> {
    let g = Graph::new();
    g.set_precision(if setup.placement.half_precision { Precision::F16 } else { Precision::F32 });
    let form = request.read(g.input("form", DType::I32, [10]))?;
    let [number, output, full, sliding, latest, keys, recall, saves, top_k, likeliest] = numbers_of(&form)?;
    let given = |name| Result::Ok(g.input(name, request.dtype(name)?, request.shape(name)?));
    let optional = |name| given(name).ok();

    let (tokens, first, last) = (given("tokens")?, given("position")?, optional("last"));
    let rows = [optional("row").unwrap_or(first), given("in_window")?];
    let positions = Positions { first, rows, last, shift: optional("shift"), lengths: optional("lengths") };
    let form =
        CacheForm { rows: [full, sliding, latest], keys, recall: RECALLS[recall], saves: saves > 0, ..setup.form };
    // A run whose future was dropped may outlive its model.
    let model = models.get(&(number as i32)).ok_or_else(|| crate::Error::custom("the model has been dropped"))?;
    let wanted = last.filter(|_| output >= LAST_LOGITS).map(|row| row.unsqueeze(0));
    let mut cache = Cache::new(form, positions);
    cache.stage = Stage { layers, arriving: optional(HIDDEN), leaving: None };
    let hidden = model.hidden_states(tokens, &mut cache, wanted);
    cache.stage.leaving.into_iter().for_each(|own| g.output(HIDDEN, own.cast(DType::F32)));
    let logits = if setup.placement.embeds { hidden } else { model.logits(hidden) };
    match output {
        NOTHING => {}
        TOKEN => sampling::choose(logits, [top_k, likeliest], request),
        _ => g.output("logits", logits),
    }
    Ok(g)
}
