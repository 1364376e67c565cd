//! The primitives that move elements. None means that a position was out of range.

use std::cmp::Ordering;

use super::functions;
use crate::graph::{Function, Node};
use crate::tensor::Scalar;

fn within(index: i64, size: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + size as i64 } else { index }).ok().filter(|&index| index < size)
}

/// The number of elements before an axis, and after it.
fn around(shape: &[usize], axis: usize) -> (usize, usize) {
    (shape[..axis].iter().product(), shape[axis + 1..].iter().product())
}

pub(super) fn gather(
    node: &Node,
    axis: usize,
    first: usize,
    extent: usize,
    table: &[Scalar],
    indices: &[Scalar],
) -> Option<Vec<Scalar>> {
    let shape = node.inputs[0].shape();
    let (outer, inner) = around(shape, axis);
    let mut picked = Vec::new();
    for block in 0..outer {
        for index in indices.iter().map(|index| index.int()) {
            match within(index, extent)?.checked_sub(first).filter(|&row| row < shape[axis]) {
                Some(row) => picked.extend(&table[(block * shape[axis] + row) * inner..][..inner]),
                None => picked.extend(std::iter::repeat_n(Scalar::Int(0), inner)),
            }
        }
    }
    Some(picked)
}

pub(super) fn concat(node: &Node, axis: usize, inputs: &[Vec<Scalar>]) -> Vec<Scalar> {
    let (outer, _) = around(&node.shape, axis);
    let mut joined = Vec::new();
    for block in 0..outer {
        for input in inputs {
            let len = input.len() / outer;
            joined.extend(&input[block * len..][..len]);
        }
    }
    joined
}

pub(super) fn update(
    node: &Node,
    axis: usize,
    target: &[Scalar],
    position: i64,
    block: &[Scalar],
) -> Option<Vec<Scalar>> {
    let (outer, inner) = around(&node.shape, axis);
    let (size, rows) = (node.shape[axis], node.inputs[2].shape()[axis]);
    let position = usize::try_from(position).ok().filter(|&position| position <= size - rows)?;
    let (mut updated, len) = (target.to_vec(), rows * inner);
    for index in 0..outer {
        updated[(index * size + position) * inner..][..len].copy_from_slice(&block[index * len..][..len]);
    }
    Some(updated)
}

pub(super) fn pick(node: &Node, axis: usize, table: &[Scalar], indices: &[Scalar]) -> Option<Vec<Scalar>> {
    let (size, inner) = (node.inputs[0].shape()[axis], around(&node.shape, axis).1);
    let picked = |(at, index): (usize, &Scalar)| {
        Some(table[(at / inner / node.shape[axis] * size + within(index.int(), size)?) * inner + at % inner])
    };
    indices.iter().enumerate().map(picked).collect()
}

pub(super) fn scatter(node: &Node, axis: usize, join: Option<Function>, inputs: &[Vec<Scalar>]) -> Option<Vec<Scalar>> {
    let (size, count, inner) = (node.shape[axis], node.inputs[1].shape()[axis], around(&node.shape, axis).1);
    let mut target = inputs[0].clone();
    for (at, (position, &update)) in inputs[1].iter().zip(&inputs[2]).enumerate() {
        let position = usize::try_from(position.int()).ok().filter(|&position| position < size)?;
        let place = &mut target[(at / inner / count * size + position) * inner + at % inner];
        *place = join.map_or(update, |join| functions::apply(join, |n| [*place, update][n], 2, node.dtype));
    }
    Some(target)
}

pub(super) fn sort(node: &Node, descending: bool, block: usize, keys: &[Scalar]) -> Vec<Scalar> {
    let ascending = |a: Scalar, b: Scalar| a.partial_cmp(&b).unwrap_or(a.float().is_nan().cmp(&b.float().is_nan()));
    let compare = |a, b| -> Ordering { if descending { ascending(b, a) } else { ascending(a, b) } };
    let sorted = |row: &[Scalar]| {
        let mut order: Vec<usize> = (0..row.len()).collect();
        order.chunks_mut(block).for_each(|block| block.sort_by(|&a, &b| compare(row[a], row[b])));
        order.into_iter().map(|index| Scalar::Int(index as i64))
    };
    keys.chunks(node.shape[node.shape.len() - 1]).flat_map(sorted).collect()
}
