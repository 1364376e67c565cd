//! The part of a collective that one device does alone.

use crate::error::Result;
use crate::ir::{Graph, Value};
use crate::runtime::session::Request;
use crate::tensor::DType;

/// How a [`Group`](crate::Group) makes one tensor of several, element by element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// In the order of the ranks. Floats of 16 bits are summed in f32.
    Sum,
    /// That sum over the number of members. It takes only floats.
    Mean,
    /// A NaN wins.
    Max,
    /// A NaN wins.
    Min,
}

/// Its inputs and outputs are named by their numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Reduce(ReduceOp),
    /// Along the first axis.
    Join,
    /// Into so many parts along the first axis, of which the first may have one row more.
    Split(usize),
}

impl Work {
    pub fn graph(self, request: &Request) -> Result<Graph> {
        let g = Graph::new();
        let input = |name: String| Some(g.input(&name, request.dtype(&name).ok()?, request.shape(&name).ok()?));
        let given = Vec::from_iter((0_usize..).map(|number| number.to_string()).map_while(input));
        match self {
            Self::Reduce(op) => g.output("0", reduced(&given, op)),
            Self::Join => g.output("0", g.concat(0, given)),
            Self::Split(parts) => {
                let rows = given[0].dim(0);
                let start = |part: usize| part * (rows / parts) + part.min(rows % parts);
                (0..parts)
                    .for_each(|part| g.output(&part.to_string(), given[0].slice(0, start(part)..start(part + 1))));
            }
        }
        Ok(g)
    }
}

fn reduced<'g>(all: &[Value<'g>], op: ReduceOp) -> Value<'g> {
    let dtype = all[0].dtype();
    let wide = if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype };
    let join = |a: Value<'g>, b: Value<'g>| match op {
        ReduceOp::Sum | ReduceOp::Mean => a + b,
        ReduceOp::Max => a.maximum(b),
        ReduceOp::Min => a.minimum(b),
    };
    let total = all[1..].iter().fold(all[0].cast(wide), |total, own| join(total, own.cast(wide)));
    if op == ReduceOp::Mean { total / all.len() as f32 } else { total }.cast(dtype)
}
