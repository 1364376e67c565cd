//! One copy of the standard sort for all lists of indices. Each key's own would add 1 KB to the browser package.

use std::cmp::Ordering;

/// It is stable.
pub(crate) fn sort_indices<K: Ord>(indices: &mut [usize], key: impl Fn(usize) -> K) {
    sort_indices_by(indices, &|a, b| key(a).cmp(&key(b)));
}

pub(crate) fn sort_indices_by(indices: &mut [usize], compare: &dyn Fn(usize, usize) -> Ordering) {
    indices.sort_by(|&a, &b| compare(a, b));
}
