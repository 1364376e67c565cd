//! From rows of logits to a token each, on the device: what the host gives for that, the graph, and what comes back.

use std::collections::BTreeMap;

use super::generate_options::Sampling;
use super::pass::{Inputs, borrowed, integers};
use super::token::LogProbabilities;
use crate::{DType, DeviceTensor, Graph, Outputs, Queued, Request, Result, Session, Tensor, Value};

/// Any lower temperature is as good as none, and would overflow.
const COLDEST: f32 = 1e-6;
/// Fewer changes are padded to this many, so that a few plans serve.
const FEWEST_CHANGES: usize = 64;

/// How one token is chosen.
pub(super) struct Choice {
    pub sampling: Sampling,
    pub seed: u64,
    /// Its place in the text, so that a seed gives the same tokens whatever ran before, or beside it.
    pub place: usize,
    /// For some tokens: a repeat penalty, and what is added after that.
    pub changes: BTreeMap<u32, [f32; 2]>,
    /// A bit for each token, which is set if that may come.
    pub mask: Option<Vec<u32>>,
    /// How many of the likeliest tokens' log-probabilities are wanted, if any is.
    pub likeliest: Option<usize>,
}

pub(super) struct Chosen {
    /// None if the logits are not numbers.
    pub token: Option<u32>,
    pub log_probabilities: Option<LogProbabilities>,
}

impl Choice {
    pub fn greedy() -> Self {
        let sampling = super::GenerateOptions::default().temperature(0.0).sampling();
        Self { sampling, seed: 0, place: 0, changes: BTreeMap::new(), mask: None, likeliest: None }
    }

    fn draws(&self) -> bool {
        self.sampling.temperature >= COLDEST
    }

    /// Those that shape its graph: top-k, and one more than the `likeliest`. 0 stands for none.
    pub fn sizes(&self) -> [usize; 2] {
        let top_k = if self.draws() { self.sampling.top_k.min(i32::MAX as usize) } else { 0 };
        [top_k, self.likeliest.map_or(0, |count| count + 1)]
    }

    /// Whether it takes each of the steps that a neighbour cannot make it take too: a draw, and top-p, which sorts.
    fn steps(&self) -> [bool; 2] {
        [self.draws(), self.draws() && self.sampling.top_p < 1.0]
    }
}

/// The names of all that [`inputs`] may give.
pub(super) const INPUTS: [&str; 7] = ["temperature", "streams", "top_p", "min_p", "changed", "changes", "masks"];

/// For rows of `vocabulary` logits, whose choices have the same steps. Their numbers are inputs, so that a change of one costs
/// no plan. A step that would change nothing gets no input, and so is left out of the graph.
pub(super) fn inputs(choices: &[&Choice], vocabulary: usize) -> Result<Inputs> {
    let (rows, [draws, has_top_p]) = (choices.len(), choices[0].steps());
    let column = |number: fn(&Sampling) -> f32| {
        Tensor::new([rows, 1], Vec::from_iter(choices.iter().map(|own| number(&own.sampling))))
    };
    let mut inputs = Vec::new();
    if draws {
        let streams = Vec::from_iter(choices.iter().flat_map(|own| [own.seed as i64, own.place as i64]));
        inputs.extend([("temperature", column(|own| own.temperature)?), ("streams", Tensor::new([rows, 2], streams)?)]);
    }
    if has_top_p {
        inputs.push(("top_p", column(|own| own.top_p)?));
    }
    if draws && choices.iter().any(|own| own.sampling.min_p > 0.0) {
        inputs.push(("min_p", column(|own| own.min_p)?));
    }
    let changes = choices.iter().enumerate().flat_map(|(row, own)| {
        own.changes.iter().map(move |(&token, &change)| (row * vocabulary + token as usize, change))
    });
    let mut changes = Vec::from_iter(changes);
    if let Some(&last) = changes.last() {
        changes.resize(changes.len().next_power_of_two().max(FEWEST_CHANGES), last);
        inputs.push(("changed", integers(changes.iter().map(|own| own.0))?));
        inputs
            .push(("changes", Tensor::new([changes.len(), 2], Vec::from_iter(changes.iter().flat_map(|own| own.1)))?));
    }
    if choices.iter().any(|own| own.mask.is_some()) {
        let all = vec![u32::MAX; vocabulary.div_ceil(32)];
        let masks = Vec::from_iter(choices.iter().map(|own| &own.mask.as_ref().unwrap_or(&all)[..all.len()]));
        inputs.push(("masks", Tensor::new([rows, all.len(), 1], masks.concat())?));
    }
    Ok(inputs)
}

/// Starts the choices for some rows of `logits`. They have the same steps and sizes.
pub(super) async fn queue(sampler: &mut Session, logits: &DeviceTensor, rows: &[(usize, &Choice)]) -> Result<Queued> {
    let padded = (0..rows.len().next_power_of_two()).map(|place| rows[place.min(rows.len() - 1)]);
    let (numbers, choices): (Vec<usize>, Vec<&Choice>) = padded.unzip();
    let mut inputs = inputs(&choices, logits.shape()[1])?;
    inputs.push(("sizes", integers(choices[0].sizes())?));
    if !numbers.iter().copied().eq(0..logits.shape()[0]) {
        inputs.push(("rows", integers(numbers)?));
    }
    sampler.queue_async(&[borrowed(&inputs), vec![("logits", logits as _)]].concat()).await
}

