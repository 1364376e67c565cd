//! Strided views: where each element of a shape lies in a flat array.

use std::cmp::Reverse;
use std::ops::Range;

use crate::support::order::sort_indices;

/// Element `[i, j, ..]` lies at `offset + i * strides[0] + j * strides[1] + ..`.
///
/// An element's *index* is its rank in row-major order, and its *position* is where it lies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl Layout {
    pub fn contiguous(shape: &[usize]) -> Self {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { shape: shape.to_vec(), strides, offset: 0 }
    }

    pub fn from_axes(axes: impl IntoIterator<Item = (usize, isize)>, offset: usize) -> Self {
        let (shape, strides) = axes.into_iter().unzip();
        Self { shape, strides, offset }
    }

    /// The size and stride of each axis.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of elements, counting each that is broadcast once.
    pub fn distinct_len(&self) -> usize {
        self.axes().map(|(size, stride)| if stride == 0 { size.min(1) } else { size }).product()
    }

    pub fn position(&self, mut index: usize) -> usize {
        let mut position = self.offset as isize;
        for (size, stride) in self.axes().rev() {
            position += (index % size) as isize * stride;
            index /= size;
        }
        position as usize
    }

    /// The range of positions that holds every element.
    pub fn span(&self) -> Range<usize> {
        if self.len() == 0 {
            return 0..0;
        }
        let reaches = || self.axes().map(|(size, stride)| (size as isize - 1) * stride);
        let below: isize = reaches().filter(|reach| *reach < 0).sum();
        let above: isize = reaches().filter(|reach| *reach > 0).sum();
        self.offset - below.unsigned_abs()..self.offset + above as usize + 1
    }

    /// Whether this is all of an array of `len` elements, in order.
    pub fn is_whole(&self, len: usize) -> bool {
        let follows =
            |run: isize, (size, stride): (usize, isize)| (size == 1 || stride == run).then(|| run * size as isize);
        self.len() == len && (len <= 1 || self.offset == 0 && self.axes().rev().try_fold(1, follows).is_some())
    }

    /// The same elements in the same order, on the fewest axes, and at least one.
    pub fn merged(&self) -> Self {
        if self.len() <= 1 {
            return Self::from_axes([(self.len(), 0)], self.offset);
        }
        let (mut shape, mut strides) = (Vec::<usize>::new(), Vec::new());
        for (size, stride) in self.axes().filter(|&(size, _)| size > 1) {
            let outer =
                strides.pop_if(|outer| Some(*outer) == stride.checked_mul(size as isize)).and_then(|_| shape.pop());
            shape.push(outer.unwrap_or(1) * size);
            strides.push(stride);
        }
        Self { shape, strides, offset: self.offset }
    }

    /// The leading axes with the offset, and the trailing axes without it.
    pub fn split_at(&self, axis: usize) -> (Self, Self) {
        (Self::from_axes(self.axes().take(axis), self.offset), Self::from_axes(self.axes().skip(axis), 0))
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self::from_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])), self.offset)
    }

    /// The order of the axes in memory, outermost first. An axis of one element keeps its place, and
    /// so do all of them if one is broadcast.
    pub fn memory_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.rank()).collect();
        if self.distinct_len() == self.len() {
            let mut sorted: Vec<usize> = (0..self.rank()).filter(|&axis| self.shape[axis] > 1).collect();
            sort_indices(&mut sorted, |axis| Reverse(self.strides[axis].abs()));
            order.iter_mut().filter(|axis| self.shape[**axis] > 1).zip(sorted).for_each(|(place, axis)| *place = axis);
        }
        order
    }

    /// Undoes [`permuted`](Self::permuted).
    pub fn unpermuted(&self, order: &[usize]) -> Self {
        let mut back: Vec<usize> = (0..order.len()).collect();
        sort_indices(&mut back, |place| order[place]);
        self.permuted(&back)
    }

    /// Each broadcast axis cut down to one element.
    pub fn distinct(&self) -> Self {
        Self::from_axes(
            self.axes().map(|(size, stride)| (if stride == 0 { size.min(1) } else { size }, stride)),
            self.offset,
        )
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut narrowed = self.clone();
        narrowed.shape[axis] = range.len();
        if narrowed.len() > 0 {
            narrowed.offset = self.offset.wrapping_add_signed(range.start as isize * self.strides[axis]);
        }
        narrowed
    }

    /// Every `step`th element of an axis: from its start, or from its end if `step` is negative.
    pub fn stepped(&self, axis: usize, step: isize) -> Self {
        let size = self.shape[axis];
        let mut stepped = if step < 0 { self.narrowed(axis, size.saturating_sub(1)..size) } else { self.clone() };
        stepped.shape[axis] = size.div_ceil(step.unsigned_abs());
        if stepped.shape[axis] > 1 {
            stepped.strides[axis] *= step;
        }
        stepped
    }

    /// Repeats axes of size 1, and adds leading axes, by numpy's rule.
    pub fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let mut strides = vec![0; shape.len().checked_sub(self.rank())?];
        for ((size, stride), &wanted) in self.axes().zip(&shape[strides.len()..]) {
            strides.push(match size {
                _ if size == wanted => stride,
                1 => 0,
                _ => return None,
            });
        }
        Some(Self { shape: shape.to_vec(), strides, offset: self.offset })
    }

    /// The same elements in the same order in another shape, if strides can say that.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        if self.len() == 0 {
            return Some(Self::contiguous(shape));
        }
        let merged = self.merged();
        let mut axes = merged.axes().rev();
        let (mut left, mut stride) = (1, 0);
        let mut strides = vec![0; shape.len()];
        for (axis, &size) in shape.iter().enumerate().rev().filter(|&(_, &size)| size > 1) {
            if left == 1 {
                (left, stride) = axes.next()?;
            }
            if left % size != 0 {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride.wrapping_mul(size as isize));
        }
        Some(Self { shape: shape.to_vec(), strides, offset: self.offset })
    }

    /// This view of an array whose own elements are the view `inner` of another, as one view of
    /// that other, if strides can say that. The order of the elements is kept, but not the shape.
    pub fn through(&self, inner: &Self) -> Option<Self> {
        if self.len() == 0 {
            return Some(Self::contiguous(&[0]));
        }
        // A position of ours is a number with one digit for each axis of `inner`. The result is
        // linear as long as no digit carries into the next, so track each digit's range.
        let inner = inner.merged();
        let places = Self::contiguous(&inner.shape).strides;
        let first_digit = |(size, place): (&usize, &isize)| self.offset as isize / place % *size as isize;
        let mut ranges: Vec<_> = inner.shape.iter().zip(&places).map(first_digit).map(|d| (d, d)).collect();
        let mut axes = Vec::new();
        for (mut size, mut stride) in self.merged().axes().rev() {
            while size > 1 && stride != 0 {
                let digit = places.iter().position(|place| *place <= stride.abs())?;
                let step = stride / places[digit];
                let taken = size.min(inner.shape[digit].div_ceil(step.unsigned_abs()));
                if stride % places[digit] != 0 || taken == 1 || size % taken != 0 {
                    return None;
                }
                let reach = (taken as isize - 1) * step;
                ranges[digit] = (ranges[digit].0 + reach.min(0), ranges[digit].1 + reach.max(0));
                axes.push((taken, step * inner.strides[digit]));
                (size, stride) = (size / taken, stride.wrapping_mul(taken as isize));
            }
            axes.push((size, 0));
        }
        let carries = ranges.iter().zip(&inner.shape).any(|(&(low, high), &size)| low < 0 || high >= size as isize);
        (!carries).then(|| Self::from_axes(axes.into_iter().rev(), inner.position(self.offset)).merged())
    }

    /// If this only reorders an array of `len` elements: the view from position back to index.
    pub fn inverse(&self, len: usize) -> Option<Self> {
        let merged = self.merged();
        let mut order: Vec<usize> = (0..merged.rank()).collect();
        sort_indices(&mut order, |axis| Reverse(merged.strides[axis]));
        merged.permuted(&order).is_whole(len).then(|| Self::contiguous(&merged.shape).permuted(&order))
    }

    /// Whether every position is a multiple of `width`.
    pub fn is_aligned(&self, width: usize) -> bool {
        self.offset.is_multiple_of(width) && self.axes().all(|(size, stride)| size <= 1 || stride % width as isize == 0)
    }

    /// Whether each run of `width` elements is one aligned vector in memory.
    pub fn has_vectors(&self, width: usize) -> bool {
        let (rows, size, stride) = self.rows();
        stride == 1 && size.is_multiple_of(width) && rows.is_aligned(width)
    }

    /// The same, with no vector across two rows.
    pub fn has_vector_rows(&self, width: usize) -> bool {
        let (rows, row) = self.split_at(self.rank() - 1);
        row.has_vectors(width) && rows.is_aligned(width)
    }

    /// Whether each run of `width` elements is one element, repeated.
    pub fn has_repeats(&self, width: usize) -> bool {
        let (_, size, stride) = self.rows();
        stride == 0 && size.is_multiple_of(width)
    }

    /// Where each longest evenly spaced run starts, and the size and stride of a run.
    fn rows(&self) -> (Self, usize, isize) {
        let merged = self.merged();
        let (rows, row) = merged.split_at(merged.rank() - 1);
        (rows, row.shape[0], row.strides[0])
    }
}
