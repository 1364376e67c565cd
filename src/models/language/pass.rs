//! One run of a model: what the host gives it, and the graph that is built for that.

use super::cursor::{Step, padded_len};
use super::options::Sampling;
use super::sampling::Sampler;
use super::setup::Setup;
use crate::models::layers::{Cache, CacheForm, Model, Positions, Recall};
use crate::{DType, Graph, Precision, Random, Request, Result, Tensor, Value};

/// What a pass gives, beside filling the cache.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Nothing,
    /// For each token, and for the padding.
    Logits,
    /// The token after all of `text`, drawn by a seed.
    Token(Sampling, u64),
}

pub(super) type Inputs = Vec<(&'static str, Tensor)>;

const NOTHING: i32 = 0;
const LOGITS: i32 = 1;
const TOKEN: i32 = 2;

const RECALLS: [Recall; 3] = [Recall::Latest, Recall::Checkpoint, Recall::Nothing];

/// The inputs for the step that reads the end of `text`.
pub(super) fn inputs(text: &[u32], step: Step, wanted: Wanted) -> Result<Inputs> {
    let Step { position, capacity, keys, recall, saves, in_window, shift } = step;
    let (new, number) = (&text[position..], |own: usize| Tensor::scalar(own as i32));
    let mut inputs = vec![
        ("tokens", padded(new, padded_len(new.len()))?),
        ("position", number(position)),
        ("in_window", number(in_window)),
    ];
    inputs.extend((new.len() > 1).then(|| ("last", number(new.len() - 1))));
    inputs.extend((shift > 0).then(|| ("shift", number(shift))));
    let (output, top_k) = match wanted {
        Wanted::Nothing => (NOTHING, 0),
        Wanted::Logits => (LOGITS, 0),
        Wanted::Token(sampling, seed) => {
            inputs.extend(sampling_inputs(text, sampling, seed, keys)?);
            (TOKEN, sampling.top_k.min(i32::MAX as usize) as i32)
        }
    };
    inputs
        .push(("form", Tensor::new([6], [capacity as i32, keys as i32, recall as i32, saves.into(), output, top_k])?));
    Ok(inputs)
}

/// `tokens`, with the last of them repeated to make `len`.
fn padded(tokens: &[u32], len: usize) -> Result<Tensor> {
    Tensor::new([len], (0..len).map(|index| tokens[index.min(tokens.len() - 1)] as i32).collect::<Vec<_>>())
}

/// A step that would change nothing gets no input, and so is left out of the graph.
fn sampling_inputs(text: &[u32], sampling: Sampling, seed: u64, keys: usize) -> Result<Inputs> {
    let Sampling { temperature, top_p, min_p, repeat_penalty, repeat_window, .. } = sampling;
    let mut inputs = Vec::new();
    if repeat_penalty != 1.0 && repeat_window > 0 {
        inputs.push(("penalty", Tensor::scalar(repeat_penalty)));
        // The graph adds the last token, which the host may not know yet.
        let earlier = &text[text.len().saturating_sub(repeat_window)..text.len() - 1];
        if !earlier.is_empty() {
            inputs.push(("earlier", padded(earlier, repeat_window.min(keys) - 1)?));
        }
    }
    // Any lower temperature is as good as none, and would overflow.
    if temperature >= 1e-6 {
        // The step is the place in the text, so a seed gives the same tokens whatever ran before.
        let stream = Tensor::new([2], [seed as i64, text.len() as i64])?;
        inputs.extend([("temperature", Tensor::scalar(temperature)), ("stream", stream)]);
        inputs.extend((top_p < 1.0).then(|| ("top_p", Tensor::scalar(top_p))));
        inputs.extend((min_p > 0.0).then(|| ("min_p", Tensor::scalar(min_p))));
    }
    Ok(inputs)
}

/// The graph for [`inputs`].
pub(super) fn graph(model: &dyn Model, setup: Setup, request: &mut Request) -> Result<Graph> {
    let g = Graph::new();
    g.set_precision(if setup.placement.half_precision { Precision::F16 } else { Precision::F32 });
    let form = request.read(g.input("form", DType::I32, [6]))?;
    let &[capacity, keys, recall, saves, output, top_k] = form.as_slice::<i32>()? else {
        unreachable!("its shape is declared")
    };
    let (capacity, keys, recall) = (capacity as usize, keys as usize, RECALLS[recall as usize]);
    let given = |name| Result::Ok(g.input(name, request.dtype(name)?, request.shape(name)?));
    let optional = |name| given(name).ok();

    let (tokens, last) = (given("tokens")?, optional("last"));
    let positions =
        Positions { first: given("position")?, last, in_window: given("in_window")?, shift: optional("shift") };
    let mut cache = Cache::new(CacheForm { capacity, keys, recall, saves: saves > 0, ..setup.form }, positions);
    let logits = model.logits(tokens, &mut cache, last.filter(|_| output == TOKEN).map(|row| row.unsqueeze(0)));
    if output == LOGITS {
        g.output("logits", logits);
    } else if output == TOKEN {
        let recent = || g.concat(0, optional("earlier").into_iter().chain([tokens.slice(0, tokens.dim(0) - 1..)]));
        let sampler = Sampler {
            repeats: optional("penalty").map(|penalty| (recent(), penalty)),
            chance: optional("temperature").zip(optional("stream").map(random)),
            top_k: Some(top_k as usize).filter(|&count| count > 0 && count < logits.dim(1)),
            top_p: optional("top_p"),
            min_p: optional("min_p"),
        };
        g.output("token", sampler.token(logits.squeeze(0)));
    }
    Ok(g)
}

fn random(seed_and_step: Value<'_>) -> Random<'_> {
    seed_and_step.graph().random(seed_and_step.slice(0, ..1)).at_step(seed_and_step.slice(0, 1..))
}