/// Makes a choice for each of the first rows of `logits`, in one run for all that are alike.
pub(super) async fn run(sampler: &mut Session, logits: &DeviceTensor, choices: &[Choice]) -> Result<Vec<Chosen>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, choice) in choices.iter().enumerate() {
        groups.entry((choice.steps(), choice.sizes())).or_default().push((row, choice));
    }
    let (mut runs, mut all) = (Vec::new(), BTreeMap::new());
    for rows in groups.values() {
        runs.push(queue(sampler, logits, rows).await?);
    }
    for (rows, run) in groups.values().zip(runs) {
        let outputs = run.wait_async().await?;
        for (place, (row, _)) in rows.iter().enumerate() {
            all.insert(row, Chosen::read(&outputs, place)?);
        }
    }
    Ok(all.into_values().collect())
}

/// The graph for [`queue`].
pub(super) fn graph(request: &mut Request) -> Result<Graph> {
    let g = Graph::new();
    let sizes = request.read(g.input("sizes", DType::I32, [2]))?.to_vec::<i32>()?;
    let logits = g.input("logits", DType::F32, request.shape("logits")?);
    let logits = request.shape("rows").map_or(logits, |shape| logits.gather(0, g.input("rows", DType::I32, shape)));
    choose(logits, [sizes[0] as usize, sizes[1] as usize], request);
    Ok(g)
}

/// Adds the outputs that [`Chosen::read`] takes, for the [`inputs`] that the request has.
pub(super) fn choose(logits: Value<'_>, [top_k, likeliest]: [usize; 2], request: &Request) {
    let (g, rows, vocabulary) = (logits.graph(), logits.dim(0), logits.dim(1));
    let given = |name| Some(g.input(name, request.dtype(name).ok()?, request.shape(name).ok()?));
    let mut scores = logits;
    if let Some((changed, changes)) = given("changed").zip(given("changes")) {
        let (all, [penalty, amount]) = (scores.reshape([rows * vocabulary]), [0, 1].map(|own| changes.at(1, own)));
        let own = all.gather(0, changed);
        scores =
            all.scatter(0, changed, own.less(0).select(own * penalty, own / penalty) + amount).reshape(scores.shape());
    }
    if let Some(masks) = given("masks") {
        let bits = ((masks >> g.arange(32).cast(DType::U32)) & 1).reshape([rows, masks.dim(1) * 32]);
        scores = bits.slice(1, ..vocabulary).equal(0).select(f32::NEG_INFINITY, scores);
    }
    let tokens = match given("temperature").zip(given("streams")) {
        Some((temperature, streams)) => {
            let top_k = Some(top_k).filter(|count| (1..vocabulary).contains(count));
            draw(scores / temperature, streams, top_k, [given("top_p"), given("min_p")])
        }
        None => scores.argmax(1).unsqueeze(1),
    };
    // A NaN counts as the largest, so it is what was chosen.
    g.output(
        "token",
        scores.gather_along(1, tokens).abs().less(f32::INFINITY).select(tokens.cast(DType::I32), -1).squeeze(1),
    );
    if likeliest > 0 {
        let all = logits.log_softmax(1);
        let (best, others) = all.top_k(1, (likeliest - 1).min(vocabulary));
        g.output("log_probabilities", g.concat(1, [all.gather_along(1, tokens), best]));
        g.output("likeliest", g.concat(1, [tokens, others]).cast(DType::I32));
    }
}

/// `[rows, 1]`. Each row has a stream of random numbers: a seed, and a place.
fn draw<'g>(
    scores: Value<'g>,
    streams: Value<'g>,
    top_k: Option<usize>,
    [top_p, min_p]: [Option<Value<'g>>; 2],
) -> Value<'g> {
    let sorted = (top_k.is_some() || top_p.is_some()).then(|| scores.top_k(1, top_k.unwrap_or(scores.dim(1))));
    let (g, scores) = (scores.graph(), sorted.map_or(scores, |(scores, _)| scores));
    let mut kept = scores;
    if let Some(top_p) = top_p {
        let shares = scores.softmax(1);
        kept = (shares.cumsum(1) - shares).greater(top_p).select(f32::NEG_INFINITY, kept);
    }
    if let Some(min_p) = min_p {
        kept = (scores - scores.max(1).unsqueeze(1)).exp().less(min_p).select(f32::NEG_INFINITY, kept);
    }
    let drawn = (0..scores.dim(0)).map(|row| {
        let [stream, kept] = [streams, kept].map(|all| all.slice(0, row..=row));
        g.random(stream.slice(1, ..1)).at_step(stream.slice(1, 1..)).categorical(kept)
    });
    let drawn = g.concat(0, drawn).unsqueeze(1);
    sorted.map_or(drawn, |(_, tokens)| tokens.gather_along(1, drawn))
}

impl Chosen {
    pub fn read(outputs: &Outputs, row: usize) -> Result<Self> {
        let token = u32::try_from(outputs["token"].as_slice::<i32>()?[row]).ok();
        let Some(numbers) = outputs.get("log_probabilities") else {
            return Ok(Self { token, log_probabilities: None });
        };
        let own = row * numbers.shape()[1]..(row + 1) * numbers.shape()[1];
        let (numbers, tokens) =
            (&numbers.as_slice::<f32>()?[own.clone()], &outputs["likeliest"].as_slice::<i32>()?[own]);
        let likeliest = tokens.iter().zip(numbers).skip(1).map(|(&token, &number)| (token as u32, number)).collect();
        let token = token.filter(|_| !numbers.iter().any(|number| number.is_nan()));
        Ok(Self { token, log_probabilities: Some(LogProbabilities { own: numbers[0], likeliest }) })
    }
}
