//! Matrix multiplication, dense and sparse.

use super::host::dot;
use super::{Array, Backward, Checked, Operation, Takes, TensorType, Value, axes};
use crate::tensor::{DType, Layout, Scalar, SparseMatrix};

/// # Matrix products
impl Value<'_> {
    /// The matrix product, by numpy's rules: leading axes are a batch and broadcast, and a vector
    /// is one row on the left or one column on the right.
    ///
    /// Either operand may be any view, so `x.matmul(w.transpose(0, 1))` copies nothing. Matmuls of
    /// f16 are summed in f32. A [packed](crate::Constant::from_blocks) weight goes with any floats.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.compose("matmul", &[other], || {
            let beside_packed = [(self, other), (other, self)].into_iter().find(|(_, weight)| weight.is_packed());
            let dtype = beside_packed.map(|(x, _)| x.dtype()).filter(|dtype| dtype.is_float());
            matmul(self, other, dtype.map_or_else(|| self.of().common_dtype(&[&other.of()]), Ok)?)
        })
    }

    /// As [`matmul`](Self::matmul), of two i8 tensors. The result is i32 and exact, by integer dot products where there are any.
    pub fn integer_matmul(self, other: Self) -> Self {
        self.compose("integer_matmul", &[other], || match (self.dtype(), other.dtype()) {
            (DType::I8, DType::I8) => Ok(self.matmul_of_bytes(other)),
            _ => Err(format!("it takes i8, not {} and {}", self.of(), other.of())),
        })
    }

    /// Floats or bytes times [bytes](super::bytes), which gives f32 or i32.
    pub(crate) fn matmul_of_bytes(self, other: Self) -> Self {
        self.compose("matmul", &[other], || {
            match other.dtype().is_byte() && (self.dtype().is_byte() || self.dtype().is_float()) {
                true => matmul(self, other, self.dtype().sums()),
                false => Err(format!("it takes 8-bit integers, not {} and {}", self.of(), other.of())),
            }
        })
    }
}

/// Spells out numpy's rules for vectors and batches.
fn matmul<'g>(left: Value<'g>, right: Value<'g>, dtype: DType) -> Checked<Value<'g>> {
    Takes::Factors.check(&left.of())?;
    let (a, b) = (&left.shape()[..], &right.shape()[..]);
    let refusal = |why: &str| format!("cannot multiply {a:?} by {b:?}: {why}");
    if a.is_empty() || b.is_empty() {
        return Err(refusal("each needs at least one axis"));
    }
    let (left_batch, m, k) = match a {
        [batch @ .., m, k] => (batch, Some(*m), *k),
        _ => (&[][..], None, a[0]),
    };
    let (right_batch, right_k, n) = match b {
        [batch @ .., k, n] => (batch, *k, Some(*n)),
        _ => (&[][..], b[0], None),
    };
    if k != right_k {
        return Err(refusal(&format!("the inner sizes {k} and {right_k} differ")));
    }
    let batch = axes::broadcast(left_batch, right_batch).map_err(|why| refusal(&format!("their batch {why}")))?;

    let (rows, columns) = (m.unwrap_or(1), n.unwrap_or(1));
    let matrices = |x: Value<'g>, own_batch: &[usize], matrix: [usize; 2]| {
        x.reshape([own_batch, &matrix].concat()).broadcast_to([&batch[..], &matrix].concat())
    };
    let (left, right) = (matrices(left, left_batch, [rows, k]), matrices(right, right_batch, [k, columns]));
    Ok(left.apply(MatMul(dtype), &[right])?.reshape([&batch, m.as_slice(), n.as_slice()].concat()))
}

/// `[.., m, k]` times `[.., k, n]`, with equal leading axes, which gives this dtype.
#[derive(Clone, Debug)]
pub(crate) struct MatMul(pub DType);

impl MatMul {
    /// Whether, with such a second operand, it is a product of [bytes](super::bytes).
    pub fn is_of_bytes(&self, second: DType) -> bool {
        second.is_byte() && !self.0.is_byte()
    }
}

impl Operation for MatMul {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let last = inputs[0].shape.len() - 1;
        Ok([TensorType::new(self.0, axes::resized(&inputs[0].shape, last, inputs[1].shape[last]))])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        if self.is_of_bytes(inputs[1].dtype) {
            return self.evaluate(&[inputs[0].centred(), inputs[1].centred()], result);
        }
        let (a, last) = (&inputs[0], result.shape.len() - 1);
        let (m, n, k) = (result.shape[last - 1], result.shape[last], a.shape[last]);
        // Reading down a column would miss the cache at each step.
        let columns = inputs[1].move_axis(last - 1, last);
        let element = |index: usize| {
            let (row, column) = (index / n, index / (m * n) * n + index % n);
            dot(a[row * k..][..k].iter().copied().zip(columns[column * k..].iter().copied()), self.0)
        };
        Ok([(0..result.len()).map(element).collect()])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([a, b], dy) = at.operands();
        let [a_flipped, b_flipped] = [a, b].map(|own| own.transpose(-2, -1));
        if self.is_of_bytes(b.dtype()) {
            return at.give(0, || dy.matmul_of_bytes(b_flipped));
        }
        let shapes = [0, 1].map(|input| at.skip_broadcast(input));
        at.give(0, || summed_product([dy, b_flipped], &shapes[0], a.is_transposed()))?;
        at.give(1, || summed_product([a_flipped, dy], &shapes[1], b.is_transposed()))
    }
}

