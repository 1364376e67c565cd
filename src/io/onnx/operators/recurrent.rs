//! RNN, GRU and LSTM.

use super::prelude::*;
use super::quantized::{as_quantized, dequantize};
use crate::ops::{Activation, Cell};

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
            unroll(c, Kind::Lstm, [as_quantized(c.x()?), weight(1, 8)?, weight(2, 10)?], as_quantized)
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
    unroll(c, kind, c.first()?, |hidden| hidden)
}

fn unroll<'g>(
    c: &Call<'_, 'g>,
    kind: Kind,
    [x, input_weights, weights]: [Value<'g>; 3],
    recalled: fn(Value<'g>) -> Value<'g>,
) -> Outcome<Vec<Value<'g>>> {
    let batch_first = c.flag("layout")?;
    let by_time = |x: Value<'g>| if batch_first { x.transpose(0, 1) } else { x };
    let direction = c.choice("direction", &["forward", "reverse", "bidirectional"])?;
    let (x, [directions, rows, size]) = (by_time(x), dims(weights)?);
    let [_, batch, _] = dims(x)?;
    if directions != 1 + usize::from(direction == "bidirectional") {
        return invalid(format!("a weight of {:?} does not suit the direction {direction}", weights.shape()));
    }
    if c.flag("input_forget")? {
        return unsupported("LSTM with input_forget");
    }
    let mut activations = activations(c, kind, directions)?.into_iter();
    let mut results = Vec::new();
    for way in 0..directions {
        let own = |index, shape: &[usize]| {
            Outcome::Ok(c.optional(index)?.map_or(c.g.zeros(x.dtype(), shape), |all| all.at(0, way)))
        };
        let state = |index| {
            Outcome::Ok(c.optional(index)?.map_or(c.g.zeros(x.dtype(), [batch, size]), |all| by_time(all).at(0, way)))
        };
        let (biases, weight, hidden) = (own(3, &[2 * rows])?, weights.at(0, way), state(5)?);
        let projected = x.matmul(input_weights.at(0, way).transpose(0, 1)) + biases.slice(0, ..rows);
        let bias = biases.slice(0, rows..);
        let mut cell = Cell {
            parts: if kind == Kind::Lstm { [0, 2, 3, 1] } else { [1, 0, 2, 3] },
            peepholes: c
                .optional(7)?
                .map(|all| [0, 2, 1].map(|part| all.at(0, way).slice(0, part * size..(part + 1) * size))),
            recalled,
            resets_first: !c.flag("linear_before_reset")?,
            lengths: c.optional(4)?.map(|lengths| lengths.cast(DType::I32)),
            backwards: way == 1 || direction == "reverse",
            ..Cell::default()
        };
        cell.activations.iter_mut().take(kind as usize + 1).zip(&mut activations).for_each(|(place, own)| *place = own);
        results.push(match kind {
            Kind::Lstm => cell.lstm(projected + bias, weight, hidden, state(6)?)?.to_vec(),
            Kind::Gru => cell.gru(projected, weight, bias, hidden)?.to_vec(),
            Kind::Plain => {
                let step =
                    |x, [hidden]: [Value<'g>; 1]| [cell.activations[0](hidden.matmul(weight.transpose(0, 1)) + x)];
                let (all, [last]) = cell.unroll(projected + bias, weight, 1, [hidden], step)?;
                vec![all, last]
            }
        });
    }
    let stacked = |output: usize| {
        let joined = c.g.concat(-3, results.iter().map(|results| results[output].unsqueeze(-3)));
        if batch_first { joined.move_axis(-2, 0) } else { joined }
    };
    Ok((0..results[0].len()).map(stacked).collect())
}

/// Those of each direction in turn. Each takes from the lists of alphas and betas what it needs.
fn activations<'g>(c: &Call<'_, 'g>, kind: Kind, directions: usize) -> Outcome<Vec<Activation<'g>>> {
    let usual = [&["tanh"][..], &["sigmoid", "tanh"], &["sigmoid", "tanh", "tanh"]][kind as usize];
    let given = c.texts("activations")?.map(|names| names.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>());
    let names = given.filter(|names| !names.is_empty()).unwrap_or(usual.iter().map(|name| name.to_string()).collect());
    let [mut alphas, mut betas] =
        [c.floats("activation_alpha")?, c.floats("activation_beta")?].map(|list| list.unwrap_or_default().into_iter());
    let mut activations: Vec<Activation<'g>> = Vec::new();
    for (index, name) in names.iter().cycle().take(usual.len() * directions).enumerate() {
        let (function, alpha, beta): (fn(Value<'g>, f32, f32) -> Value<'g>, _, _) = match name.as_str() {
            "sigmoid" => (|x, _, _| x.sigmoid(), None, None),
            "tanh" => (|x, _, _| x.tanh(), None, None),
            "relu" => (|x, _, _| x.relu(), None, None),
            "softplus" => (|x, _, _| x.softplus(), None, None),
            "softsign" => (|x, _, _| x / (x.abs() + 1.0), None, None),
            "leakyrelu" => (|x, alpha, _| x.leaky_relu(alpha), Some(0.01), None),
            "elu" => (|x, alpha, _| x.elu(alpha), Some(1.0), None),
            "thresholdedrelu" => (|x, alpha, _| x.greater(alpha).select(x, 0.0), Some(1.0), None),
            "affine" => (|x, alpha, beta| x * alpha + beta, Some(1.0), Some(0.0)),
            "scaledtanh" => (|x, alpha, beta| (x * beta).tanh() * alpha, Some(1.0), Some(1.0)),
            "hardsigmoid" => (|x, alpha, beta| (x * alpha + beta).clamp(0.0, 1.0), Some(0.2), Some(0.5)),
            other => return invalid(format!("{other:?} is not an activation")),
        };
        let (alpha, beta) = (
            alpha.map_or(0.0, |usual| alphas.next().unwrap_or(usual)),
            beta.map_or(0.0, |usual| betas.next().unwrap_or(usual)),
        );
        // An LSTM's memory is not clipped.
        let clip = c.maybe_float("clip")?.filter(|_| index % usual.len() < 2);
        activations.push(Box::new(move |x| function(clip.map_or(x, |clip| x.clamp(-clip, clip)), alpha, beta)));
    }
    Ok(activations)
}
