//! Fourier transforms of any length, out of those that fit in a workgroup.

use std::f64::consts::PI;

use super::elementwise::Takes;
use super::{Axes, Border, Checked, Node, Op, Transform, Value};
use crate::tensor::{Constant, DType, Scalar, checked_len};

/// The first pass of a long transform is no longer than this, so that a workgroup reads four columns together.
const LONGEST_FIRST_PASS: usize = Transform::LONGEST / 4;
/// A chirp is made on the host.
const LONGEST_CHIRP: usize = 1 << 24;

/// Which transform to take of an axis.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fourier {
    Forward,
    Inverse,
    /// Gives only the bins up to the middle.
    FromReal,
    /// The inverse of those, which is real.
    ToReal,
}

/// # Fourier transforms
///
/// Complex numbers lie on a last axis of two, with the real part first. `axes` do not count that one, so they
/// are those of numpy's complex array. As in numpy, only an inverse is divided by its length.
///
/// Any length works. Those with no prime factor over 31 are fastest, and take one dispatch up to 4,096 points.
impl Value<'_> {
    /// The transform of complex numbers.
    #[track_caller]
    pub fn fft(self, axes: impl Into<Axes>) -> Self {
        self.transforms("fft", Fourier::Forward, &axes.into(), None)
    }

    /// Undoes [`fft`](Self::fft).
    #[track_caller]
    pub fn ifft(self, axes: impl Into<Axes>) -> Self {
        self.transforms("ifft", Fourier::Inverse, &axes.into(), None)
    }

    /// The transform of real numbers. Of the `n` bins on the innermost of `axes`, in whatever order they are
    /// listed, it gives the first `n / 2 + 1`.
    #[track_caller]
    pub fn rfft(self, axes: impl Into<Axes>) -> Self {
        self.transforms("rfft", Fourier::FromReal, &axes.into(), None)
    }

    /// Undoes [`rfft`](Self::rfft), and gives `length` real numbers on the innermost of `axes`. The bins there are
    /// cut or padded with zeros to suit that.
    #[track_caller]
    pub fn irfft(self, axes: impl Into<Axes>, length: usize) -> Self {
        self.transforms("irfft", Fourier::ToReal, &axes.into(), Some(length))
    }

    /// `kind` and `length` are for the innermost axis.
    #[track_caller]
    fn transforms(self, operation: &'static str, kind: Fourier, axes: &Axes, length: Option<usize>) -> Self {
        self.compose(operation, &[], || {
            Takes::Floats.check_value(self)?;
            let mut shape = self.shape();
            if kind != Fourier::FromReal && shape.pop() != Some(2) {
                return Err(format!("it takes complex numbers, on a last axis of 2, not {:?}", self.shape()));
            }
            let mut outer = axes.resolve(&shape).map_err(|why| match kind {
                Fourier::FromReal => why,
                _ => format!("without its last axis, which holds the two parts, {why}"),
            })?;
            let inner = outer.pop().ok_or("it needs at least one axis")?;
            let length = length.unwrap_or(shape[inner]);
            let over_outer = |x: Self, kind| outer.iter().try_fold(x, |x, &axis| x.dft(kind, axis, shape[axis]));
            let result = match kind {
                Fourier::FromReal => over_outer(self.unsqueeze(-1).dft(kind, inner, length)?, Fourier::Forward)?,
                Fourier::ToReal => over_outer(self, Fourier::Inverse)?.dft(kind, inner, length)?.squeeze(-1),
                _ => over_outer(self.dft(kind, inner, length)?, kind)?,
            };
            Ok(result.cast(self.dtype()))
        })
    }

    /// The f32 transform of one axis, which is first cut or padded with zeros to suit `length`. The last axis,
    /// here and in the result, is 1 for real numbers.
    pub(crate) fn dft(self, kind: Fourier, axis: usize, length: usize) -> Checked<Self> {
        let (half, mut shape, last) = (length / 2 + 1, self.shape(), self.rank() - 1);
        if length == 0 || shape[axis] == 0 {
            return Err(format!(
                "axis {axis} has {} points and the length is {length}, but neither may be 0",
                shape[axis]
            ));
        }
        checked_len(&[length, 2])?;
        shape[axis] = if kind == Fourier::FromReal { half } else { length };
        shape[last] = if kind == Fourier::ToReal { 1 } else { 2 };
        let (is_inverse, is_mirrored) = (matches!(kind, Fourier::Inverse | Fourier::ToReal), kind == Fourier::ToReal);
        let transform = Transform { axis, length, is_inverse, is_mirrored, first_bin: 0, period: None };
        self.slice(axis as isize, ..if is_mirrored { half } else { length }).transform(transform, &shape)
    }

    /// As the primitive does, for any length. `shape` is the result's.
    fn transform(self, transform: Transform, shape: &[usize]) -> Checked<Self> {
        let without = |mut rest: usize, factor: usize| {
            while rest.is_multiple_of(factor) {
                rest /= factor;
            }
            rest
        };
        let Transform { axis, length, .. } = transform;
        let is_smooth = (2..=Transform::LARGEST_PRIME).fold(length, without) == 1;
        if is_smooth && length <= Transform::LONGEST {
            return Ok(self.in_one_pass(transform, &[], shape));
        }
        checked_len(shape)?;
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..shape.len() - 1].iter().product());
        let points = self.reshape([outer, self.dim(axis as isize), inner, self.dim(-1)]).completed(transform);
        let transform = Transform { axis: 1, is_mirrored: false, ..transform };
        let wanted = [outer, shape[axis], inner, shape[shape.len() - 1]];
        let result = if is_smooth { points.in_passes(transform, wanted) } else { points.by_chirps(transform, wanted) };
        Ok(result?.reshape(shape))
    }

    fn in_one_pass(self, transform: Transform, columns: &[Self], shape: &[usize]) -> Self {
        self.graph.build("fft", &[&[self], columns].concat(), |program, operands, origin| {
            checked_len(shape)?;
            Ok(program.push(Node::new(Op::Fourier(transform), operands.to_vec(), DType::F32, shape, origin)))
        })
    }

    /// `[outer, points, inner, parts]` with every point written out.
    fn completed(self, Transform { length, is_mirrored, .. }: Transform) -> Self {
        let padded = |len: usize| self.pad(1, 0, len - self.dim(1), Border::Zeros);
        if !is_mirrored {
            return padded(length);
        }
        let lower = padded(length / 2 + 1);
        let upper = lower.slice(1, 1..length.div_ceil(2)).step_by(1, -1);
        self.graph.concat(1, [lower, upper * self.pair(1.0, -1.0).slice(0, ..self.dim(-1)).cast(self.dtype())])
    }

    /// Cooley and Tukey's step: with the points as a matrix, transforms down its columns and then along its rows.
    fn in_passes(self, transform: Transform, [outer, bins, inner, parts]: [usize; 4]) -> Checked<Self> {
        let length = transform.length;
        let rows = (1..=length.isqrt().min(LONGEST_FIRST_PASS)).rfind(|&rows| length.is_multiple_of(rows));
        let (rows, columns) = rows.map(|rows| (rows, length / rows)).expect("1 divides it");
        let numbers =
            self.graph.constant(Constant::count(columns)).along(2, 5).broadcast_to([outer, 1, columns, inner, 1]);
        let down = self.reshape([outer, rows, columns, inner, self.dim(-1)]).in_one_pass(
            Transform { length: rows, period: Some(length), ..transform },
            &[numbers],
            &[outer, rows, columns, inner, 2],
        );
        let (along, kept) = (Transform { length: columns, ..transform }, bins.div_ceil(rows));
        let spectrum = down.transpose(1, 2).transform(along, &[outer, kept, rows, inner, parts])?;
        Ok(spectrum.reshape([outer, kept * rows, inner, parts]).slice(1, ..bins))
    }

    /// Bluestein's method: between two products with a chirp, the transform is a convolution, of a length that suits.
    fn by_chirps(
        self,
        Transform { length, is_inverse, .. }: Transform,
        [outer, bins, inner, parts]: [usize; 4],
    ) -> Checked<Self> {
        if length > LONGEST_CHIRP {
            return Err(format!("a length of {length} with a large prime factor is past the limit of {LONGEST_CHIRP}"));
        }
        // A power of two, times 5, 6, 7 or 8.
        let longer = (2 * length - 1).next_multiple_of((2 * length - 1).next_power_of_two() / 8);
        let sign = if is_inverse { 1.0 } else { -1.0 };
        let turn = |at: u64| (sign * PI * (at * at % (2 * length as u64)) as f64 / length as f64).sin_cos();
        let values = (0..length as u64).map(turn).flat_map(|(sine, cosine)| [cosine, sine]).map(Scalar::Float);
        let chirp = self.graph.table(DType::F32, values).reshape([1, length, 1, 2]);

        let gap = self.graph.zeros(DType::F32, [1, longer + 1 - 2 * length, 1, 2]);
        let circular = self.graph.concat(1, [chirp, gap, chirp.slice(1, 1..).step_by(1, -1)]).settled();
        let filter = (circular * self.pair(1.0, -1.0)).dft(Fourier::Forward, 1, longer)?;
        let filtered = self.cast(DType::F32).times(chirp).dft(Fourier::Forward, 1, longer)?.times(filter);
        let back =
            Transform { axis: 1, length: longer, is_inverse: true, is_mirrored: false, first_bin: 0, period: None };
        let spectrum = filtered.transform(back, &[outer, bins, inner, 2])?.times(chirp.slice(1, ..bins));
        Ok(if is_inverse { spectrum * (1.0 / length as f64) } else { spectrum }.slice(-1, ..parts))
    }

    /// The product of these real or complex numbers with complex ones.
    fn times(self, other: Self) -> Self {
        if self.dim(-1) == 1 {
            return self * other;
        }
        self * other.slice(-1, ..1) + self.step_by(-1, -1) * self.pair(-1.0, 1.0) * other.slice(-1, 1..)
    }

    fn pair(self, first: f64, second: f64) -> Self {
        self.graph.table(DType::F32, [first, second].into_iter().map(Scalar::Float))
    }
}
