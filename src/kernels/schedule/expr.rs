//! Elementwise expressions.

use crate::ir::Function;
use crate::ir::custom::Formula;
use crate::tensor::{DType, Scalar};

/// One value of an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    /// In an epilogue, what the operation before it computed.
    Result,
    /// What it computed at the index that differs in its lowest bit.
    Neighbour,
    /// An element of the expression's nth input.
    Input(usize),
    /// A number, as [`Scalar::to_bits`] gives it.
    Scalar(u64),
    /// A function of earlier steps.
    Apply(Function, Vec<usize>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub term: Term,
    pub dtype: DType,
}

/// Steps in the order of their evaluation. The last one is the expression's value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Expr {
    pub steps: Vec<Step>,
}

impl Expr {
    pub fn of(term: Term, dtype: DType) -> Self {
        Self { steps: vec![Step { term, dtype }] }
    }

    pub fn number(value: Scalar, dtype: DType) -> Self {
        Self::of(Term::Scalar(value.to_bits(dtype)), dtype)
    }

    pub fn push(&mut self, term: Term, dtype: DType) -> usize {
        self.steps.push(Step { term, dtype });
        self.steps.len() - 1
    }

    pub fn push_scalar(&mut self, value: Scalar, dtype: DType) -> usize {
        self.push(Term::Scalar(value.to_bits(dtype)), dtype)
    }

    pub fn apply<const N: usize>(&mut self, function: Function, arguments: [usize; N], dtype: DType) -> usize {
        self.push(Term::Apply(function, arguments.into()), dtype)
    }

    /// The step that is the expression's value.
    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// Appends `other`, with `input` giving the step that stands for each of its inputs.
    pub fn append(&mut self, other: &Self, mut input: impl FnMut(&mut Self, usize, DType) -> usize) {
        let mut moved: Vec<usize> = Vec::with_capacity(other.steps.len());
        for Step { term, dtype } in &other.steps {
            moved.push(match term {
                Term::Input(index) => input(self, *index, *dtype),
                Term::Apply(function, arguments) => {
                    self.push(Term::Apply(*function, arguments.iter().map(|&step| moved[step]).collect()), *dtype)
                }
                Term::Result | Term::Neighbour | Term::Scalar(_) => self.push(term.clone(), *dtype),
            });
        }
    }

    /// Puts `term` in the place of an input, and renumbers the inputs after it.
    pub fn replace_input(&mut self, input: usize, term: &Term) {
        for step in &mut self.steps {
            match step.term {
                Term::Input(index) if index == input => step.term = term.clone(),
                Term::Input(index) if index > input => step.term = Term::Input(index - 1),
                _ => {}
            }
        }
    }

    /// The steps that a shader computes with a loop, of up to 64 trips, or some 2,000 for the remainder of an f64.
    pub fn loops(&self) -> usize {
        let loops = |step: &&Step| match step.term {
            Term::Apply(Function::Pow, _) => step.dtype.is_integer(),
            Term::Apply(Function::Div, _) => step.dtype.size() == 8,
            Term::Apply(Function::Rem, _) => step.dtype == DType::I64 || step.dtype.is_float(),
            _ => false,
        };
        self.steps.iter().filter(loops).count()
    }

    pub fn has(&self, term: &Term) -> bool {
        self.steps.iter().any(|step| step.term == *term)
    }

    pub fn formulas(&self) -> impl Iterator<Item = Formula> {
        self.functions().filter_map(|function| if let Function::Formula(own) = function { Some(own) } else { None })
    }

    pub fn functions(&self) -> impl Iterator<Item = Function> {
        self.steps.iter().filter_map(|step| match step.term {
            Term::Apply(function, _) => Some(function),
            _ => None,
        })
    }
}
