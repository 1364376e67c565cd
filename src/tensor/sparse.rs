//! Sparse matrices on the host, in the form that the device multiplies by.

use std::sync::{Arc, OnceLock};

use super::{Constant, MAX_ELEMENTS, Scalar, Tensor};
use crate::error::{Error, Result};

/// Each takes memory, even if it is empty.
const MOST_ROWS: usize = 1 << 26;
/// The bounds on the entries of a row that one team of threads takes.
const SHORTEST_CUT: usize = 128;
const LONGEST_CUT: usize = 4096;

/// A matrix of f32 that is mostly zeros, in compressed rows. [`matmul`](Self::matmul) puts it in a graph.
///
/// As in scipy, entries may come in any order, those at one place are added up, and a row may be empty. Clones
/// are the same weight, and a session uploads it once.
///
/// ```
/// use tilewright::{DType, Gpu, Graph, SparseMatrix, Tensor};
///
/// let a = SparseMatrix::from_triplets([3, 2], [(2, 1, 4.0), (0, 0, 1.0), (0, 0, 0.5)])?;
/// let g = Graph::new();
/// g.output("y", a.matmul(g.input("x", DType::F32, [2])) + 1.0);
///
/// let outputs = Gpu::new()?.compile(g)?.run(&[("x", &Tensor::new([2], [2.0_f32, 3.0])?)])?;
/// assert_eq!(outputs["y"].as_slice::<f32>()?, [4.0, 1.0, 13.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseMatrix {
    shape: [usize; 2],
    /// It is their product, the last on the left. The first has its entries, with each long row cut into several,
    /// so that no thread has much more to do than another. The others are of ones, and add those up again.
    pub(crate) factors: Vec<Factor>,
    /// Once a gradient has needed it, so that all graphs have the same weight.
    transposed: Arc<OnceLock<Result<Self>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Factor {
    /// The u32 number of each row's first entry, and then that of all entries.
    pub bounds: Constant,
    /// The u32s `[entries, 2]`: a column, and the bits of an f32.
    pub entries: Constant,
    /// Of a typical row, or a share of the longest if that is more.
    pub row_length: usize,
}

/// A row, a column and a value.
pub(crate) type Triplet = (u32, u32, f32);

fn invalid(reason: String) -> Error {
    Error::Tensor { reason }
}

impl SparseMatrix {
    /// A matrix of `[rows, columns]`, from a row, a column and a value for each entry.
    pub fn from_triplets(shape: [usize; 2], triplets: impl IntoIterator<Item = (usize, usize, f32)>) -> Result<Self> {
        let checked = |(index, (row, column, value))| match row < shape[0] && column < shape[1] {
            true => Ok((row as u32, column as u32, value)),
            false => Err(invalid(format!("entry {index} is at [{row}, {column}], outside a matrix of {shape:?}"))),
        };
        Self::of(shape, &triplets.into_iter().enumerate().map(checked).collect::<Result<Vec<_>>>()?)
    }

    /// The same, from compressed rows: row `r` has the entries from `starts[r]` up to `starts[r + 1]`. In scipy,
    /// these are `indptr`, `indices` and `data`.
    pub fn from_csr(shape: [usize; 2], starts: &[usize], columns: &[usize], values: &[f32]) -> Result<Self> {
        let (rows, count) = (shape[0], values.len());
        if columns.len() != count {
            return Err(invalid(format!("there are {} columns for {count} values", columns.len())));
        }
        if starts.len().checked_sub(1) != Some(rows) {
            return Err(invalid(format!("{rows} rows need a start each and one end, not {} starts", starts.len())));
        }
        if [starts[0], starts[rows]] != [0, count] {
            return Err(invalid(format!(
                "the starts must go from 0 to {count}, not {} to {}",
                starts[0], starts[rows]
            )));
        }
        if let Some(row) = starts.windows(2).position(|pair| pair[0] > pair[1]) {
            return Err(invalid(format!("row {row} starts at {}, after the next one does", starts[row])));
        }
        let entries = |row: usize| (starts[row]..starts[row + 1]).map(move |at| (row, columns[at], values[at]));
        Self::from_triplets(shape, (0..rows).flat_map(entries))
    }

