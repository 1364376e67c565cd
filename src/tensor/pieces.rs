//! How a tensor is cut when one buffer cannot hold it.

use std::ops::Range;

/// A run of whole rows.
pub(crate) struct Piece {
    /// Its place among the tensor's elements.
    pub elements: Range<usize>,
    /// Its range on each leading axis. It spans the other axes whole.
    pub window: Vec<Range<usize>>,
}

/// Cuts `shape`, in order, into pieces of at most `limit` elements.
pub(crate) fn pieces(shape: &[usize], limit: usize) -> Vec<Piece> {
    let mut pieces = Vec::new();
    cut(shape, limit, 0, &[], &mut pieces);
    pieces
}

fn cut(shape: &[usize], limit: usize, start: usize, window: &[Range<usize>], pieces: &mut Vec<Piece>) {
    let len: usize = shape.iter().product();
    if len <= limit {
        return pieces.push(Piece { elements: start..start + len, window: window.to_vec() });
    }
    let row = len / shape[0];
    let step = match limit / row {
        few @ ..8 => few.max(1),
        // Whole vectors of rows keep the kernels on their aligned paths.
        many => many / 8 * 8,
    };
    for first in (0..shape[0]).step_by(step) {
        let rows = first..shape[0].min(first + step);
        let elements = start + rows.start * row..start + rows.end * row;
        let window = [window, &[rows]].concat();
        if row > limit {
            cut(&shape[1..], limit, elements.start, &window, pieces);
        } else {
            pieces.push(Piece { elements, window });
        }
    }
}
