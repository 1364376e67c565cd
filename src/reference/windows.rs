//! Convolution and pooling.

use super::{reduce, sum_of_products};
use crate::graph::{Node, Reduction, Slide};
use crate::tensor::Scalar;

/// Each tap of a window that lies in the input, with the pixel that it lies on.
fn taps(node: &Node, slides: &[Slide], window: usize) -> Vec<(usize, usize)> {
    let mut windows: usize = node.shape[1..=slides.len()].iter().product();
    let mut found = vec![(0, window / windows)];
    for (axis, slide) in slides.iter().enumerate() {
        windows /= node.shape[1 + axis];
        let (at, size) = (window / windows % node.shape[1 + axis], node.inputs[0].shape()[1 + axis]);
        let inside = move |tap| Some((tap, usize::try_from(slide.position(at, tap)).ok().filter(|&at| at < size)?));
        let along = |(taps, pixel): (usize, usize)| {
            (0..slide.taps).filter_map(inside).map(move |(tap, at)| (taps * slide.taps + tap, pixel * size + at))
        };
        found = found.into_iter().flat_map(along).collect();
    }
    found
}

pub(super) fn conv(node: &Node, slides: &[Slide], image: &[Scalar], weight: &[Scalar]) -> Vec<Scalar> {
    let &[groups, k, n] = node.inputs[1].shape() else { unreachable!("a weight has three axes") };
    let depth = node.inputs[0].shape()[slides.len() + 1] / groups;
    let mut result = Vec::new();
    for window in 0..node.len() / (groups * n) {
        let taps = taps(node, slides, window);
        for (group, filter) in (0..groups * n).map(|index| (index / n, index % n)) {
            let pair = |(tap, pixel): (usize, usize), channel: usize| {
                (
                    image[(pixel * groups + group) * depth + channel],
                    weight[(group * k + tap * depth + channel) * n + filter],
                )
            };
            let pairs = taps.iter().flat_map(|&tap| (0..depth).map(move |channel| pair(tap, channel)));
            result.push(sum_of_products(pairs, node.dtype));
        }
    }
    result
}

pub(super) fn pool(node: &Node, reduction: Reduction, slides: &[Slide], inputs: &[Vec<Scalar>]) -> Vec<Scalar> {
    let (channels, mut result) = (node.shape[slides.len() + 1], Vec::new());
    for window in 0..node.len() / channels {
        let taps = taps(node, slides, window);
        for channel in 0..channels {
            let values = taps.iter().map(|(_, pixel)| inputs[0][pixel * channels + channel]);
            result.push(match inputs.get(1) {
                Some(weight) => sum_of_products(
                    values.zip(taps.iter().map(|(tap, _)| weight[tap * channels + channel])),
                    node.dtype,
                ),
                None => reduce(reduction, &values.collect::<Vec<_>>(), node.dtype),
            });
        }
    }
    result
}
