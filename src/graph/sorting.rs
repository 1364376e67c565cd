//! Sorting.

use super::{Node, Op, Value, axes};
use crate::tensor::DType;

/// The elements that the first round sorts, by counting.
const FIRST_RUN: usize = 64;
/// The runs that each later round merges into one.
const WAYS: usize = 8;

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
            let order = self.argsort_as_i32(axis, descending).slice(axis, ..k);
            Ok([self.gather_along(axis, order), order.cast(DType::I64)])
        });
        both.into()
    }

    pub(crate) fn argsort_as_i32(self, axis: isize, descending: bool) -> Self {
        self.derive("sort", |program, x, origin| {
            let (axis, rank) = (axes::resolve(axis, x.shape())?, x.layout.rank());
            let swap = axes::swapping(axis, rank - 1, rank);
            let keys = x.viewed(x.layout.permuted(&swap));
            let (mut run, mut inputs) = (1, vec![keys.clone()]);
            loop {
                let ways = if run == 1 { FIRST_RUN } else { WAYS };
                let order = program.push(Node::new(
                    Op::Sort { descending, run, ways },
                    inputs,
                    DType::I32,
                    keys.shape(),
                    origin,
                ));
                run = run.saturating_mul(ways);
                if run >= x.shape()[axis] {
                    return Ok(order.viewed(order.layout.permuted(&swap)));
                }
                inputs = vec![keys.clone(), order];
            }
        })
    }
}
