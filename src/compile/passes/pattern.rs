//! Reads a schedule backwards, for the passes that recover one operation from its pieces.
//!
//! They run before `chains`, so a map applies one function, to inputs of its own shape.

use crate::ir::Function;
use crate::kernels::{Node, Op, Operand, Schedule, Term};
use crate::tensor::{DType, Layout, Scalar};

#[derive(Clone, Copy)]
pub(super) enum Arg<'p> {
    Tensor(&'p Operand),
    Number(f64),
}

impl<'p> Arg<'p> {
    pub fn tensor(self) -> Option<&'p Operand> {
        match self {
            Self::Tensor(operand) => Some(operand),
            Self::Number(_) => None,
        }
    }

    /// Whether this is `number`, as nearly as an exporter writes it.
    pub fn is(self, number: f64) -> bool {
        matches!(self, Self::Number(own) if is_near(own, number))
    }
}

pub(super) fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-6 * b.abs()
}

/// Whether two views have the same elements in the same order.
pub(super) fn same(a: &Operand, b: &Operand) -> bool {
    a.node == b.node && a.layout.merged() == b.layout.merged()
}

/// The last axis of a view.
pub(super) fn channels(operand: &Operand) -> Layout {
    Layout::from_axes(operand.layout.axes().next_back(), operand.layout.offset)
}

/// The function that a map applies, and its arguments.
pub(super) fn applied(node: &Node) -> Option<(Function, Vec<Arg<'_>>)> {
    let Op::Map(expr) = &node.op else { return None };
    let Term::Apply(function, arguments) = &expr.steps[expr.last()].term else { return None };
    let arg = |&step: &usize| match expr.steps[step].term {
        Term::Input(input) => Some(Arg::Tensor(&node.inputs[input])),
        Term::Scalar(bits) => Some(Arg::Number(Scalar::from_bits(bits, expr.steps[step].dtype).float())),
        _ => None,
    };
    Some((*function, arguments.iter().map(arg).collect::<Option<_>>()?))
}

/// The arguments of a map that applies `function` in f32. The kernels that patterns lead to have no f64.
pub(super) fn arguments<const N: usize>(node: &Node, function: Function) -> Option<[Arg<'_>; N]> {
    applied(node).filter(|(own, _)| *own == function && node.dtype.widened() == DType::F32)?.1.try_into().ok()
}

/// The tensor and the number that a map applies `function` to, either way round if it commutes.
pub(super) fn with_number(node: &Node, function: Function) -> Option<(&Operand, f64)> {
    match arguments(node, function)? {
        [Arg::Tensor(x), Arg::Number(number)] => Some((x, number)),
        [Arg::Number(number), Arg::Tensor(x)] if matches!(function, Function::Add | Function::Mul) => Some((x, number)),
        _ => None,
    }
}

/// The tensor that a map multiplies or divides by a number, and the factor.
pub(super) fn scaled(node: &Node) -> Option<(&Operand, f64)> {
    with_number(node, Function::Mul).or_else(|| with_number(node, Function::Div).map(|(x, by)| (x, 1.0 / by)))
}

/// The node that `operand` is all of, in order.
pub(super) fn whole<'p>(schedule: &'p Schedule, operand: &Operand) -> Option<&'p Node> {
    schedule.is_whole(operand).then(|| &schedule.nodes[operand.node])
}

/// `operand`, seen through a map that has one input: as the same view of that input.
pub(super) fn seen_through(operand: &Operand, input: &Operand) -> Option<Operand> {
    Some(input.viewed(operand.layout.through(&input.layout)?.reshaped(operand.shape())?))
}

/// If a map's input `own` is each element of an array of `len`, or the first of each pair: the input that is their neighbours.
pub(super) fn neighbour_of(inputs: &[Operand], own: usize, len: usize) -> Option<usize> {
    let pairs = Layout::contiguous(&[len / 2, 2]);
    let views = match inputs[own].layout.len() < len {
        true => [pairs.narrowed(1, 0..1), pairs.narrowed(1, 1..2)],
        false => [pairs.clone(), pairs.stepped(1, -1)],
    };
    let is = |index: usize, view: &Layout| {
        inputs[index].node == inputs[own].node && inputs[index].layout.merged() == view.merged()
    };
    (0..inputs.len()).find(|&other| len > 0 && is(other, &views[1]) && is(own, &views[0]))
}
