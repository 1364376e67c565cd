//! How each primitive can be done a part at a time, for the `split` pass.

use std::ops::Range;

use crate::graph::{Node, Op};

/// Whether a range of an axis of the result can be computed alone.
pub(super) fn can_cut(node: &Node, axis: usize) -> bool {
    let is_last = axis + 1 == node.shape.len();
    match node.op {
        Op::Update { .. } | Op::Custom { .. } => false,
        Op::Scatter { axis: own, .. } => axis != own,
        Op::Sort { .. } | Op::Fourier(_) => !is_last,
        Op::Conv(_) => !is_last || node.inputs[1].shape()[0] == 1,
        _ => true,
    }
}

/// The axis of the result that runs along an axis of an input, if each can be cut by the other.
pub(super) fn result_axis(node: &Node, input: usize, axis: usize) -> Option<usize> {
    let rank = node.shape.len();
    match node.op {
        Op::MatMul => (axis != rank - 1 - input).then_some(axis),
        Op::Sparse(_) => ((input, axis) == (0, 0) || (input, axis) == (2, 1)).then_some(axis),
        Op::Fourier(transform) => (axis != transform.axis && axis < rank - 1).then_some(axis),
        Op::Reduce(_) => (axis < rank).then_some(axis),
        Op::Normalize(_) | Op::Sort { .. } => (axis < rank - 1).then_some(axis),
        Op::Conv(_) if input == 1 => (axis == 2).then_some(rank - 1),
        Op::Conv(_) => (axis == 0).then_some(0),
        Op::Pool(..) if input == 1 => (axis == 1).then_some(rank - 1),
        Op::Pool(..) => (axis == 0 || axis == rank - 1).then_some(axis),
        Op::Attention { .. } => match input {
            1 => axis < rank - 2,
            2 => axis != rank - 2,
            _ => axis < rank - 1,
        }
        .then_some(axis),
        Op::Pick { .. } if input == 1 => Some(axis),
        Op::Gather { axis: picked, .. } if input == 1 => Some(picked + axis),
        Op::Gather { axis: picked, .. } if axis > picked => Some(axis + node.inputs[1].layout.rank() - 1),
        Op::Gather { axis: own, .. }
        | Op::Pick { axis: own }
        | Op::Scatter { axis: own, .. }
        | Op::Concat { axis: own } => (axis != own).then_some(axis),
        Op::Update { .. } | Op::Custom { .. } => None,
        _ => Some(axis),
    }
}

/// The operation that gives one range of an axis of the node's result.
pub(super) fn narrowed(node: &Node, axis: usize, range: Range<usize>) -> Node {
    let mut part = node.clone();
    part.shape[axis] = range.len();
    let mut before = 0;
    for (index, input) in part.inputs.iter_mut().enumerate() {
        if matches!(node.op, Op::Concat { axis: joined } if joined == axis) {
            let size = input.shape()[axis];
            let within = |bound: usize| bound.saturating_sub(before).min(size);
            input.layout = input.layout.narrowed(axis, within(range.start)..within(range.end));
            before += size;
        } else if let Some(own) = (0..input.layout.rank()).find(|&own| result_axis(node, index, own) == Some(axis)) {
            input.layout = input.layout.narrowed(own, range.clone());
        }
    }
    match &mut part.op {
        Op::Attention { causal: Some(causal), .. } if axis + 2 == node.shape.len() => {
            causal.offset += range.start as isize
        }
        Op::Fourier(transform) if axis == transform.axis => transform.first_bin += range.start,
        Op::Conv(slides) | Op::Pool(_, slides) if (1..=slides.len()).contains(&axis) && !range.is_empty() => {
            // What the windows reach, and at least one element.
            let (slide, image) = (&mut slides[axis - 1], &mut part.inputs[0].layout);
            let inside = |position: isize| position.clamp(0, image.shape[axis] as isize - 1);
            let first = slide.position(range.start, 0);
            let (start, last) = (inside(first), inside(slide.position(range.end - 1, slide.taps - 1)));
            *image = image.narrowed(axis, start as usize..last as usize + 1);
            slide.before = start - first;
        }
        _ => {}
    }
    part
}

pub(super) fn windowed(node: &Node, window: &[Range<usize>]) -> Node {
    window.iter().enumerate().fold(node.clone(), |node, (axis, range)| narrowed(&node, axis, range.clone()))
}

/// The operation on one range of an axis of an input that it sums over or picks from.
pub(super) fn partial(node: &Node, input: usize, axis: usize, range: Range<usize>) -> Node {
    let mut part = node.clone();
    let mut narrow =
        |input: usize, axis| part.inputs[input].layout = node.inputs[input].layout.narrowed(axis, range.clone());
    if let Op::MatMul = node.op {
        narrow(0, node.shape.len() - 1);
        narrow(1, node.shape.len() - 2);
    } else {
        narrow(input, axis);
    }
    match &mut part.op {
        Op::Gather { first, .. } => *first += range.start,
        Op::Sparse(sparse) if input == 1 => sparse.first_entry += range.start,
        Op::Sparse(sparse) => sparse.first_row += range.start,
        _ => {}
    }
    part
}
