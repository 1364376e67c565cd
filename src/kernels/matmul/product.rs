//! A batched matrix product, in the form that the shaders take.

use crate::kernels::View;
use crate::tensor::Layout;

/// With this many rows or fewer, the time goes into reading the other side.
pub(super) const FEW_ROWS: usize = 4;

pub(super) struct Product {
    pub left: Side,
    pub right: Side,
    pub k: usize,
    /// Whether the sides were swapped, so that this is the transpose of the result.
    pub transposed: bool,
}

/// One operand. Its *outer* axis is the one that the result keeps.
pub(super) struct Side {
    pub view: View,
    /// Where each matrix of the batch starts.
    pub batch: Layout,
    pub size: usize,
    pub outer_stride: isize,
    k: usize,
    pub k_stride: isize,
}

impl Product {
    pub fn new(left: View, right: View) -> Self {
        let (mut left, mut right) = (Side::new(left, 0), Side::new(right, 1));
        // A batch that shares its right side is one product with more rows.
        let rows = left.view.layout.split_at(left.view.layout.rank() - 1).0.merged();
        if right.batch.distinct_len() == 1 && rows.rank() == 1 {
            (left.size, left.outer_stride) = (rows.shape[0], rows.strides[0]);
            left.batch = Layout::from_axes([], left.batch.offset);
            right.batch = Layout::from_axes([], right.batch.offset);
        }
        let (k, transposed) = (left.k, right.size <= FEW_ROWS && right.size < left.size);
        if transposed {
            std::mem::swap(&mut left, &mut right);
        }
        Self { left, right, k, transposed }
    }

    pub fn batches(&self) -> usize {
        self.left.batch.len()
    }

    /// The tiles that cover the whole batch.
    pub fn tiles(&self, (rows, columns): (usize, usize)) -> usize {
        self.batches() * self.left.size.div_ceil(rows) * self.right.size.div_ceil(columns)
    }
}

impl Side {
    /// `outer` is which of the matrix's two axes the result keeps.
    fn new(view: View, outer: usize) -> Self {
        let (batch, Layout { shape, strides, .. }) = view.layout.split_at(view.layout.rank() - 2);
        Self {
            view,
            batch,
            size: shape[outer],
            outer_stride: strides[outer],
            k: shape[1 - outer],
            k_stride: strides[1 - outer],
        }
    }

    /// Whether neighbours in memory are neighbours in k, rather than on the outer axis.
    pub fn runs_along_k(&self) -> bool {
        self.size == 1 || self.k > 1 && self.k_stride.abs() <= self.outer_stride.abs()
    }

    pub fn has_vectors(&self, along_k: bool, width: usize) -> bool {
        let (outer, k) = ((self.size, self.outer_stride), (self.k, self.k_stride));
        let ((size, stride), across) = if along_k { (k, outer) } else { (outer, k) };
        let lines = Layout::from_axes(self.batch.axes().chain([across]), self.batch.offset);
        stride == 1 && size.is_multiple_of(width) && lines.is_aligned(width)
    }
}
