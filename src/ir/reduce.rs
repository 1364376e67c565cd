//! Reductions.

use super::{Argument, Array, Axes, Backward, Checked, Function, Operation, Takes, TensorType, Value, axes};
use crate::tensor::{DType, Scalar};

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident: $reduction:ident of $takes:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self, axes: impl Into<Axes>) -> Self {
            let (axes, reduction) = (axes.into(), Reduction::$reduction);
            self.compose(stringify!($method), &[], || {
                Takes::$takes.check(&self.of())?;
                let reduced = self.apply(Reduce { reduction, axes: axes.resolve(&self.shape())? }, &[])?;
                Ok(if reduction.finds_index() { reduced } else { reduced.cast(self.dtype()) })
            })
        }
    )*};
}

/// # Reductions
///
/// A reduction drops the axes that it reduces; [`unsqueeze`](Self::unsqueeze) puts one back.
impl Value<'_> {
    reductions! {
        /// The sum, which is 0 for no elements.
        sum: Sum of Numbers;
        /// The product, which is 1 for no elements.
        product: Product of Numbers;
        /// The largest element, or NaN if there is one. For bools, whether any is true.
        max: Max of Anything;
        /// The smallest element, or NaN if there is one. For bools, whether all are true.
        min: Min of Anything;
        /// The i64 index of the first largest element, or of the first NaN. Over several axes, the
        /// index counts through them in row-major order.
        argmax: ArgMax of Anything;
        /// As [`argmax`](Self::argmax), for the smallest element.
        argmin: ArgMin of Anything;
    }

    /// The mean.
    #[track_caller]
    pub fn mean(self, axes: impl Into<Axes>) -> Self {
        let axes = axes.into();
        self.compose("mean", &[], || {
            Takes::Floats.check(&self.of())?;
            let (shape, axes) = (self.shape(), axes.resolve(&self.shape())?);
            let count = Scalar::Int(axes.iter().map(|&axis| shape[axis]).product::<usize>() as i64);
            let sum = self.apply(Reduce { reduction: Reduction::Sum, axes }, &[])?;
            let quotient = [Argument::Tensor(sum), Argument::Number(count, sum.dtype())];
            Ok(self.graph.map(Function::Div, &quotient, sum.dtype())?.cast(self.dtype()))
        })
    }
}

/// It gives a [widened](DType::widened) dtype, which a long sum needs.
#[derive(Clone, Debug)]
pub(crate) struct Reduce {
    pub reduction: Reduction,
    /// In ascending order.
    pub axes: Vec<usize>,
}

impl Reduce {
    pub fn kept(&self, rank: usize) -> Vec<usize> {
        (0..rank).filter(|axis| !self.axes.contains(axis)).collect()
    }

    /// For each element, the product of those before it and after it. A division would fail on a zero.
    fn products_of_others<'g>(&self, x: Value<'g>) -> Value<'g> {
        let order = [self.kept(x.rank()), self.axes.clone()].concat();
        let moved = x.permute(Vec::from_iter(order.iter().map(|&axis| axis as isize)));
        let length: usize = self.axes.iter().map(|&axis| x.dim(axis as isize)).product();
        let (rows, one) = (moved.reshape([x.len() / length, length]), x.graph.number(x.dtype(), 1.0));
        let before = |x: Value<'g>| x.shifted(1, 1, one).scan("product", Reduction::Product, 1);
        let others = (before(rows) * before(rows.step_by(1, -1)).step_by(1, -1)).reshape(moved.shape());
        others.permute(Vec::from_iter((0..order.len()).map(|axis| axes::place_in(&order, axis) as isize)))
    }
}

impl Operation for Reduce {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (TensorType { dtype, shape }, finds_index) = (inputs[0], self.reduction.finds_index());
        if finds_index && self.axes.iter().any(|&axis| shape[axis] == 0) {
            return Err(format!("axes {:?} of {shape:?} hold no elements", self.axes));
        }
        let kept = Vec::from_iter(self.kept(shape.len()).into_iter().map(|axis| shape[axis]));
        Ok([TensorType::new(if finds_index { DType::I64 } else { dtype.widened() }, kept)])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let rows = inputs[0].permuted(&[self.kept(inputs[0].shape.len()), self.axes.clone()].concat());
        let length = rows.len() / result.len();
        Ok([(0..result.len())
            .map(|row| self.reduction.of(&rows[row * length..][..length], rows.dtype.widened()))
            .collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([x], dy) = at.operands();
        let (shape, reduced) = (x.shape(), Vec::from_iter(self.axes.iter().map(|&axis| axis as isize)));
        let kept = self.axes.iter().fold(shape.clone(), |shape, &axis| axes::resized(&shape, axis, 1));
        let [dy, y] = [dy, at.results[0]].map(|own| own.reshape(&kept));
        at.give(0, || match self.reduction {
            // Cast first, so that the broadcast stays a view.
            Reduction::Sum => dy.cast(x.dtype()).broadcast_to(&shape),
            Reduction::Product => dy * self.products_of_others(x.widened()),
            // Those that tie share it.
            _ => {
                let wins = || x.widened().equal(y);
                wins().select(dy / wins().cast(dy.dtype()).sum(reduced).reshape(&kept), 0.0)
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    ArgMax,
    ArgMin,
}

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Max => "max",
            Self::Min => "min",
            Self::ArgMax => "argmax",
            Self::ArgMin => "argmin",
        }
    }

    pub fn finds_index(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }

    /// What joins two partial values.
    pub fn function(self) -> Function {
        match self {
            Self::Sum => Function::Add,
            Self::Product => Function::Mul,
            Self::Max | Self::ArgMax => Function::Maximum,
            Self::Min | Self::ArgMin => Function::Minimum,
        }
    }

    /// The value that changes nothing when joined to another.
    pub fn identity(self, dtype: DType) -> Scalar {
        let value = match self {
            Self::Sum => 0.0,
            Self::Product => 1.0,
            Self::Max | Self::ArgMax if dtype == DType::Bool => 0.0,
            Self::Max | Self::ArgMax => f64::NEG_INFINITY,
            Self::Min | Self::ArgMin => f64::INFINITY,
        };
        Scalar::Float(value).cast(dtype)
    }

    pub fn of(self, row: &[Scalar], dtype: DType) -> Scalar {
        let value = row.iter().fold(self.identity(dtype), |a, &b| self.function().of(&[a, b], dtype));
        if !self.finds_index() {
            return value;
        }
        let index = row.iter().position(|&x| x == value || x.float().is_nan());
        Scalar::Int(index.expect("the extreme is one of the elements") as i64)
    }
}
