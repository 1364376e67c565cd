//! A batched matmul, in the form that the shaders take.

use std::fmt;

use super::FEW_ROWS;
use super::indexed::Picks;
use crate::kernels::prelude::*;
use crate::kernels::rounded;

/// A result with at most this many columns may have tiles as narrow.
pub(super) const NARROW: usize = 32;

pub(in crate::kernels) struct BatchedGemm {
    pub a: GemmOperand,
    pub b: GemmOperand,
    pub k: usize,
    /// How far the result's index moves from one matrix of the batch to the next.
    pub batch_step: usize,
    /// See [`Gemm::is_integer`](super::Gemm::is_integer).
    pub is_integer: bool,
    /// See [`Gemm::is_of_bytes`](super::Gemm::is_of_bytes).
    pub is_of_bytes: bool,
    /// Where the first operand's batch is of single rows, which each pick one of the second's.
    pub picks: Option<Picks>,
}

/// One operand. Its *outer* axis is the one that the result keeps.
pub(in crate::kernels) struct GemmOperand {
    pub view: BufferView,
    /// Where each matrix of the batch starts.
    pub batch: Layout,
    pub size: usize,
    pub outer_stride: isize,
    k: usize,
    pub k_stride: isize,
    /// How far the result's index moves along the outer axis.
    pub result_step: usize,
    /// For a convolution's image: the outer axis counts its windows, and k their taps and channels, or the other way round.
    pub windows: Option<Windows>,
    /// For the rows of a grouped GEMM: the outer axis counts the whole batch, in the order of its groups.
    pub is_grouped: bool,
}

impl BatchedGemm {
    pub fn new(a: BufferView, b: BufferView) -> Self {
        let (mut a, mut b) = (GemmOperand::new(a, 0), GemmOperand::new(b, 1));
        // A batch that shares its right operand is one matmul with more rows.
        let rows = a.view.layout.split_at(a.view.layout.rank() - 1).0.merged();
        if b.batch.distinct_len() == 1 && rows.rank() == 1 {
            (a.size, a.outer_stride) = (rows.shape[0], rows.strides[0]);
            a.batch = Layout::from_axes([], a.batch.offset);
            b.batch = Layout::from_axes([], b.batch.offset);
        }
        a.result_step = b.size;
        let batch_step = a.size * b.size;
        Self::of(a, b, batch_step)
    }

    pub fn indexed(rows: BufferView, matrices: BufferView, picks: Picks) -> Self {
        let (batch, row) = rows.layout.split_at(rows.layout.rank() - 1);
        let layout = Layout::from_axes(batch.axes().chain([(1, 0)]).chain(row.axes()), batch.offset);
        let (a, b) = (GemmOperand::new(BufferView { layout, ..rows }, 0), GemmOperand::new(matrices, 1));
        let size = if picks.is_grouped { batch.len() } else { 1 };
        let a = GemmOperand { size, result_step: b.size, is_grouped: picks.is_grouped, ..a };
        Self { k: a.k, batch_step: b.size, a, b, is_integer: false, is_of_bytes: false, picks: Some(picks) }
    }

    /// The groups are the batch.
    pub fn conv(windows: Windows, weight: BufferView) -> Self {
        let (b, image) = (GemmOperand::new(weight, 1), windows.image.clone());
        let (groups, (_, channel_stride)) = (b.batch.len(), windows.channels());
        let a = GemmOperand {
            batch: Layout::from_axes([(groups, windows.group_channels as isize * channel_stride)], 0),
            view: image,
            size: windows.count(),
            outer_stride: 0,
            k: b.k,
            k_stride: channel_stride,
            result_step: groups * b.size,
            windows: Some(windows),
            is_grouped: false,
        };
        let batch_step = b.size;
        Self::of(a, b, batch_step)
    }

    /// The transposed matrix of `windows`, times `[groups, windows, filters]`.
    pub fn filter_gradient(windows: Windows, gradient: BufferView) -> Self {
        let (b, image) = (GemmOperand::new(gradient, 1), windows.image.clone());
        let (size, (_, channel_stride)) = (windows.taps() * windows.group_channels, windows.channels());
        let a = GemmOperand {
            batch: Layout::from_axes([(b.batch.len(), windows.group_channels as isize * channel_stride)], 0),
            view: image,
            size,
            outer_stride: channel_stride,
            k: b.k,
            k_stride: 0,
            result_step: b.size,
            windows: Some(windows),
            is_grouped: false,
        };
        let batch_step = size * b.size;
        Self::of(a, b, batch_step)
    }

    /// Few columns become few rows.
    fn of(mut a: GemmOperand, mut b: GemmOperand, batch_step: usize) -> Self {
        if b.size <= FEW_ROWS && b.size < a.size {
            std::mem::swap(&mut a, &mut b);
        }
        Self { k: a.k, a, b, batch_step, is_integer: false, is_of_bytes: false, picks: None }
    }

