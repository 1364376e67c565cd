//! Lays out the operands of a product of 8-bit integers.

use crate::kernels::prelude::*;

/// The same elements, in rows of whole vectors of `width`. What fills a row up counts as zero.
pub(in crate::kernels) fn rows(cx: &mut Lowering, x: &Operand, width: usize) -> Result<Operand> {
    // What the caller gives has a word for each byte.
    let is_given = cx.dtype(x).is_byte() && matches!(cx.schedule.nodes[x.node].op, Op::Input { .. } | Op::State { .. });
    if x.layout.has_vector_rows(width) && !is_given {
        return Ok(x.clone());
    }
    let (last, len) = (x.layout.rank() - 1, x.dim_from_last(0));
    let (starts, row) = x.layout.split_at(last);
    let distinct = x.viewed(Layout::from_axes(starts.distinct().axes().chain(row.axes()), starts.offset));
    let copy = cx.schedule.copy(&distinct, cx.origin);
    let padded = cx.expand(&[copy], &|x| {
        let zero = x[0].graph().number(x[0].dtype(), x[0].dtype().centre().into());
        Ok(x[0].pad_with(-1, 0, len.next_multiple_of(width) - len, zero))
    })?;
    Ok(cx.precomputed(&padded).broadcast(&axes::resized(x.shape(), last, len.next_multiple_of(width))))
}

impl Node {
    /// Whether it is a matmul or a convolution that reads any 8-bit operand best with four to a word.
    pub fn multiplies_bytes(&self) -> bool {
        match &self.op {
            Op::MatMul(gemm) => gemm.is_of_bytes,
            Op::Conv(conv) => conv.is_of_bytes,
            _ => false,
        }
    }
}
