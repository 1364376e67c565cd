//! Products with a sparse matrix.

use super::builder::describe;
use super::elementwise::Takes;
use super::views::reshape;
use super::{Checked, Expr, Node, Op, Operand, Origin, Program, SparsePart, Term, Value};
use crate::tensor::{Constant, DType, Layout, SparseMatrix, checked_len};

impl SparseMatrix {
    /// This matrix times a vector of floats, or times each matrix of `[.., columns, n]`.
    ///
    /// What follows it fuses as it does after a dense product. An absent entry takes no part, so it does not
    /// turn an infinity of `x` into a NaN.
    #[track_caller]
    pub fn matmul<'g>(&self, x: Value<'g>) -> Value<'g> {
        x.derive("matmul", |program, x, origin| {
            Takes::Floats.check(program, x)?;
            let (shape, [rows, columns]) = (x.shape(), self.shape());
            if shape.get(shape.len().saturating_sub(2)) != Some(&columns) {
                return Err(format!("cannot multiply a sparse {:?} by {}", self.shape(), describe(program, x)));
            }
            if shape.len() > 1 {
                return program.sparse_product(self, x, program.dtype(x), origin);
            }
            let column = reshape(program, x, &[columns, 1], origin)?;
            let product = program.sparse_product(self, &column, program.dtype(x), origin)?;
            reshape(program, &product, &[rows], origin)
        })
    }
}

impl Program {
    /// `matrix` times `[.., columns, n]`. The batch goes beside the n, so that each entry is read once.
    pub fn sparse_product(
        &mut self,
        matrix: &SparseMatrix,
        x: &Operand,
        dtype: DType,
        origin: Origin,
    ) -> Checked<Operand> {
        let ([rows, columns], rank) = (matrix.shape(), x.layout.rank());
        let order: Vec<usize> = [rank - 2].into_iter().chain(0..rank - 2).chain([rank - 1]).collect();
        let mut dense = x.viewed(x.layout.permuted(&order));
        let (shape, width) = ([&[rows], &dense.shape()[1..]].concat(), dense.shape()[1..].iter().product());
        checked_len(&shape)?;
        if matrix.entry_count() == 0 {
            dense = self.push(Node::new(Op::Map(Expr::of(Term::Scalar(0), dtype)), Vec::new(), dtype, &shape, origin));
            return Ok(dense.viewed(dense.layout.unpermuted(&order)));
        }
        dense = reshape(self, &dense, &[columns, width], origin)?;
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
            let op = Op::Sparse(SparsePart { first_entry: 0, first_row: 0, row_length: factor.row_length });
            let dtype = if index + 1 == matrix.factors.len() { dtype } else { DType::F32 };
            checked_len(&[rows, width])?;
            dense = self.push(Node::new(op, inputs, dtype, &[rows, width], origin));
        }
        Ok(dense.viewed(Layout::contiguous(&shape).unpermuted(&order)))
    }
}
