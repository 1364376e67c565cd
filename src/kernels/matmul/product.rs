//! A batched matrix product, in the form that the shaders take.

use std::fmt;

use crate::graph::FEW_ROWS;
use crate::kernels::View;
use crate::kernels::choices::rounded;
use crate::kernels::window::Windows;
use crate::tensor::{DType, Layout};

pub(super) struct Product {
    pub left: Side,
    pub right: Side,
    pub k: usize,
    /// How far the result's index moves from one matrix of the batch to the next.
    pub batch_step: usize,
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
    /// How far the result's index moves along the outer axis.
    pub result_step: usize,
    /// For a convolution's image: the outer axis counts its windows, and k their taps and channels.
    pub windows: Option<Windows>,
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
        left.result_step = right.size;
        let batch_step = left.size * right.size;
        Self::of(left, right, batch_step)
    }

    /// The groups are the batch.
    pub fn conv(windows: Windows, weight: View) -> Self {
        let (right, image) = (Side::new(weight, 1), windows.image.clone());
        let (groups, (_, channel_stride)) = (right.batch.len(), windows.channels());
        let left = Side {
            batch: Layout::from_axes([(groups, windows.depth as isize * channel_stride)], 0),
            view: image,
            size: windows.count(),
            outer_stride: 0,
            k: right.k,
            k_stride: channel_stride,
            result_step: groups * right.size,
            windows: Some(windows),
        };
        let batch_step = right.size;
        Self::of(left, right, batch_step)
    }

    /// Few columns become few rows.
    fn of(mut left: Side, mut right: Side, batch_step: usize) -> Self {
        if right.size <= FEW_ROWS && right.size < left.size {
            std::mem::swap(&mut left, &mut right);
        }
        Self { k: left.k, left, right, batch_step }
    }

    /// Whether one side is f16, and the other is too or is a packed weight.
    pub fn is_half(&self) -> bool {
        let sides = [&self.left.view, &self.right.view];
        sides.iter().any(|side| side.dtype() == DType::F16)
            && sides.iter().all(|side| side.dtype().size() == 2 || side.storage.blocks().is_some())
    }

    pub fn has_runs(&self) -> bool {
        [&self.left, &self.right].iter().any(|side| side.view.storage.blocks().is_some())
    }

    pub fn batches(&self) -> usize {
        self.left.batch.len()
    }

    /// The tiles that cover the whole batch.
    pub fn tiles(&self, (rows, columns): (usize, usize)) -> usize {
        self.batches() * self.left.size.div_ceil(rows) * self.right.size.div_ceil(columns)
    }
}

/// Its name as a problem of a tuning.
impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { left, right, k, .. } = self;
        let [left_form, right_form] = [left, right].map(|side| match side.runs_along_k() {
            _ if side.windows.is_some() => "windows",
            along_k if !side.has_vectors(along_k, 4) => "ragged",
            true => "rows",
            false => "columns",
        });
        write!(f, "{} {left_form} by {} {right_form}, ", left.view.storage, right.view.storage)?;
        write!(f, "{} of {}x{k}x{}", rounded(self.batches()), rounded(left.size), right.size)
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
            result_step: 1,
            windows: None,
        }
    }

    /// Whether neighbours in memory are neighbours in k, rather than on the outer axis.
    pub fn runs_along_k(&self) -> bool {
        self.windows.is_some() || self.size == 1 || self.k > 1 && self.k_stride.abs() <= self.outer_stride.abs()
    }

    pub fn has_vectors(&self, along_k: bool, width: usize) -> bool {
        if let Some(windows) = &self.windows {
            return windows.has_vectors(width);
        }
        let (outer, k) = ((self.size, self.outer_stride), (self.k, self.k_stride));
        let ((size, stride), across) = if along_k { (k, outer) } else { (outer, k) };
        let lines = Layout::from_axes(self.batch.axes().chain([across]), self.batch.offset);
        stride == 1 && size.is_multiple_of(width) && lines.is_aligned(width)
    }
}
