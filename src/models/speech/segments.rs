//! Cuts a window's tokens at their timestamps, and finds where the next window starts.

use std::ops::Range;

use super::TICK;

#[derive(Debug, PartialEq)]
pub(super) struct Timed<'a> {
    /// From the start of the window.
    pub samples: Range<usize>,
    pub tokens: &'a [u32],
}

/// The segments of a window of `len` samples, and the samples that those have dealt with.
///
/// Two timestamps in a row end one segment and start the next. If the last one has no end, the window has cut through it, so
/// it is left for the next window.
pub(super) fn split(tokens: &[u32], first_timestamp: u32, len: usize) -> (Vec<Timed<'_>>, usize) {
    let time = |token: Option<&u32>| Some((token?.checked_sub(first_timestamp)? as usize * TICK).min(len));
    let end = |own: &[u32]| time(own.last()).filter(|_| own.len() > 1);
    let mut parts = Vec::from_iter(tokens.chunk_by(|a, b| *a < first_timestamp || *b < first_timestamp));
    let is_cut = parts.len() > 1 && parts.pop_if(|last| end(last).is_none()).is_some();
    let timed = |own| Timed { samples: time(<[u32]>::first(own)).unwrap_or(0)..end(own).unwrap_or(len), tokens: own };
    let segments = Vec::from_iter(parts.into_iter().map(timed));
    let done = segments.last().filter(|_| is_cut).map_or(len, |last| last.samples.end);
    (segments, done)
}

#[test]
fn a_segment_with_no_end_is_left_for_the_next_window() {
    let ticks = |tokens: &[u32]| {
        let (segments, done) = split(tokens, 100, 50 * TICK);
        (Vec::from_iter(segments.iter().map(|own| [own.samples.start / TICK, own.samples.end / TICK])), done / TICK)
    };
    assert_eq!(ticks(&[]), (vec![], 50));
    assert_eq!(ticks(&[102, 7, 8]), (vec![[2, 50]], 50));
    assert_eq!(ticks(&[102, 7, 110]), (vec![[2, 10]], 50));
    assert_eq!(ticks(&[102, 7, 110, 112]), (vec![[2, 10]], 10));
    assert_eq!(ticks(&[102, 7, 110, 112, 8]), (vec![[2, 10]], 10));
    assert_eq!(ticks(&[102, 7, 110, 112, 8, 190]), (vec![[2, 10], [12, 50]], 50));
}
