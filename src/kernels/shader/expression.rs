//! An expression as calls into `shaders/library`.

use super::{Parameter, library, record, register};
use crate::ir::Function;
use crate::kernels::schedule::{Expr, Step, Term};
use crate::tensor::DType;

/// How neighbouring elements of an epilogue's input or output lie in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spread {
    Vector,
    Repeated,
    Scattered,
}

/// The elementwise end of a kernel: see `shaders/parts/epilogue.wgsl`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EpilogueForm {
    /// Its scalars are parameters, so their values are left out.
    pub expr: Expr,
    /// How many neighbouring elements the kernel finishes at a time.
    pub lanes: usize,
    pub inputs: Vec<Spread>,
    pub output: Spread,
    /// See [`Epilogue::joins_pairs`](crate::kernels::schedule::Epilogue::joins_pairs).
    pub joins_pairs: bool,
    /// The dtype of a position that moves the store, if there is one.
    pub position: Option<DType>,
}

impl EpilogueForm {
    pub(super) fn parameters(&self) -> Parameter {
        let steps = &self.expr.steps;
        let type_of = |term| steps.iter().find(|step| step.term == term).map(|step| register(step.dtype));
        let input = |(index, spread): (usize, &Spread)| {
            record! { name => format!("in{index}"), type => type_of(Term::Input(index)), spread => spread.name() }
        };
        record! {
            lanes => self.lanes,
            result => type_of(Term::Result),
            neighbour => self.expr.has(&Term::Neighbour),
            joins_pairs => self.joins_pairs,
            position => self.position.map(register),
            inputs => self.inputs.iter().enumerate().map(input).collect::<Parameter>(),
            steps => calls(&self.expr, "scalar"),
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

/// The WGSL of each step. Step n is named `vn`, and a scalar is the uniforms `PREFIXn_low` and `PREFIXn_high`.
pub(crate) fn calls(expr: &Expr, prefix: &str) -> Parameter {
    let step = |(index, Step { term, dtype }): (usize, &Step)| match term {
        Term::Result => "result".into(),
        Term::Neighbour => "neighbour".into(),
        Term::Input(input) => format!("in{input}"),
        Term::Scalar(_) => format!("{}_from_bits(p.{prefix}{index}_low, p.{prefix}{index}_high)", register(*dtype)),
        Term::Apply(function, arguments) => {
            // The last argument has the type that the function works on, even for `select`.
            let from = register(expr.steps[arguments[arguments.len() - 1]].dtype);
            let list: Vec<String> = arguments.iter().map(|step| format!("v{step}")).collect();
            call(*function, from, &list, *dtype)
        }
    };
    expr.steps.iter().enumerate().map(step).collect()
}

fn call(function: Function, from: &str, arguments: &[String], dtype: DType) -> String {
    let (name, to, list) = (function.name(), register(dtype), arguments.join(", "));
    match (function, dtype) {
        (_, DType::F64) if !has_f64_form(function) => {
            let narrowed: Vec<String> = arguments.iter().map(|x| format!("f32_from_double({x})")).collect();
            format!("double_from_f32({})", call(function, "f32", &narrowed, DType::F32))
        }
        (Function::Formula(formula), _) => format!("{}({list})", formula.function()),
        (Function::Cast, DType::Bool) => format!("not_equal_{from}({list}, {from}(0))"),
        (Function::Cast, DType::I8 | DType::U8) if ["f32", "double"].contains(&from) => {
            format!("{dtype}_from_{from}({list})")
        }
        (Function::Cast, _) if dtype != dtype.widened() => format!("fit_{dtype}({to}_from_{from}({list}))"),
        (Function::Cast, _) => format!("{to}_from_{from}({list})"),
        (Function::Reinterpret, DType::F64 | DType::I64) => list,
        (Function::Reinterpret, _) => format!("bitcast<{to}>({list})"),
        (_, DType::I8 | DType::U8) => format!("fit_{dtype}({name}_{from}({list}))"),
        _ => format!("{name}_{from}({list})"),
    }
}

fn has_f64_form(function: Function) -> bool {
    match function {
        Function::Cast | Function::Reinterpret => true,
        Function::Formula(_) => false,
        _ => library::declares(&format!("{}_double", function.name())),
    }
}
