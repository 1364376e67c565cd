//! A matmul in which each row picks its own matrix, as the tokens of a mixture of experts do.

use super::host::dot;
use super::{Array, Backward, Checked, Operation, Takes, TensorType, Value, axes, within};
use crate::tensor::{DType, Scalar};

/// # Matrix products
impl Value<'_> {
    /// Multiplies each row of `[.., k]` by the one of `matrices`, `[count, k, n]`, that its index names. The rows and the
    /// `indices` broadcast, so rows of `[tokens, 1, k]` and indices of `[tokens, picks]` give `[tokens, picks, n]`.
    ///
    /// Only the matrices that are named are read, and many rows are first grouped by their matrix, on the device. The
    /// dtypes are as for [`matmul`](Self::matmul), and the indices as for [`gather`](Self::gather).
    #[track_caller]
    pub fn gather_matmul(self, matrices: Self, indices: Self) -> Self {
        self.compose("gather_matmul", &[matrices, indices], || {
            let (rows, stack) = (self.shape(), matrices.shape());
            let refusal = |why: &str| format!("cannot multiply rows {rows:?} by one each of {stack:?}: {why}");
            let (Some((&k, leading)), &[(1..), stack_k, _]) = (rows.split_last(), &stack[..]) else {
                return Err(refusal("it takes rows, and a stack of at least one matrix"));
            };
            if k != stack_k {
                return Err(refusal(&format!("the inner sizes {k} and {stack_k} differ")));
            }
            let pairs = axes::broadcast(leading, &indices.shape()).map_err(|why| refusal(&format!("their {why}")))?;
            let dtype = if matrices.is_packed() { self.dtype() } else { self.of().common_dtype(&[&matrices.of()])? };
            let rows = self.broadcast_to([&pairs[..], &[k]].concat());
            rows.apply(GatherMatMul(dtype), &[matrices, indices.broadcast_to(pairs)])
        })
    }
}

/// Rows `[.., k]`, matrices `[count, k, n]` and indices `[..]`, which give `[.., n]` of this dtype.
#[derive(Clone, Debug)]
pub(crate) struct GatherMatMul(pub DType);

impl GatherMatMul {
    /// Where the stack holds only the matrices from `first` on, of `extent`. A row that names another gives zeros.
    pub fn evaluate_part(&self, inputs: &[Array], first: usize, extent: usize) -> Checked<Vec<Scalar>> {
        let (&[count, k, n], mut sums) = (&inputs[1].shape[..], Vec::new()) else { unreachable!("it is a stack") };
        for (pair, &index) in inputs[2].iter().enumerate() {
            let own = within(index, 0, extent)?.checked_sub(first).filter(|&own| own < count);
            let matrix = own.map_or(&[][..], |own| &inputs[1][own * k * n..][..k * n]);
            let row = || inputs[0][pair * k..].iter().copied();
            sums.extend((0..n).map(|column| dot(row().zip(matrix.iter().skip(column).step_by(n).copied()), self.0)));
        }
        Ok(sums)
    }
}

impl Operation for GatherMatMul {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        Takes::Floats.check(inputs[0])?;
        inputs[2].check_integer("the indices")?;
        Ok([TensorType::new(self.0, [&inputs[2].shape[..], &inputs[1].shape[2..]].concat())])
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        Ok([self.evaluate_part(inputs, 0, inputs[1].shape[0])?])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let ([rows, matrices, indices], dy) = at.operands();
        at.give(0, || dy.gather_matmul(matrices.transpose(1, 2), indices))?;
        // Each matrix meets every row, with zeros for those that picked another.
        at.give(1, || {
            let (pairs, count) = (indices.len(), matrices.dim(0));
            let picks = (indices.reshape([pairs]).cast(DType::I32) + count) % count;
            let is_own = picks.equal(dy.graph.arange(count).reshape([count, 1, 1]));
            let columns = is_own.select(rows.reshape([pairs, rows.dim(-1)]).transpose(0, 1), 0.0);
            columns.matmul(dy.reshape([pairs, dy.dim(-1)]))
        })
    }
}
