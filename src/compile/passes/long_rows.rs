//! Spells out a softmax or norm whose rows are too long for one workgroup, or are f64.
//!
//! As reductions and maps, a row spreads over as many workgroups and bindings as it needs.

use crate::error::Result;
use crate::ir::Argument::{Number, Tensor};
use crate::ir::{Argument, Function, Normalizer, Origin, Reduction};
use crate::kernels::device::Capabilities;
use crate::kernels::schedule::{Node, Operand, Schedule};
use crate::kernels::{Op, normalize};
use crate::tensor::{DType, Layout, Scalar};

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    schedule.rebuild(|schedule, _, node| match node.op {
        Op::Normalize(normalizer) if !normalize::suits(&node, capabilities) => {
            let (dtype, origin) = (node.dtype.widened(), node.origin);
            let x = schedule.cast(node.inputs[0].clone(), dtype, origin);
            let result = Rows { schedule, shape: &node.shape, dtype, origin }.normalize(normalizer, x);
            schedule.nodes[result.node].fused.clone_from(&node.fused);
            schedule.cast(result, node.dtype, node.origin)
        }
        _ => schedule.push(node),
    });
    Ok(())
}

struct Rows<'a> {
    schedule: &'a mut Schedule,
    shape: &'a [usize],
    dtype: DType,
    origin: Origin,
}

impl Rows<'_> {
    fn normalize(&mut self, normalizer: Normalizer, x: Operand) -> Operand {
        let centred = self.centre(normalizer, x);
        if let Normalizer::Softmax | Normalizer::LogSoftmax = normalizer {
            let powers = self.apply(Function::Exp, [Tensor(centred.clone())]);
            if normalizer == Normalizer::Softmax {
                let total = self.reduce(Reduction::Sum, &powers);
                return self.with_each_row(Function::Div, powers, &total);
            }
            let log_total = self.log_of_sum(powers);
            return self.with_each_row(Function::Sub, centred, &log_total);
        }
        let squares = self.apply(Function::Mul, [Tensor(centred.clone()), Tensor(centred.clone())]);
        let variance = self.mean(&squares);
        let epsilon = Number(Scalar::Float(normalizer.epsilon().into()), self.dtype);
        let padded = self.apply(Function::Add, [Tensor(variance), epsilon]);
        let scale = self.apply(Function::Rsqrt, [Tensor(padded)]);
        self.with_each_row(Function::Mul, centred, &scale)
    }

    /// The largest power is 1. It is summed apart, or it would swallow those beside a nearly certain class.
    fn log_of_sum(&mut self, powers: Operand) -> Operand {
        let peaks = self.apply(Function::Floor, [Tensor(powers.clone())]);
        let rest = self.apply(Function::Sub, [Tensor(powers), Tensor(peaks.clone())]);
        let [peaks, rest] = [peaks, rest].map(|part| Tensor(self.reduce(Reduction::Sum, &part)));
        let other_peaks = self.apply(Function::Sub, [peaks, Number(Scalar::Int(1), self.dtype)]);
        let past_one = self.apply(Function::Add, [rest, Tensor(other_peaks)]);
        self.apply(Function::Log1p, [Tensor(past_one)])
    }

    fn centre(&mut self, normalizer: Normalizer, x: Operand) -> Operand {
        match normalizer {
            Normalizer::Softmax | Normalizer::LogSoftmax => {
                let largest = self.reduce(Reduction::Max, &x);
                self.with_each_row(Function::Sub, x, &largest)
            }
            Normalizer::LayerNorm { .. } => {
                // Taking the first element off keeps the digits of a row that is far from zero.
                let first = x.viewed(x.layout.split_at(self.shape.len() - 1).0);
                let shifted = self.with_each_row(Function::Sub, x, &first);
                let mean = self.mean(&shifted);
                self.with_each_row(Function::Sub, shifted, &mean)
            }
            Normalizer::RmsNorm { .. } => x,
        }
    }

    fn length(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    fn apply<const N: usize>(&mut self, function: Function, arguments: [Argument<Operand>; N]) -> Operand {
        self.schedule.apply(function, &arguments, self.dtype, self.origin)
    }

    /// Applies `function` to each element of `x` and its row's element of `per_row`.
    fn with_each_row(&mut self, function: Function, x: Operand, per_row: &Operand) -> Operand {
        let repeated = Layout::from_axes(per_row.layout.axes().chain([(self.length(), 0)]), per_row.layout.offset);
        self.apply(function, [Tensor(x), Tensor(per_row.viewed(repeated))])
    }

    fn reduce(&mut self, reduction: Reduction, x: &Operand) -> Operand {
        let rows = &self.shape[..self.shape.len() - 1];
        self.schedule.push(Node::new(Op::Reduce(reduction), vec![x.clone()], self.dtype, rows, self.origin))
    }

    fn mean(&mut self, x: &Operand) -> Operand {
        let sum = self.reduce(Reduction::Sum, x);
        self.apply(Function::Div, [Tensor(sum), Number(Scalar::Int(self.length() as i64), self.dtype)])
    }
}
