//! RoPE has no kernel of its own. It is a map of each element and its partner, which an epilogue can do for neighbours.

use super::prelude::*;
use crate::ir::Rope;

pub(super) fn lower(cx: &mut Lowering, &Rope { interleaved }: &Rope, inputs: &[Operand]) -> Result<Operand> {
    let (x, shape) = (&inputs[0], inputs[0].shape());
    // The two of a pair lie along an axis of their own, so reversing that axis swaps them.
    let (last, half) = (shape.len() - 1, x.dim_from_last(0) / 2);
    let (axis, pairs) = if interleaved { (-1, [half, 2]) } else { (-2, [2, half]) };
    let paired = cx.reshape(x, &[&shape[..last], &pairs].concat());
    let is_map = |table: &Operand| matches!(cx.schedule.nodes[table.node].op, Op::Map(_));
    let rotated = if interleaved && inputs[1..].iter().all(is_map) {
        let tables = [for_each_element(cx, "cos", &inputs[1], 1.0)?, for_each_element(cx, "sin", &inputs[2], -1.0)?];
        cx.expand(&[&[paired][..], &tables].concat(), &|x| Ok(x[0] * x[1] + x[0].step_by(-1, -1) * x[2]))?
    } else {
        cx.expand(&[&[paired], &inputs[1..]].concat(), &|x| {
            let signs = signs(x[0], -1.0).along(usize::from(interleaved), 2);
            Ok(x[0] * x[1].unsqueeze(axis) + x[0].step_by(axis, -1) * signs * x[2].unsqueeze(axis))
        })?
    };
    Ok(cx.reshape(&rotated, shape))
}

/// A table with a last axis for the two of a pair, the first of which is multiplied by `sign`.
///
/// An epilogue then reads whole vectors, and binds no signs. The map that made the table writes it so for nothing, and
/// all rotations by that table share it.
fn for_each_element(cx: &mut Lowering, purpose: &'static str, table: &Operand, sign: f64) -> Result<Operand> {
    let node = match cx.shared.get(&(purpose, table.node)) {
        Some(&node) => node,
        None => {
            let array = table.viewed(Layout::contiguous(&[cx.schedule.nodes[table.node].len(), 1]));
            cx.expand(&[array], &|x| Ok(x[0] * signs(x[0], sign)))?.node
        }
    };
    cx.shared.insert((purpose, table.node), node);
    let axes = table.layout.axes().map(|(size, stride)| (size, 2 * stride)).chain([(2, 1)]);
    Ok(Operand { node, layout: Layout::from_axes(axes, 2 * table.layout.offset) })
}

fn signs(like: Value<'_>, first: f64) -> Value<'_> {
    like.graph().table(like.dtype(), [first, 1.0].into_iter().map(Scalar::Float))
}
