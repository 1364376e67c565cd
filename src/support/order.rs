//! One copy of the standard sort for all lists. Each type's and key's own would add 1 KB to the browser package.

use std::cmp::Ordering;

/// It is stable, as all of these are.
pub(crate) fn sort_indices<K: Ord>(indices: &mut [usize], key: impl Fn(usize) -> K) {
    sort_indices_by(indices, &|a, b| key(a).cmp(&key(b)));
}

pub(crate) fn sort_indices_by(indices: &mut [usize], compare: &dyn Fn(usize, usize) -> Ordering) {
    indices.sort_by(|&a, &b| compare(a, b));
}

pub(crate) fn sort_by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

pub(crate) fn sort_by<T>(items: &mut Vec<T>, compare: impl Fn(&T, &T) -> Ordering) {
    if items.is_sorted_by(|a, b| compare(a, b).is_le()) {
        return;
    }
    let mut order = Vec::from_iter(0..items.len());
    sort_indices_by(&mut order, &|a, b| compare(&items[a], &items[b]));
    let mut taken = Vec::from_iter(items.drain(..).map(Some));
    items.extend(order.into_iter().filter_map(|index| taken[index].take()));
}
