//! RNN, GRU and LSTM.

use super::prelude::*;
use super::quantized::{as_quantized, dequantize};
use crate::ops::{Activation, Layers};

pub(super) const TABLE: &[Operator] = &[
    many("RNN", "activation_alpha activation_beta activations clip direction hidden_size layout", |c| {
        layer(c, Kind::Plain)
    }),
    many(
        "GRU",
        "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset",
        |c| layer(c, Kind::Gru),
    ),
    many("LSTM", "activation_alpha activation_beta activations clip direction hidden_size input_forget layout", |c| {
        layer(c, Kind::Lstm)
    }),
    many(
        "com.microsoft.DynamicQuantizeLSTM",
        "activation_alpha activation_beta activations clip direction hidden_size input_forget",
        |c| {
            // Each weight is transposed, and has a scale and a zero for each direction, or for each row of that.
            let weight = |index, scale| {
                let spread = |index| {
                    Outcome::Ok(c.input(index)?.reshape([
                        c.input(index)?.dim(0),
                        c.input(index)?.len() / c.input(index)?.dim(0).max(1),
                        1,
                    ]))
                };
                Outcome::Ok(
                    dequantize((c.input(index)?.transpose(1, 2), spread(scale)?, Some(spread(scale + 1)?)))
                        .precomputed(),
                )
            };
            recur(c, Kind::Lstm, [as_quantized(c.x()?), weight(1, 8)?, weight(2, 10)?], Some(as_quantized))
        },
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Gru,
    Lstm,
}

fn layer<'g>(c: &Call<'_, 'g>, kind: Kind) -> Outcome<Vec<Value<'g>>> {
    recur(c, kind, c.first()?, None)
}

fn recur<'g>(
    c: &Call<'_, 'g>,
    kind: Kind,
    [x, input_weights, weights]: [Value<'g>; 3],
    recall: Option<fn(Value<'g>) -> Value<'g>>,
) -> Outcome<Vec<Value<'g>>> {
    let batch_first = c.flag("layout")?;
    let by_time = |x: Value<'g>| if batch_first { x.transpose(0, 1) } else { x };
    let direction = c.choice("direction", &["forward", "reverse", "bidirectional"])?;
    let (x, [directions, rows, size]) = (by_time(x), dims(weights)?);
    let [steps, _, _] = dims(x)?;
    if directions != 1 + usize::from(direction == "bidirectional") {
        return invalid(format!("a weight of {:?} does not suit the direction {direction}", weights.shape()));
    }
    if c.flag("input_forget")? {
        return unsupported("LSTM with input_forget");
    }
    let lengths = c.optional(4)?.map(|lengths| lengths.cast(DType::I32).unsqueeze(-1));
    let is_reversed = |way: usize| way == 1 || direction == "reverse";
    let in_turn = |way: usize, all: Value<'g>| if is_reversed(way) { all.step_by(0, -1) } else { all };
    let biases = c.optional(3)?.unwrap_or_else(|| c.g.zeros(x.dtype(), [directions, 2 * rows]));
    let (input_biases, biases) = (biases.slice(1, ..rows), biases.slice(1, rows..));
    let resets_last = kind == Kind::Gru && c.flag("linear_before_reset")?;
    let input_biases = if resets_last { input_biases } else { input_biases + biases };
    let project = |way| in_turn(way, x.matmul(input_weights.at(0, way).transpose(0, 1)) + input_biases.at(0, way));

    let named = activations(c, kind, directions)?;
    let named = Vec::from_iter(named.chunks(kind as usize + 1));
    // The directions run side by side, unless their cells differ. A quantised state has one scale for its whole tensor.
    let together = if named[0] == named[directions - 1] && recall.is_none() { directions } else { 1 };
    let mut results = Vec::new();
    for ways in (0..directions).step_by(together).map(|first| first..first + together) {
        let own = |all: Value<'g>| all.slice(0, ways.clone());
        let stack = |axis, each: &dyn Fn(usize) -> Value<'g>| {
            c.g.concat(axis, ways.clone().map(|way| each(way).unsqueeze(axis)))
        };
        let state = |index| Outcome::Ok(c.optional(index)?.map_or(c.g.zeros(x.dtype(), []), |all| own(by_time(all))));
        let first = |way, len: Value<'g>| (-len + steps) * i32::from(is_reversed(way));
        let mut layers = Layers {
            parts: if kind == Kind::Lstm { [0, 2, 3, 1] } else { [1, 0, 2, 3] },
            recall,
            span: lengths.map(|len| [stack(0, &|way| first(way, len)), len]),
            ..Layers::new(stack(1, &project), own(weights))?
        };
        for (place, named) in layers.activations.iter_mut().zip(named[ways.start]) {
            *place = named.function();
        }
        let peephole = |all, part: usize| own(all).slice(1, part * size..(part + 1) * size).unsqueeze(1);
        let peepholes = c.optional(7)?.map(|all| [0, 2, 1].map(|part| peephole(all, part)));
        let given = match kind {
            Kind::Lstm => layers.lstm(state(5)?, state(6)?, peepholes)?.to_vec(),
            Kind::Gru if resets_last => layers.gru(own(biases).unsqueeze(1), state(5)?)?.to_vec(),
            Kind::Gru => layers.gru_that_resets_first(state(5)?)?.to_vec(),
            Kind::Plain => layers.plain(state(5)?)?.to_vec(),
        };
        for (layer, way) in ways.enumerate() {
            let mut own = Vec::from_iter(given.iter().map(|all| all.at(-3, layer)));
            let (all, time) = (in_turn(way, own[0]), c.g.arange(steps).cast(DType::I32).reshape([steps, 1, 1]));
            own[0] = lengths.map_or(all, |lengths| time.less(lengths).select(all, 0.0));
            results.push(own);
        }
    }
    let stacked = |output: usize| {
        let joined = c.g.concat(-3, results.iter().map(|results| results[output].unsqueeze(-3)));
        if batch_first { joined.move_axis(-2, 0) } else { joined }
    };
    Ok((0..results[0].len()).map(stacked).collect())
}

