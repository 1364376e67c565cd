//! Matrix products.

use super::builder::common_dtype;
use super::elementwise::Takes;
use super::views::reshape;
use super::{Checked, Expr, Node, Op, Operand, Origin, Program, Term, Value, axes};
use crate::tensor::{DType, checked_len};

/// # Matrix products
impl Value<'_> {
    /// The matrix product, by numpy's rules: leading axes are a batch and broadcast, and a vector
    /// is one row on the left or one column on the right.
    ///
    /// Either side may be any view, so `x.matmul(w.transpose(0, 1))` copies nothing. Products of
    /// f16 are summed in f32. A [packed](crate::Constant::from_blocks) weight goes with any floats.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.graph.build("matmul", &[self, other], |program, operands, origin| {
            let beside_packed = (0..2).find(|&side| program.nodes[operands[1 - side].node].is_packed());
            let dtype = beside_packed.map(|side| program.dtype(&operands[side])).filter(|dtype| dtype.is_float());
            matmul(program, operands, dtype.map_or_else(|| common_dtype(program, operands), Ok)?, origin)
        })
    }

    /// The i32 product of any mix of i8, u8 and i32, each read as it is stored.
    #[cfg(any(test, feature = "onnx"))]
    pub(crate) fn integer_matmul(self, other: Self) -> Self {
        self.graph.build("matmul", &[self, other], |program, operands, origin| {
            match operands.iter().find(|operand| program.dtype(operand).widened() != DType::I32) {
                Some(operand) => {
                    Err(format!("it takes i8, u8 or i32, not {}", super::builder::describe(program, operand)))
                }
                None => matmul(program, operands, DType::I32, origin),
            }
        })
    }
}

fn matmul(program: &mut Program, operands: &[Operand], dtype: DType, origin: Origin) -> Checked<Operand> {
    Takes::Factors.check(program, &operands[0])?;
    let (a, b) = (operands[0].shape(), operands[1].shape());
    let refusal = |why: &str| format!("cannot multiply {a:?} by {b:?}: {why}");
    if a.is_empty() || b.is_empty() {
        return Err(refusal("each needs at least one axis"));
    }
    let (left_batch, m, k) = match a {
        [batch @ .., m, k] => (batch, Some(*m), *k),
        _ => (&[][..], None, a[0]),
    };
    let (right_batch, right_k, n) = match b {
        [batch @ .., k, n] => (batch, *k, Some(*n)),
        _ => (&[][..], b[0], None),
    };
    if k != right_k {
        return Err(refusal(&format!("the inner sizes {k} and {right_k} differ")));
    }
    let batch = axes::broadcast(left_batch, right_batch).map_err(|why| refusal(&format!("their batch {why}")))?;

    let (rows, columns) = (m.unwrap_or(1), n.unwrap_or(1));
    let mut matrices = |operand, own_batch: &[usize], matrix: [usize; 2]| {
        let own = reshape(program, operand, &[own_batch, &matrix].concat(), origin)?;
        let shape = [&batch[..], &matrix].concat();
        checked_len(&shape)?;
        Checked::Ok(own.viewed(own.layout.broadcast(&shape).expect("the batches broadcast")))
    };
    let inputs =
        vec![matrices(&operands[0], left_batch, [rows, k])?, matrices(&operands[1], right_batch, [k, columns])?];
    let shape = [&batch[..], &[rows, columns]].concat();
    checked_len(&shape)?;
    // A sum of nothing is zero. The kernels may then count on an element to read.
    let (op, inputs) =
        if k == 0 { (Op::Map(Expr::of(Term::Scalar(0), dtype)), Vec::new()) } else { (Op::MatMul, inputs) };
    let product = program.push(Node::new(op, inputs, dtype, &shape, origin));
    reshape(program, &product, &[&batch, m.as_slice(), n.as_slice()].concat(), origin)
}
