//! An expression as calls into `shaders/library`.

use minijinja::{Value, context};

use super::register;
use crate::graph::{Expr, Function, Term};
use crate::tensor::DType;

/// How four neighbouring elements of an epilogue's input or output lie in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spread {
    Vector,
    Repeated,
    Scattered,
}

/// The elementwise end of a kernel: see `shaders/parts/epilogue.wgsl`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Finish {
    /// Its scalars are parameters, so their values are left out.
    pub expr: Expr,
    /// How many neighbouring elements the kernel finishes at a time.
    pub lanes: usize,
    pub inputs: Vec<Spread>,
    pub output: Spread,
}

impl Finish {
    pub(super) fn facts(&self) -> Value {
        let steps = &self.expr.steps;
        let type_of = |term| steps.iter().find(|step| step.term == term).map(|step| register(step.dtype));
        let input = |(index, spread): (usize, &Spread)| {
            context! { name => format!("in{index}"), type => type_of(Term::Input(index)), spread => spread.name() }
        };
        context! {
            lanes => self.lanes,
            result => type_of(Term::Result),
            inputs => self.inputs.iter().enumerate().map(input).collect::<Value>(),
            steps => (0..steps.len()).map(|step| call(&self.expr, step)).collect::<Value>(),
            type => register(steps[steps.len() - 1].dtype),
            spread => self.output.name(),
        }
    }
}

impl Spread {
    fn name(self) -> &'static str {
        match self {
            Self::Vector => "vector",
            Self::Repeated => "repeated",
            Self::Scattered => "scattered",
        }
    }
}

fn call(expr: &Expr, index: usize) -> String {
    let dtype = expr.steps[index].dtype;
    match &expr.steps[index].term {
        Term::Result => "result".into(),
        Term::Input(input) => format!("in{input}"),
        Term::Scalar(_) => format!("{}_from_bits(p.scalar{index}_low, p.scalar{index}_high)", register(dtype)),
        Term::Apply(function, arguments) => {
            // The last argument has the type that the function works on, even for `select`.
            let from = register(expr.steps[arguments[arguments.len() - 1]].dtype);
            let list: Vec<String> = arguments.iter().map(|step| format!("v{step}")).collect();
            let list = list.join(", ");
            match (function, dtype) {
                (Function::Cast, DType::F16) => format!("round_to_f16(f32_from_{from}({list}))"),
                (Function::Cast, DType::Bool) => format!("not_equal_{from}({list}, {from}())"),
                (Function::Cast, _) => format!("{}_from_{from}({list})", register(dtype)),
                _ => format!("{}_{from}({list})", function.name()),
            }
        }
    }
}
