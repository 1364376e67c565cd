//! Axes as users name them, and the rules that relate two shapes.

use std::ops::RangeFull;

use super::Checked;
use crate::support::order::sort_indices;
use crate::tensor::checked_len;

/// The axes of a reduction: one (`-1`), several (`[0, 2]`) or all (`..`).
#[derive(Clone, Debug)]
pub struct Axes(Option<Vec<isize>>);

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        Self(Some(vec![axis]))
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        Self(Some(axes.to_vec()))
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self(Some(axes.to_vec()))
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        Self(Some(axes))
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self(None)
    }
}

impl Axes {
    /// The axes of `shape` that these name, in ascending order.
    pub(crate) fn resolve(&self, shape: &[usize]) -> Checked<Vec<usize>> {
        let Some(axes) = &self.0 else { return Ok((0..shape.len()).collect()) };
        let mut resolved = resolve_distinct(axes, shape)?;
        sort_indices(&mut resolved, |axis| axis);
        Ok(resolved)
    }
}

pub(crate) fn resolve(axis: isize, shape: &[usize]) -> Checked<usize> {
    let rank = shape.len() as isize;
    if (-rank..rank).contains(&axis) {
        Ok(axis.rem_euclid(rank) as usize)
    } else {
        Err(format!("shape {shape:?} has no axis {axis}"))
    }
}

pub(crate) fn resolve_distinct(axes: &[isize], shape: &[usize]) -> Checked<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve(axis, shape)?;
        if resolved.contains(&axis) {
            return Err(format!("{axes:?} names axis {axis} of {shape:?} twice"));
        }
        resolved.push(axis);
    }
    Ok(resolved)
}

/// The order that swaps two axes.
pub(crate) fn swapping(a: usize, b: usize, rank: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).collect();
    order.swap(a, b);
    order
}

/// The order that takes one axis out, and puts it back so that it is axis `to`.
pub(crate) fn moving(from: usize, to: usize, rank: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rank).filter(|&axis| axis != from).collect();
    order.insert(to, from);
    order
}

/// Where an order puts an axis.
pub(crate) fn place_in(order: &[usize], axis: usize) -> usize {
    order.iter().position(|&other| other == axis).expect("an order has every axis")
}

/// `shape`, with another size on one axis.
pub(crate) fn resized(shape: &[usize], axis: usize, size: usize) -> Vec<usize> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

/// The shape that both broadcast to, by numpy's rule.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Checked<Vec<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return Err(format!("shapes {a:?} and {b:?} do not broadcast"));
        }
    }
    checked_len(&shape)?;
    Ok(shape)
}

/// Whether two shapes are equal but for one axis.
pub(crate) fn agree_beside(axis: usize, a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && (0..a.len()).all(|other| other == axis || a[other] == b[other])
}
