//! Every operator, as a composition of the graph's operations. Each file has a table of its own.

mod attention;
mod blockwise;
mod classical;
mod detection;
mod einsum;
mod elementwise;
mod experimental;
mod experts;
mod indexing;
mod layers;
mod linear_attention;
mod losses;
mod packing;
mod prelude;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod resize;
mod sequences;
mod shapes;
mod signals;
mod transformers;
mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use blockwise::NARROW;
pub(super) use sequences::STACK_TRIPS;

use super::call::{Call, Held};
use super::fault::Outcome;
use crate::ir::Value;
use crate::tensor::DType;

static BY_NAME: LazyLock<HashMap<&str, &Operator>> = LazyLock::new(|| {
    let tables = [
        attention::TABLE,
        blockwise::TABLE,
        classical::TABLE,
        detection::TABLE,
        einsum::TABLE,
        elementwise::TABLE,
        experimental::TABLE,
        experts::TABLE,
        indexing::TABLE,
        layers::TABLE,
        linear_attention::TABLE,
        losses::TABLE,
        packing::TABLE,
        quantized::TABLE,
        random::TABLE,
        recurrent::TABLE,
        reductions::TABLE,
        resize::TABLE,
        sequences::TABLE,
        shapes::TABLE,
        signals::TABLE,
        transformers::TABLE,
        windows::TABLE,
    ];
    tables.into_iter().flatten().map(|operator| (operator.name, operator)).collect()
});

/// Outside the default domain, a name starts with its domain and a dot.
pub(super) fn find(name: &str) -> Option<&'static Operator> {
    BY_NAME.get(name).copied()
}

pub(super) struct Operator {
    pub name: &'static str,
    /// Those that it takes account of, with spaces between. A node with any other is refused.
    pub attributes: &'static str,
    body: Body,
    in_f32: bool,
}

type One = for<'g> fn(&Call<'_, 'g>) -> Outcome<Value<'g>>;
type Many = for<'g> fn(&Call<'_, 'g>) -> Outcome<Vec<Value<'g>>>;
type Any = for<'g> fn(&Call<'_, 'g>) -> Outcome<Held<Value<'g>>>;
type Unary = for<'g> fn(Value<'g>) -> Value<'g>;
type Binary = for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>;

#[derive(Clone, Copy)]
enum Body {
    Unary(Unary),
    /// Applied in turn to any number of inputs.
    Fold(Binary),
    Binary(Binary),
    One(One),
    Many(Many),
    Any(Any),
}

const fn operator(name: &'static str, attributes: &'static str, body: Body) -> Operator {
    Operator { name, attributes, body, in_f32: false }
}

const fn unary(name: &'static str, body: Unary) -> Operator {
    operator(name, "", Body::Unary(body))
}

const fn binary(name: &'static str, body: Binary) -> Operator {
    operator(name, "", Body::Binary(body))
}

const fn fold(name: &'static str, body: Binary) -> Operator {
    operator(name, "", Body::Fold(body))
}

const fn one(name: &'static str, attributes: &'static str, body: One) -> Operator {
    operator(name, attributes, Body::One(body))
}

const fn many(name: &'static str, attributes: &'static str, body: Many) -> Operator {
    operator(name, attributes, Body::Many(body))
}

/// One that may give a sequence.
const fn any(name: &'static str, attributes: &'static str, body: Any) -> Operator {
    operator(name, attributes, Body::Any(body))
}

impl Operator {
    /// Has it work in f32 when its first input is a 16-bit float, so that no step on the way
    /// overflows or rounds. An f64 stays as it is.
    const fn in_f32(self) -> Self {
        Self { in_f32: true, ..self }
    }

    pub fn run<'g>(&self, mut call: Call<'_, 'g>) -> Outcome<Vec<Held<Value<'g>>>> {
        let narrow = if self.in_f32 { Some(call.x()?.dtype()).filter(|dtype| dtype.is_float()) } else { None };
        let convert = |x: Value<'g>, to: Option<DType>| to.filter(|_| x.dtype().is_float()).map_or(x, |to| x.cast(to));
        for input in call.inputs.iter_mut().flatten().filter(|_| narrow.is_some()).flat_map(Held::tensors_mut) {
            *input = convert(*input, narrow.map(DType::widened));
        }
        let results = match self.body {
            Body::Unary(body) => vec![body(call.x()?)],
            Body::Binary(body) => vec![body(call.x()?, call.input(1)?)],
            Body::Fold(body) => call.all()?.into_iter().reduce(body).into_iter().collect(),
            Body::One(body) => vec![body(&call)?],
            Body::Many(body) => body(&call)?,
            Body::Any(body) => return Ok(vec![body(&call)?]),
        };
        Ok(results.into_iter().map(|result| Held::Tensor(convert(result, narrow))).collect())
    }
}

/// The full name of an operator of a model's, and the operator if it is built in.
pub(super) fn named(domain: &str, operator: &str) -> (String, Option<&'static Operator>) {
    let name =
        if super::proto::plain(domain).is_empty() { operator.to_owned() } else { format!("{domain}.{operator}") };
    let found = find(&name).filter(|_| name != STACK_TRIPS);
    (name, found)
}
