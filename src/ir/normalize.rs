//! Softmax and norms.

use std::ops::Range;

use super::{Array, Backward, Checked, Operation, Takes, TensorType, Value};
use crate::tensor::{DType, Scalar};

/// # Softmax and norms
impl Value<'_> {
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
    /// Write a scale and a bias as `x.layer_norm(1e-5) * scale + bias`: they fuse into it.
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
        self.compose(normalizer.name(), &[], || {
            Takes::Floats.check(&self.of())?;
            self.apply(Normalize { normalizer, axes: self.axis(axis).map(|axis| axis..axis + 1)? }, &[])
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Normalize {
    pub normalizer: Normalizer,
    /// One, or else the last few, of a layer norm.
    pub axes: Range<usize>,
}

impl Operation for Normalize {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let mut rows = inputs[0].clone();
        rows.shape.splice(self.axes.clone(), [result.shape[self.axes.clone()].iter().product()]);
        Ok([rows.map_lines(self.axes.start, |row| self.normalizer.of(row))])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([x], dy) = at.operands();
        let (shape, op, axis) = (x.shape(), NormalizeGradient(self.normalizer), self.axes.start as isize);
        let length = shape[self.axes.clone()].iter().product();
        let merged = [&shape[..self.axes.start], &[length], &shape[self.axes.end..]].concat();
        let given = if self.normalizer.is_norm() { x } else { at.results[0] };
        let [given, dy] = [given, dy].map(|own| own.reshape(&merged).transpose(axis, -1));
        let has_kernel = length <= NormalizeGradient::LONGEST_ROW && x.dtype() != DType::F64;
        let gradient = if has_kernel { given.apply(op, &[dy])? } else { op.spelled_out(given, dy) };
        at.give(0, || gradient.transpose(axis, -1).reshape(shape))
    }
}

/// Along the last axis. Its inputs are a norm's input or a softmax's result, and then the gradient by the result.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct NormalizeGradient(pub Normalizer);

impl NormalizeGradient {
    /// A workgroup holds a row of each input in its registers.
    pub const LONGEST_ROW: usize = 4096;

    fn spelled_out<'g>(self, given: Value<'g>, dy: Value<'g>) -> Value<'g> {
        let (x, dy, count) = (given.widened(), dy.widened(), given.dim(-1));
        let total = |x: Value<'g>| x.sum(-1).unsqueeze(-1);
        let of_rms_norm = |x: Value<'g>| {
            let scale = (total(x * x) / count + self.0.epsilon()).rsqrt();
            (dy - x * (total(dy * x) / count * scale * scale)) * scale
        };
        let centred = |x: Value<'g>| x - total(x) / count;
        match self.0 {
            Normalizer::Softmax => x * (dy - total(dy * x)),
            Normalizer::LogSoftmax => dy - x.exp() * total(dy),
            Normalizer::RmsNorm { .. } => of_rms_norm(x),
            Normalizer::LayerNorm { .. } => centred(of_rms_norm(centred(x - x.slice(-1, ..1)))),
        }
        .cast(given.dtype())
    }
}

impl Operation for NormalizeGradient {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Ok([inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (length, mut all) = (result.shape[result.shape.len() - 1], Vec::new());
        for (x, dy) in inputs[0].chunks(length).zip(inputs[1].chunks(length)) {
            let y = if self.0.is_norm() { self.0.of(x) } else { x.to_vec() };
            let sum = |term: &dyn Fn(usize) -> f64| (0..length).map(term).sum::<f64>();
            let (total, dot) = (sum(&|at| dy[at].float()), sum(&|at| dy[at].float() * y[at].float()));
            let (count, centres) = (length as f64, f64::from(matches!(self.0, Normalizer::LayerNorm { .. })));
            let mean = centres * sum(&|at| x[at].float()) / count;
            let deviation = (sum(&|at| (x[at].float() - mean).powi(2)) / count + f64::from(self.0.epsilon())).sqrt();
            all.extend(y.iter().zip(dy).map(|(y, dy)| match (self.0, y.float(), dy.float()) {
                (Normalizer::Softmax, y, dy) => y * (dy - dot),
                (Normalizer::LogSoftmax, y, dy) => dy - y.exp() * total,
                (_, y, dy) => (dy - (centres * total + y * dot) / count) / deviation,
            }));
        }
        Ok([all.into_iter().map(Scalar::Float).collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        at.through(|x| Ok(vec![self.spelled_out(x[0], x[1])]))
    }
}

/// A norm's epsilon is held as the bits of an f32, so that it can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Normalizer {
    Softmax,
    LogSoftmax,
    LayerNorm { epsilon: u32 },
    RmsNorm { epsilon: u32 },
}

impl Normalizer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::LayerNorm { .. } => "layer_norm",
            Self::RmsNorm { .. } => "rms_norm",
        }
    }

    pub fn is_norm(self) -> bool {
        matches!(self, Self::LayerNorm { .. } | Self::RmsNorm { .. })
    }

    pub fn epsilon(self) -> f32 {
        match self {
            Self::Softmax | Self::LogSoftmax => 0.0,
            Self::LayerNorm { epsilon } | Self::RmsNorm { epsilon } => f32::from_bits(epsilon),
        }
    }

    pub fn of(self, row: &[Scalar]) -> Vec<Scalar> {
        let row = || row.iter().map(|x| x.float());
        let count = row().len() as f64;
        let centre = match self {
            Self::Softmax | Self::LogSoftmax => row().fold(f64::NEG_INFINITY, f64::max),
            Self::LayerNorm { .. } => row().sum::<f64>() / count,
            Self::RmsNorm { .. } => 0.0,
        };
        let centred = move || row().map(move |x| x - centre);
        let total: f64 = match self {
            Self::Softmax => centred().map(f64::exp).sum(),
            // This leaves out the largest power, which is 1 and would swallow small ones.
            Self::LogSoftmax => {
                let peak = centred().position(|x| x == 0.0);
                centred().enumerate().filter(|&(at, _)| Some(at) != peak).map(|(_, x)| x.exp()).sum()
            }
            _ => centred().map(|x| x * x).sum(),
        };
        let normalized = |x: f64| match self {
            Self::Softmax => x.exp() / total,
            Self::LogSoftmax => x - total.ln_1p(),
            _ => x / (total / count + f64::from(self.epsilon())).sqrt(),
        };
        centred().map(normalized).map(Scalar::Float).collect()
    }
}