    /// The elements of a dense matrix that are not zero.
    pub fn from_dense(dense: &Tensor) -> Result<Self> {
        let &[rows, columns] = dense.shape() else {
            return Err(invalid(format!("a sparse matrix has two axes, not {:?}", dense.shape())));
        };
        let entries = dense.scalars().map(Scalar::float).enumerate().filter(|&(_, value)| value != 0.0);
        Self::from_triplets([rows, columns], entries.map(|(at, value)| (at / columns, at % columns, value as f32)))
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// How many places have an entry.
    pub fn entry_count(&self) -> usize {
        self.factors[0].entries.shape()[0]
    }

    pub(crate) fn transposed(&self) -> Result<Self> {
        let make = || {
            // The row that each row of a factor is a part of, and in the end that of each entry.
            let mut rows = Vec::from_iter(0..self.shape[0] as u32);
            for factor in self.factors.iter().rev() {
                let bounds = factor.bounds.read()?;
                let lengths = bounds.as_slice::<u32>()?.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
                rows = rows.into_iter().zip(lengths).flat_map(|(row, len)| std::iter::repeat_n(row, len)).collect();
            }
            let entries = self.factors[0].entries.read()?;
            let entries = entries.as_slice::<u32>()?.chunks(2).zip(rows);
            let triplets = Vec::from_iter(entries.map(|(entry, row)| (entry[0], row, f32::from_bits(entry[1]))));
            Self::of([self.shape[1], self.shape[0]], &triplets)
        };
        self.transposed.get_or_init(make).clone()
    }

    /// The triplets must lie inside `shape`.
    pub(crate) fn of(shape: [usize; 2], triplets: &[Triplet]) -> Result<Self> {
        let sizes = [
            ("rows", shape[0], MOST_ROWS),
            ("columns", shape[1], MAX_ELEMENTS),
            ("entries", triplets.len(), MAX_ELEMENTS / 2),
        ];
        if let Some((what, size, limit)) = sizes.into_iter().find(|(_, size, limit)| size > limit) {
            return Err(invalid(format!("a sparse matrix of {size} {what} is past the limit of {limit}")));
        }
        let (mut bounds, mut entries) = compressed(shape[0], triplets);
        let mut factors = Vec::new();
        loop {
            let (rows, count) = (bounds.len() - 1, entries.len());
            // A row is long beside the mean, or beside the share of one team among the thousands that run at once.
            let cut = (2 * count / rows.max(1)).min(count / 2048).clamp(SHORTEST_CUT, LONGEST_CUT) as u32;
            let (mut pieces, mut sums, mut longest) = (vec![0], vec![0], 0);
            for row in bounds.windows(2) {
                let len = row[1] - row[0];
                let each = len.div_ceil(len.div_ceil(cut).max(1));
                pieces.extend((1..len.div_ceil(cut)).map(|piece| row[0] + len.min(piece * each)).chain([row[1]]));
                sums.push(pieces.len() as u32 - 1);
                longest = longest.max(each as usize);
            }
            let piece_count = pieces.len() - 1;
            factors.push(Factor {
                bounds: Tensor::new([pieces.len()], pieces)?.into(),
                entries: Tensor::new([count, 2], entries.into_flattened())?.into(),
                row_length: count.div_ceil(piece_count.max(1)).max(longest / 4),
            });
            if piece_count == rows {
                return Ok(Self { shape, factors, transposed: Arc::default() });
            }
            (bounds, entries) = (sums, (0..piece_count as u32).map(|piece| [piece, 1_f32.to_bits()]).collect());
        }
    }
}

/// As in a [`Factor`], with each row's columns in order, and each of them once.
fn compressed(rows: usize, triplets: &[Triplet]) -> (Vec<u32>, Vec<[u32; 2]>) {
    let mut ends = vec![0_u32; rows + 1];
    triplets.iter().for_each(|&(row, ..)| ends[row as usize + 1] += 1);
    (0..rows).for_each(|row| ends[row + 1] += ends[row]);
    // Each row's start moves up to its end as the row is filled.
    let mut by_row = vec![0_u64; triplets.len()];
    for &(row, column, value) in triplets {
        by_row[ends[row as usize] as usize] = u64::from(column) << 32 | u64::from(value.to_bits());
        ends[row as usize] += 1;
    }
    let (mut bounds, mut entries, mut start) = (vec![0], Vec::with_capacity(triplets.len()), 0);
    for &end in &ends[..rows] {
        let row = &mut by_row[std::mem::replace(&mut start, end as usize)..end as usize];
        row.sort_unstable();
        for same in row.chunk_by(|a, b| a >> 32 == b >> 32) {
            let sum: f64 = same.iter().map(|&entry| f64::from(f32::from_bits(entry as u32))).sum();
            entries.push([(same[0] >> 32) as u32, (sum as f32).to_bits()]);
        }
        bounds.push(entries.len() as u32);
    }
    (bounds, entries)
}
