//! The algebra of views, against the positions that they list.

use fastrand::Rng;

use crate::tensor::{Layout, pieces};

fn positions(layout: &Layout) -> Vec<usize> {
    (0..layout.len()).map(|index| layout.position(index)).collect()
}

/// A random shape with `len` elements.
pub(super) fn shape_of(mut len: usize, rng: &mut Rng) -> Vec<usize> {
    let mut shape = Vec::new();
    for _ in 0..rng.usize(0..4) {
        let divisors: Vec<usize> = (1..=len).filter(|&divisor| len.is_multiple_of(divisor)).collect();
        shape.push(rng.choice(divisors).unwrap());
        len /= shape[shape.len() - 1];
    }
    [shape, vec![len]].concat()
}

/// A random view of an array of `len` elements.
fn view_of(len: usize, rng: &mut Rng) -> Layout {
    let mut layout = Layout::contiguous(&shape_of(len, rng));
    for _ in 0..rng.usize(0..3) {
        let axis = rng.usize(..layout.rank());
        let (size, mut order) = (layout.shape[axis], (0..layout.rank()).collect::<Vec<_>>());
        rng.shuffle(&mut order);
        let start = rng.usize(..size);
        layout = match rng.u8(..4) {
            0 => layout.permuted(&order),
            1 => layout.narrowed(axis, start..rng.usize(start + 1..=size)),
            2 => layout.stepped(axis, rng.choice([-2, -1, 2, 3]).unwrap()),
            _ => layout.broadcast(&[&[2], &layout.shape[..]].concat()).unwrap(),
        };
    }
    layout
}

#[test]
fn views_that_combine_keep_their_positions() {
    let (mut rng, mut combined) = (Rng::with_seed(1), [0; 3]);
    for _ in 0..20_000 {
        let len = rng.choice([1, 12, 24, 30, 64, 72]).unwrap();
        let inner = view_of(len, &mut rng);
        let listed = positions(&inner);
        assert_eq!(positions(&inner.merged()), listed);
        assert_eq!(inner.span(), *listed.iter().min().unwrap()..listed.iter().max().unwrap() + 1);
        if inner.has_vectors(4) {
            assert!(
                listed.chunks(4).all(|run| run[0] % 4 == 0 && run.iter().copied().eq(run[0]..run[0] + 4)),
                "{inner:?}"
            );
        }
        if let Some(reshaped) = inner.reshaped(&shape_of(inner.len(), &mut rng)) {
            assert_eq!(positions(&reshaped), listed, "{inner:?}");
            combined[0] += 1;
        }
        let outer = view_of(inner.len(), &mut rng);
        if let Some(both) = outer.through(&inner) {
            let expected: Vec<usize> = positions(&outer).into_iter().map(|index| listed[index]).collect();
            assert_eq!(positions(&both), expected, "{outer:?} through {inner:?}");
            combined[1] += 1;
        }
        if let Some(inverse) = inner.inverse(len) {
            assert!(listed.iter().map(|&position| inverse.position(position)).eq(0..len), "{inner:?}");
            combined[2] += 1;
        }
    }
    assert!(combined.iter().all(|&count| count > 8000), "too few views combined: {combined:?}");
}

#[test]
fn pieces_cover_a_tensor_in_order() {
    for shape in [&[100][..], &[7, 9], &[2, 50], &[3, 2, 41], &[1, 1, 33, 2], &[0, 50], &[]] {
        let mut end = 0;
        for piece in pieces(shape, 20) {
            let window = piece
                .window
                .iter()
                .enumerate()
                .fold(Layout::contiguous(shape), |view, (axis, range)| view.narrowed(axis, range.clone()));
            assert!(piece.elements.start == end && piece.elements.len() <= 20, "{shape:?}");
            assert!(positions(&window).into_iter().eq(piece.elements.clone()), "{shape:?}");
            end = piece.elements.end;
        }
        assert_eq!(end, shape.iter().product::<usize>());
    }
}
