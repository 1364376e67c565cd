//! Reductions, softmax and norms.

use super::elementwise::Takes;
use super::{
    Argument, Axes, Checked, Function, Node, Normalizer, Op, Operand, Origin, Program, Reduction, Value, axes,
};
use crate::tensor::{DType, Scalar};

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident: $reduction:ident of $takes:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self, axes: impl Into<Axes>) -> Self {
            let axes = axes.into();
            self.derive(stringify!($method), |program, x, origin| {
                Takes::$takes.check(program, x)?;
                let reduction = Reduction::$reduction;
                let reduced = reduce(program, reduction, x, &axes, origin)?;
                Ok(if reduction.finds_index() { reduced } else { program.cast(reduced, program.dtype(x), origin) })
            })
        }
    )*};
}

/// # Reductions and norms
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
        self.derive("mean", |program, x, origin| {
            Takes::Floats.check(program, x)?;
            let count: usize = axes.resolve(x.shape())?.iter().map(|&axis| x.shape()[axis]).product();
            let sum = Argument::Tensor(reduce(program, Reduction::Sum, x, &axes, origin)?);
            let wide = program.dtype(x).widened();
            let count = Argument::Number(Scalar::Int(count as i64), wide);
            let mean = program.apply(Function::Div, &[sum, count], wide, origin);
            Ok(program.cast(mean, program.dtype(x), origin))
        })
    }

    /// `exp(x) / sum(exp(x))` along an axis, without overflow.
    #[track_caller]
    pub fn softmax(self, axis: isize) -> Self {
        self.normalize(Normalizer::Softmax, axis)
    }

    /// The logarithm of [`softmax`](Self::softmax), without underflow.
    #[track_caller]
    pub fn log_softmax(self, axis: isize) -> Self {
        self.normalize(Normalizer::LogSoftmax, axis)
    }

    /// `(x - mean) / sqrt(variance + epsilon)` along the last axis.
    ///
    /// Write a scale and a bias as `x.layer_norm(1e-5) * scale + bias`: it is still one dispatch.
    #[track_caller]
    pub fn layer_norm(self, epsilon: f32) -> Self {
        self.normalize(Normalizer::LayerNorm { epsilon: epsilon.to_bits() }, -1)
    }

    /// `x / sqrt(mean(x * x) + epsilon)` along the last axis.
    #[track_caller]
    pub fn rms_norm(self, epsilon: f32) -> Self {
        self.normalize(Normalizer::RmsNorm { epsilon: epsilon.to_bits() }, -1)
    }

    #[track_caller]
    fn normalize(self, normalizer: Normalizer, axis: isize) -> Self {
        self.derive(normalizer.name(), |program, x, origin| {
            Takes::Floats.check(program, x)?;
            let rank = x.layout.rank();
            let order = axes::swapping(axes::resolve(axis, x.shape())?, rank - 1, rank);
            let rows = x.viewed(x.layout.permuted(&order));
            let node = Node::new(Op::Normalize(normalizer), vec![rows.clone()], program.dtype(x), rows.shape(), origin);
            let result = program.push(node);
            Ok(result.viewed(result.layout.permuted(&order)))
        })
    }
}

/// Moves `axes` to the end and reduces them. An f16 gives an f32, which a long sum needs.
fn reduce(program: &mut Program, reduction: Reduction, x: &Operand, axes: &Axes, origin: Origin) -> Checked<Operand> {
    let mut reduced = axes.resolve(x.shape())?;
    if reduction.finds_index() && reduced.iter().any(|&axis| x.shape()[axis] == 0) {
        return Err(format!("axes {reduced:?} of {:?} hold no elements", x.shape()));
    }
    if !reduction.finds_index() {
        reduced.sort_by_key(|&axis| std::cmp::Reverse(x.layout.strides[axis].abs()));
    }
    let kept: Vec<usize> = (0..x.layout.rank()).filter(|axis| !reduced.contains(axis)).collect();
    let input = x.viewed(x.layout.permuted(&[&kept[..], &reduced].concat()));
    let shape = input.shape()[..kept.len()].to_vec();
    let dtype = if reduction.finds_index() { DType::I64 } else { program.dtype(x).widened() };
    Ok(program.push(Node::new(Op::Reduce(reduction), vec![input], dtype, &shape, origin)))
}
