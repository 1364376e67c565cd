//! The discrete Fourier transform, as its sum is written.

use std::f64::consts::TAU;

use crate::graph::{Node, Transform};
use crate::tensor::Scalar;

pub(super) fn fourier(node: &Node, transform: Transform, inputs: &[Vec<Scalar>]) -> Vec<Scalar> {
    let Transform { axis, length, is_inverse, is_mirrored, first_bin, period } = transform;
    let (shape, last) = (node.inputs[0].shape(), node.shape.len() - 1);
    let (given, bins, inner) = (shape[axis], node.shape[axis], shape[axis + 1..last].iter().product::<usize>());
    let (sign, scale) = if is_inverse { (1.0, 1.0 / length as f64) } else { (-1.0, 1.0) };
    let root = |power: usize, period: usize| (sign * TAU * power as f64 / period as f64).sin_cos();
    let times = |[re, im]: [f64; 2], (sine, cosine): (f64, f64)| [re * cosine - im * sine, re * sine + im * cosine];
    let roots: Vec<(f64, f64)> = (0..length).map(|power| root(power, length)).collect();

    let mut result = Vec::with_capacity(node.len());
    for index in 0..node.len() / node.shape[last] {
        let (outer, bin, across) = (index / inner / bins, first_bin + index / inner % bins, index % inner);
        let mut sum = [0.0; 2];
        for point in 0..length {
            let (own, sign) = if is_mirrored && 2 * point > length { (length - point, -1.0) } else { (point, 1.0) };
            if own < given {
                let parts = &inputs[0][((outer * given + own) * inner + across) * shape[last]..][..shape[last]];
                let value = [parts[0].float(), parts.get(1).map_or(0.0, |part| sign * part.float())];
                let term = times(value, roots[point * bin % length]);
                sum = [sum[0] + term[0], sum[1] + term[1]];
            }
        }
        let column = || inputs[1][outer * inner + across].int() as usize;
        let turned = period.map_or(sum, |period| times(sum, root(bin * column(), period)));
        result.extend(turned[..node.shape[last]].iter().map(|part| Scalar::Float(part * scale)));
    }
    result
}