type Formula = for<'g> fn(Value<'g>, f32, f32) -> Value<'g>;

/// Each with its usual alpha and beta, if it takes them.
const ACTIVATIONS: [(&str, Formula, Option<f32>, Option<f32>); 11] = [
    ("sigmoid", |x, _, _| x.sigmoid(), None, None),
    ("tanh", |x, _, _| x.tanh(), None, None),
    ("relu", |x, _, _| x.relu(), None, None),
    ("softplus", |x, _, _| x.softplus(), None, None),
    ("softsign", |x, _, _| x / (x.abs() + 1.0), None, None),
    ("leakyrelu", |x, alpha, _| x.leaky_relu(alpha), Some(0.01), None),
    ("elu", |x, alpha, _| x.elu(alpha), Some(1.0), None),
    ("thresholdedrelu", |x, alpha, _| x.greater(alpha).select(x, 0.0), Some(1.0), None),
    ("affine", |x, alpha, beta| x * alpha + beta, Some(1.0), Some(0.0)),
    ("scaledtanh", |x, alpha, beta| (x * beta).tanh() * alpha, Some(1.0), Some(1.0)),
    ("hardsigmoid", |x, alpha, beta| (x * alpha + beta).clamp(0.0, 1.0), Some(0.2), Some(0.5)),
];

/// An activation, as a node names it.
#[derive(Clone, Copy, PartialEq)]
struct Named {
    /// In [`ACTIVATIONS`].
    index: usize,
    alpha: f32,
    beta: f32,
    clip: Option<f32>,
}

impl Named {
    fn function(self) -> Activation {
        let Self { index, alpha, beta, clip } = self;
        Box::new(move |x| ACTIVATIONS[index].1(clip.map_or(x, |clip| x.clamp(-clip, clip)), alpha, beta))
    }
}

/// Those of each direction in turn. Each takes from the lists of alphas and betas what it needs.
fn activations(c: &Call<'_, '_>, kind: Kind, directions: usize) -> Outcome<Vec<Named>> {
    let usual = [&["tanh"][..], &["sigmoid", "tanh"], &["sigmoid", "tanh", "tanh"]][kind as usize];
    let given =
        c.texts("activations")?.map(|names| names.iter().map(|name| name.to_ascii_lowercase()).collect::<Vec<_>>());
    let names = given.filter(|names| !names.is_empty()).unwrap_or(usual.iter().map(|name| name.to_string()).collect());
    let [mut alphas, mut betas] =
        [c.floats("activation_alpha")?, c.floats("activation_beta")?].map(|list| list.unwrap_or_default().into_iter());
    let named = |(place, name): (usize, &String)| {
        let Some(index) = ACTIVATIONS.iter().position(|own| own.0 == name) else {
            return invalid(format!("{name:?} is not an activation"));
        };
        let (.., alpha, beta) = ACTIVATIONS[index];
        let alpha = alpha.map_or(0.0, |usual| alphas.next().unwrap_or(usual));
        let beta = beta.map_or(0.0, |usual| betas.next().unwrap_or(usual));
        // An LSTM's memory is not clipped.
        Ok(Named { index, alpha, beta, clip: c.maybe_float("clip")?.filter(|_| place % usual.len() < 2) })
    };
    names.iter().cycle().take(usual.len() * directions).enumerate().map(named).collect()
}