    /// Whether one operand is f16, and the other is too or is a packed weight.
    pub fn is_half(&self) -> bool {
        let operands = [&self.a.view, &self.b.view];
        operands.iter().any(|operand| operand.dtype() == DType::F16)
            && operands.iter().all(|operand| operand.dtype().size() <= 2 || operand.storage.blocks().is_some())
    }

    /// That of its sums.
    pub fn dtype(&self) -> DType {
        let dtype = if self.a.view.dtype().is_float() { self.a.view.dtype() } else { self.b.view.dtype() };
        dtype.widened()
    }

    /// Whether both operands are bytes, with exact sums.
    pub fn has_only_bytes(&self) -> bool {
        self.is_of_bytes && self.dtype() == DType::I32
    }

    /// Whether they also lie as `shaders/matmul_bytes.wgsl` reads them.
    pub fn has_rows_of_bytes(&self) -> bool {
        let suits = |own: &GemmOperand| {
            own.view.storage.element_bytes() == 1 && own.runs_along_k() && own.has_vectors(true, 16)
        };
        self.has_only_bytes() && suits(&self.a) && suits(&self.b)
    }

    pub fn is_narrow(&self) -> bool {
        self.b.size <= NARROW && self.a.size >= 64
    }

    pub fn has_blocks(&self) -> bool {
        [&self.a, &self.b].iter().any(|operand| operand.view.storage.blocks().is_some())
    }

    /// The elements of the second operand, counted for each matmul of the batch.
    pub fn weights_read(&self) -> usize {
        self.batches().saturating_mul(self.k).saturating_mul(self.b.size)
    }

    pub fn batches(&self) -> usize {
        if self.a.is_grouped { 1 } else { self.a.batch.len() }
    }

    /// The tiles that cover the whole batch, however its rows fall into groups.
    pub fn tiles(&self, (rows, columns): (usize, usize)) -> usize {
        let down = self.grouping().map_or(self.a.size.div_ceil(rows), |picks| picks.most_tiles(rows));
        self.batches() * down * self.b.size.div_ceil(columns)
    }

    /// About how many of those have work. A group's last tile is half empty on average.
    pub fn busy_tiles(&self, (rows, columns): (usize, usize)) -> usize {
        let Some(groups) = self.grouping().map(Picks::groups) else { return self.tiles((rows, columns)) };
        (self.a.size / rows + groups / 2).max(groups) * self.b.size.div_ceil(columns)
    }

    fn grouping(&self) -> Option<&Picks> {
        self.picks.as_ref().filter(|picks| picks.is_grouped)
    }
}

/// Its name as a problem of a tuning.
impl fmt::Display for BatchedGemm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { a, b, k, .. } = self;
        let [a_form, b_form] = [a, b].map(|operand| match operand.runs_along_k() {
            true if operand.windows.is_some() => "windows",
            false if operand.windows.is_some() => "taps",
            along_k if !operand.has_vectors(along_k, 4) => "ragged",
            true => "rows",
            false => "columns",
        });
        f.write_str(if self.is_integer { "integer dots, " } else { "" })?;
        self.grouping().map_or(Ok(()), |picks| write!(f, "{} groups, ", picks.groups()))?;
        write!(f, "{} {a_form} by {} {b_form}, ", a.view.storage, b.view.storage)?;
        write!(f, "{} of {}x{k}x{}", rounded(self.batches()), rounded(a.size), b.size)
    }
}

impl GemmOperand {
    /// `outer` is which of the matrix's two axes the result keeps.
    fn new(view: BufferView, outer: usize) -> Self {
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
            is_grouped: false,
        }
    }

    /// Whether neighbours in memory are neighbours in k, rather than on the outer axis.
    pub fn runs_along_k(&self) -> bool {
        let is_by_rows = self.is_grouped || self.size == 1;
        let is_closer = self.k > 1 && self.k_stride.abs() <= self.outer_stride.abs();
        self.windows.as_ref().map_or(is_by_rows || is_closer, |own| !own.lie_along_k)
    }

    /// If each of its lines along k is whole blocks of a packed weight: the elements in one, or in a sub-block if more.
    pub fn span_of_blocks(&self) -> Option<usize> {
        let span = self.view.storage.blocks()?.block_len().max(16);
        (self.windows.is_none() && self.has_vectors(true, span)).then_some(span)
    }

    pub fn has_vectors(&self, along_k: bool, width: usize) -> bool {
        if let Some(windows) = &self.windows {
            return along_k != windows.lie_along_k && windows.has_vectors(width);
        }
        let (outer, k) = ((self.size, self.outer_stride), (self.k, self.k_stride));
        let ((size, stride), across) = if along_k { (k, outer) } else { (outer, k) };
        let lines = Layout::from_axes(self.batch.axes().chain([across]), self.batch.offset);
        stride == 1 && size.is_multiple_of(width) && lines.is_aligned(width)
    }
}
