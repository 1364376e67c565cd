//! Fourier transforms that fit in a workgroup.

use super::builder::THREADS;
use super::{Kernel, Site};
use crate::graph::Transform;
use crate::kernels::shader::{Fact, record};
use crate::tensor::Layout;

/// The most points that a thread transforms at once, unless their number is prime.
const WIDEST_RADIX: usize = 16;

pub(super) fn lower(site: &Site, transform: Transform) -> Kernel {
    let Transform { axis, length, is_inverse, is_mirrored, first_bin, period } = transform;
    let (input, shape, last) = (site.input(0), &site.node.shape, site.node.shape.len() - 1);
    let batch = |layout: &Layout| {
        let others = layout.axes().take(last).enumerate().filter(|&(own, _)| own != axis);
        Layout::from_axes(others.map(|(_, own)| own), layout.offset)
    };
    let (transforms, inner) = (batch(&input.layout), shape[axis + 1..last].iter().product::<usize>());
    let point_stride = input.layout.strides[axis];
    let neighbours = transforms.merged().strides.last().map_or(0, |stride| stride.abs());
    let (reads_across, writes_across) = ((1..point_stride.abs()).contains(&neighbours), inner > 1);

    // A thread with a whole short transform to itself would be far from its neighbours in memory.
    let radices = radices(length, if reads_across && writes_across { WIDEST_RADIX } else { length / 4 });
    let members = (length / radices.iter().max().expect("there is a stage")).min(THREADS);
    let threads = if reads_across || writes_across { THREADS } else { THREADS / 2 };
    let most_points = if site.capabilities.lean_tiles { Transform::LONGEST / 8 } else { Transform::LONGEST };
    let slots = (threads / members).min(most_points / length).max(1);
    let stage = |(index, &radix): (usize, &usize)| {
        record! {
            radix,
            span => radices[..index].iter().product::<usize>(),
            across => if index == 0 { reads_across } else { writes_across && index + 1 == radices.len() },
        }
    };

    let summary = format!("{} {} of {length} points, in {radices:?}", input.dtype(), transforms.len());
    let mut kernel = Kernel::new(
        "fourier",
        summary,
        transforms.len().div_ceil(slots),
        transforms.len(),
        length * (2 + radices.len()),
    );
    let halves_to = |own: &usize| radices.iter().any(|radix| radix % own == 0 && (radix / own).is_power_of_two());
    let every_radix = || 1..=Transform::LARGEST_PRIME;
    kernel.fact("length", length);
    kernel.fact("slots", slots);
    kernel.fact("members", members);
    kernel.fact("stages", radices.iter().enumerate().map(stage).collect::<Fact>());
    kernel.fact("radices", every_radix().filter(halves_to).collect::<Fact>());
    kernel.fact("twiddled", every_radix().filter(|own| radices[1..].contains(own)).collect::<Fact>());
    kernel.fact("is_mirrored", is_mirrored);
    kernel.fact("is_part", period.is_some());
    let has_pairs = input.has_vectors(2) && input.layout.has_vector_rows(2);
    kernel.fact(
        "source",
        match input.layout.shape[last] {
            1 => "real",
            _ if has_pairs => "pairs",
            _ => "parts",
        },
    );

    let (sign, scale) = if is_inverse { (-1.0, 1.0 / length as f32) } else { (1.0, 1.0) };
    kernel.param("sign", f32::to_bits(sign) as usize);
    kernel.param("scale", f32::to_bits(scale) as usize);
    kernel.param("transforms", transforms.len());
    kernel.param("inner", inner);
    kernel.param("given", input.layout.shape[axis]);
    kernel.param("first_bin", first_bin);
    kernel.param("bins", shape[axis]);
    kernel.stride("point_stride", point_stride);
    kernel.stride("part_stride", input.layout.strides[last]);
    kernel.read("input", &input, 1 + usize::from(has_pairs));
    kernel.locate("transforms", &transforms);
    if let Some(period) = period {
        kernel.param("period", period);
        kernel.read("columns", &site.input(1), 1);
        kernel.locate("columns", &batch(&site.node.inputs[1].layout));
    }
    kernel.end_with(site.ending(), shape[last]);
    kernel
}

/// The size of each stage's butterflies. There is at least one stage.
fn radices(length: usize, widest: usize) -> Vec<usize> {
    let (mut radices, mut left) = (Vec::new(), length);
    while left > 1 || radices.is_empty() {
        let mut choices = (2..=widest.min(WIDEST_RADIX)).rev().chain(2..=Transform::LARGEST_PRIME);
        let radix = choices.find(|&radix| left.is_multiple_of(radix)).unwrap_or(left);
        radices.push(radix);
        left /= radix;
    }
    // With a two last, the middle bin of a real signal comes of sums alone, and so is exactly real.
    radices.sort_by(|a, b| b.cmp(a));
    radices
}