/// The product of two batches, summed to `shape`. The axes that are summed over become a part of k, so there is no matrix for
/// each. If `is_transposed`, it lies in memory as such an operand does.
fn summed_product<'g>([left, right]: [Value<'g>; 2], shape: &[usize], is_transposed: bool) -> Value<'g> {
    let (all, batch) = (left.shape(), left.rank().saturating_sub(2));
    let own = [&vec![1; all.len().saturating_sub(shape.len())], shape].concat();
    let (kept, summed): (Vec<usize>, Vec<usize>) = (0..batch).partition(|&axis| own[axis] == all[axis]);
    let k = summed.iter().map(|&axis| all[axis]).product::<usize>() * left.dim(-1);
    let order = Vec::from_iter([&kept, &summed, &[batch, batch + 1][..]].concat().into_iter().map(|own| own as isize));
    let [left, right] = [left.transpose(-2, -1), right]
        .map(|x| x.permute(&order).reshape(Vec::from_iter(kept.iter().map(|&axis| all[axis]).chain([k, x.dim(-1)]))));
    match is_transposed {
        true => right.transpose(-2, -1).matmul(left).transpose(-2, -1),
        false => left.transpose(-2, -1).matmul(right),
    }
    .reshape(shape)
}

impl SparseMatrix {
    /// This matrix times a vector of floats, or times each matrix of `[.., columns, n]`.
    ///
    /// What follows it fuses as it does after a dense matmul. An absent entry takes no part, so it does not
    /// turn an infinity of `x` into a NaN.
    #[track_caller]
    pub fn matmul<'g>(&self, x: Value<'g>) -> Value<'g> {
        x.compose("matmul", &[], || {
            Takes::Floats.check(&x.of())?;
            if x.shape().get(x.rank().saturating_sub(2)) != Some(&self.shape()[1]) {
                return Err(format!("cannot multiply a sparse {:?} by {}", self.shape(), x.of()));
            }
            match x.rank() {
                1 => Ok(x.unsqueeze(1).apply(SparseMatMul(self.clone()), &[])?.squeeze(1)),
                _ => x.apply(SparseMatMul(self.clone()), &[]),
            }
        })
    }
}

/// This matrix times `[.., columns, n]`.
#[derive(Clone, Debug)]
pub(crate) struct SparseMatMul(pub SparseMatrix);

impl Operation for SparseMatMul {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let TensorType { dtype, shape } = inputs[0];
        Ok([TensorType::new(*dtype, axes::resized(shape, shape.len() - 2, self.0.shape()[0]))])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let axis = result.shape.len() - 2;
        let (mut dense, width) = (inputs[0].move_axis(axis, 0), result.len() / result.shape[axis]);
        for factor in &self.0.factors {
            let [bounds, entries] = [&factor.bounds, &factor.entries].map(|own| own.read().expect("it is on the host"));
            let bounds = Array::of_view(&bounds, &Layout::from_axes([(factor.bounds.len() - 1, 1), (2, 1)], 0));
            dense.elements = sparse_matmul(&bounds, (0, &Vec::from_iter(entries.scalars())), (0, &dense), width);
            dense.shape[0] = bounds.shape[0];
        }
        Ok([dense.move_axis(0, axis).elements])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let gradient = at.gradients[0].apply(Self(self.0.transposed().map_err(|error| error.to_string())?), &[])?;
        at.give(0, || gradient)
    }
}

/// `bounds` has each row's first entry and its end, and an entry is a column and the bits of an f32. The entries and
/// the dense rows each come with the number of their first, and those that are lacking take no part.
pub(crate) fn sparse_matmul(
    bounds: &[Scalar],
    (first_entry, entries): (usize, &[Scalar]),
    (first_row, dense): (usize, &[Scalar]),
    n: usize,
) -> Vec<Scalar> {
    let element = |index: usize| {
        let [start, end] = [0, 1].map(|end| bounds[index / n * 2 + end].int() as usize);
        let pair = |entry: usize| {
            let own = entries.chunks(2).nth(entry.checked_sub(first_entry)?)?;
            let row = (own[0].int() as usize).checked_sub(first_row)?;
            Some((Scalar::from_bits(own[1].int() as u64, DType::F32), dense.chunks(n).nth(row)?[index % n]))
        };
        dot((start..end).filter_map(pair), DType::F32)
    };
    (0..bounds.len() / 2 * n).map(element).collect()
}
