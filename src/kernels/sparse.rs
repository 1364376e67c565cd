//! A sparse matrix in compressed rows, times a dense one (SpMM).

use super::Schedule;
use super::prelude::*;
use crate::ir::{Origin, SparseMatMul, sparse_matmul};
use crate::tensor::{Constant, SparseMatrix};

/// The entries that a thread asks for at once.
const IN_FLIGHT: usize = 4;

pub(super) fn lower(cx: &mut Lowering, SparseMatMul(matrix): &SparseMatMul, x: &Operand) -> Result<Operand> {
    let dtype = cx.dtype(x);
    let result = cx.schedule.spmm(matrix, x, dtype, cx.origin);
    cx.check(result)
}

impl Schedule {
    /// `matrix` times `[.., columns, n]`. The batch goes beside the n, so that each entry is read once.
    pub fn spmm(&mut self, matrix: &SparseMatrix, x: &Operand, dtype: DType, origin: Origin) -> Checked<Operand> {
        let ([rows, columns], rank) = (matrix.shape(), x.layout.rank());
        let order: Vec<usize> = axes::moving(rank - 2, 0, rank);
        let mut dense = x.viewed(x.layout.permuted(&order));
        let (shape, width) = ([&[rows], &dense.shape()[1..]].concat(), dense.shape()[1..].iter().product());
        checked_len(&shape)?;
        if matrix.entry_count() == 0 {
            dense = self.push(Node::new(Op::Map(Expr::of(Term::Scalar(0), dtype)), Vec::new(), dtype, &shape, origin));
            return Ok(dense.viewed(dense.layout.unpermuted(&order)));
        }
        dense = self.reshape(&dense, &[columns, width], origin);
        // Each entry reads a whole row, which had better lie together.
        if width > 1 && dense.layout.strides[1] != 1 {
            dense = self.copy(&dense, origin);
        }
        for (index, factor) in matrix.factors.iter().enumerate() {
            let mut leaf = |own: &Constant| {
                self.push(Node::new(Op::Constant(own.clone()), Vec::new(), DType::U32, own.shape(), origin))
            };
            let (bounds, rows) = (leaf(&factor.bounds), factor.bounds.len() - 1);
            let inputs = vec![bounds.viewed(Layout::from_axes([(rows, 1), (2, 1)], 0)), leaf(&factor.entries), dense];
            let op = Op::Sparse(Spmm { first_entry: 0, first_row: 0, row_length: factor.row_length });
            let dtype = if index + 1 == matrix.factors.len() { dtype } else { DType::F32 };
            checked_len(&[rows, width])?;
            dense = self.push(Node::new(op, inputs, dtype, &[rows, width], origin));
        }
        Ok(dense.viewed(Layout::contiguous(&shape).unpermuted(&order)))
    }
}

/// The rows' u32 bounds `[m, 2]` and the entries of a sparse matrix, times `[k, n]`.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Spmm {
    /// Where its inputs start, of all the entries and of all the dense rows. What they lack takes no part.
    first_entry: usize,
    first_row: usize,
    /// The entries in a typical row.
    row_length: usize,
}

impl Kernel for Spmm {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: 2 * node.inputs[1].shape()[0] as u64 * node.shape[1] as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let Self { first_entry, first_row, row_length } = *self;
        let (bounds, entries, dense) = (site.input(0), site.input(1), site.input(2));
        let (len, width, count) = (site.node.len(), site.node.shape[1], entries.layout.shape[0]);
        let lanes = lanes_if(dense.layout.has_vector_rows(4));
        let to_fill_device = THREADS * site.capabilities.groups_to_fill() / (len / lanes);
        let most = row_length.div_ceil(IN_FLIGHT);
        let team = match width / lanes {
            // Neighbouring threads read neighbouring entries.
            1 => Team::side_by_side(to_fill_device.max(32).min(most)),
            across => Team::interleaved(to_fill_device.min(most), across.min(32)),
        };

        let (rows, columns) = dense.layout.split_at(1);
        let summary = format!("{} {}x{}x{width}, {count} entries", dense.dtype(), site.node.shape[0], rows.len());
        let groups = (len / lanes).div_ceil(team.per_group());
        let mut launch = Launch::new(template!("sparse"), summary, groups, count.max(len / width), 2 + width / 2);
        launch.define("in_flight", IN_FLIGHT);
        launch.uniform("len", len);
        launch.uniform("width", width);
        launch.uniform("entries_offset", entries.layout.offset);
        launch.uniform("first_entry", first_entry);
        launch.uniform("end_entry", first_entry + count);
        launch.uniform("first_row", first_row);
        launch.uniform("rows", rows.len());
        launch.stride("row_stride", rows.strides[0]);
        team.pass_to(&mut launch, site.capabilities);
        launch.read("bounds", &bounds, 1);
        launch.read("entries", &entries, 2);
        launch.read("dense", &dense, lanes);
        launch.locate("bounds", &bounds.layout.split_at(1).0);
        launch.locate("columns", &Layout { offset: rows.offset, ..columns });
        launch.epilogue(site.epilogue(), lanes);
        Ok([launch.named("sparse_matmul")].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        Ok(sparse_matmul(&inputs[0], (self.first_entry, &inputs[1]), (self.first_row, &inputs[2]), result.shape[1]))
    }

    fn cut(&self, _: &Node, input: usize, axis: usize) -> Cut {
        match (input, axis) {
            (0, 0) | (2, 1) => Cut::Along(axis),
            (0, _) => Cut::Never,
            _ => Cut::Joined(Function::Add),
        }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let skipped = |input| if axis == Axis::Input(input, 0) { range.start } else { 0 };
        let moved =
            Self { first_entry: self.first_entry + skipped(1), first_row: self.first_row + skipped(2), ..*self };
        Some(Node { op: moved.into(), ..node.narrowed(axis, range) })
    }
}
