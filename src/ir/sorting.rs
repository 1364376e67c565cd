//! Sorting.

use super::{Array, Backward, Checked, Operation, TensorType, Value, axes};
use crate::support::order::sort_indices_by;
use crate::tensor::{DType, Scalar};

/// # Sorting
///
/// Equal elements keep their order, and a NaN is larger than every number.
impl Value<'_> {
    /// The i64 indices that sort an axis, smallest first. See [`gather_along`](Self::gather_along).
    #[track_caller]
    pub fn argsort(self, axis: isize) -> Self {
        self.compose("argsort", &[], || Ok(self.argsort_as_i32(axis, false).cast(DType::I64)))
    }

    /// The `k` largest elements of an axis, largest first, and their i64 indices.
    #[track_caller]
    pub fn top_k(self, axis: isize, k: usize) -> (Self, Self) {
        self.first_k(axis, k, true)
    }

    #[track_caller]
    pub(crate) fn first_k(self, axis: isize, k: usize, descending: bool) -> (Self, Self) {
        let both = self.graph.compose("top_k", &[self], || {
            if k > self.dim(axis) {
                return Err(format!("axis {axis} of {:?} has fewer than {k} elements", self.shape()));
            }
            let [values, indices] = self.graph.apply(TopK { axis: self.axis(axis)?, k, descending }, &[self])?;
            Ok([values, indices.cast(DType::I64)])
        });
        both.into()
    }

    pub(crate) fn argsort_as_i32(self, axis: isize, descending: bool) -> Self {
        self.compose("sort", &[], || {
            Ok(self.graph.apply(TopK { axis: self.axis(axis)?, k: self.dim(axis), descending }, &[self])?[1])
        })
    }
}

/// The first `k` elements of an axis in sorted order, and their i32 indices.
#[derive(Clone, Debug)]
pub(crate) struct TopK {
    pub axis: usize,
    pub k: usize,
    pub descending: bool,
}

impl Operation<2> for TopK {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 2]> {
        Ok([inputs[0].dtype, DType::I32]
            .map(|dtype| TensorType::new(dtype, axes::resized(&inputs[0].shape, self.axis, self.k))))
    }

    fn evaluate(&self, inputs: &[Array], _: &TensorType) -> Checked<[Vec<Scalar>; 2]> {
        let first = |line: &[Scalar]| sorted_order(line, self.descending).into_iter().take(self.k);
        let values = inputs[0].map_lines(self.axis, |line| first(line).map(|index| line[index]).collect());
        Ok([
            values,
            inputs[0].map_lines(self.axis, |line| first(line).map(|index| Scalar::Int(index as i64)).collect()),
        ])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        let (([x], dy), indices) = (at.operands(), at.results[1]);
        at.give(0, || x.zeros_like().scatter(self.axis as isize, indices, dy))
    }
}

pub(crate) fn sorted_order(keys: &[Scalar], descending: bool) -> Vec<usize> {
    let ascending = |a: Scalar, b: Scalar| a.partial_cmp(&b).unwrap_or(a.float().is_nan().cmp(&b.float().is_nan()));
    let mut order: Vec<usize> = (0..keys.len()).collect();
    sort_indices_by(&mut order, &|a, b| {
        if descending { ascending(keys[b], keys[a]) } else { ascending(keys[a], keys[b]) }
    });
    order
}
