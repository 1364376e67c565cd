//! One stable sort for every type. The standard one is compiled anew for each key, at a kilobyte of the browser
//! package each time.

use std::cmp::Ordering;

pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

pub(crate) fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let mut sources = order(items.len(), &|a, b| compare(&items[a], &items[b]));
    for start in 0..items.len() {
        // Round one cycle of the permutation. A place that is done becomes its own source.
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            items.swap(place, source);
            place = source;
        }
    }
}

fn order(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<usize> = (0..len).collect();
    order.sort_by(|&a, &b| compare(a, b));
    order
}

#[test]
fn it_sorts_as_the_standard_one_does() {
    for len in 0..40 {
        let mut own: Vec<(u8, usize)> =
            (0..len).map(|place| ((place * 7 + len * place / 3) as u8 % 9, place)).collect();
        let mut expected = own.clone();
        sort_by_key(&mut own, |item| item.0);
        expected.sort_by_key(|item| item.0);
        assert_eq!(own, expected);
    }
}

/// For a B-tree, whose own `collect` would bring in another copy of the standard sort.
#[cfg(feature = "onnx")]
pub(crate) fn in_tree<T, Tree: Default + Extend<T>>(items: impl IntoIterator<Item = T>) -> Tree {
    let mut tree = Tree::default();
    tree.extend(items);
    tree
}
