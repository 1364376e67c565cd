//! Mixed-radix FFTs that fit in a workgroup, and transforms of any length out of those.

use std::f64::consts::PI;

use super::prelude::*;
use crate::ir::Dft;
use crate::ops::{Border, Fourier};
use crate::support::order::sort_indices;
use crate::tensor::Constant;

/// The most points that one workgroup holds.
const LONGEST: usize = 4096;
/// Of the factors of a length.
const LARGEST_PRIME: usize = 31;
/// The most points that a thread transforms at once, unless their number is prime.
const WIDEST_RADIX: usize = 16;
/// The first pass of a long transform is no longer than this, so that a workgroup reads four columns together.
const LONGEST_FIRST_PASS: usize = LONGEST / 4;
/// A chirp is made on the host.
const LONGEST_CHIRP: usize = 1 << 24;

pub(super) fn lower(cx: &mut Lowering, dft: Dft, x: &Operand, result: &TensorType) -> Result<Operand> {
    let without = |mut rest: usize, factor: usize| {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    };
    let (Dft { axis, length, .. }, shape) = (dft, &result.shape);
    let is_smooth = (2..=LARGEST_PRIME).fold(length, without) == 1;
    if is_smooth && length <= LONGEST {
        return Ok(cx.push(Fft { dft, first_bin: 0, period: None }, std::slice::from_ref(x), result));
    }
    let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..shape.len() - 1].iter().product());
    let points = cx.reshape(x, &[outer, x.shape()[axis], inner, x.dim_from_last(0)]);
    let points = cx.expand(&[points], &|x| Ok(completed(x[0], dft)))?;
    let dft = Dft { axis: 1, is_mirrored: false, ..dft };
    let spectrum =
        if is_smooth { in_passes(cx, &points, dft)? } else { cx.expand(&[points], &|x| by_chirps(x[0], dft))? };
    Ok(cx.reshape(&spectrum, shape))
}

/// `[outer, points, inner, parts]` with every point written out.
fn completed(x: Value<'_>, Dft { length, is_mirrored, .. }: Dft) -> Value<'_> {
    let padded = |len: usize| x.pad(1, 0, len - x.dim(1), Border::Zeros);
    if !is_mirrored {
        return padded(length);
    }
    let lower = padded(length / 2 + 1);
    let upper = lower.slice(1, 1..length.div_ceil(2)).step_by(1, -1);
    x.graph.concat(1, [lower, upper * pair(x, 1.0, -1.0).slice(0, ..x.dim(-1)).cast(x.dtype())])
}

/// Cooley and Tukey's step: with the points as a matrix, transforms down its columns and then along its rows.
fn in_passes(cx: &mut Lowering, points: &Operand, dft @ Dft { length, bins, parts, .. }: Dft) -> Result<Operand> {
    let (outer, inner) = (points.shape()[0], points.shape()[2]);
    let rows = (1..=length.isqrt().min(LONGEST_FIRST_PASS)).rfind(|&rows| length.is_multiple_of(rows));
    let (rows, columns) = rows.map(|rows| (rows, length / rows)).expect("1 divides it");
    let down = TensorType::new(DType::F32, [outer, rows, columns, inner, 2]);
    cx.check(checked_len(&down.shape))?;
    let numbers = cx.push(Op::Constant(Constant::count(columns)), &[], &TensorType::new(DType::I32, [columns]));
    let numbers = cx.reshape(&numbers, &[columns, 1, 1]).broadcast(&[outer, 1, columns, inner, 1]);
    let matrix = cx.reshape(points, &[outer, rows, columns, inner, points.dim_from_last(0)]);
    let first_pass = Fft { dft: Dft { length: rows, parts: 2, ..dft }, first_bin: 0, period: Some(length) };
    let (down, kept) = (cx.push(first_pass, &[matrix, numbers], &down), bins.div_ceil(rows));
    cx.expand(&[down], &|x| {
        let spectrum = x[0].transpose(1, 2).apply(Dft { length: columns, bins: kept, ..dft }, &[])?;
        Ok(spectrum.reshape([outer, kept * rows, inner, parts]).slice(1, ..bins))
    })
}

/// Bluestein's method: between two products with a chirp, the transform is a convolution, of a length that suits.
fn by_chirps(x: Value<'_>, Dft { length, is_inverse, bins, parts, .. }: Dft) -> Checked<Value<'_>> {
    if length > LONGEST_CHIRP {
        return Err(format!("a length of {length} with a large prime factor is past the limit of {LONGEST_CHIRP}"));
    }
    // A power of two, times 5, 6, 7 or 8.
    let longer = (2 * length - 1).next_multiple_of((2 * length - 1).next_power_of_two() / 8);
    let sign = if is_inverse { 1.0 } else { -1.0 };
    let angle = |at: u64| (sign * PI * (at * at % (2 * length as u64)) as f64 / length as f64).sin_cos();
    let values = (0..length as u64).map(angle).flat_map(|(sine, cosine)| [cosine, sine]).map(Scalar::Float);
    let chirp = x.graph.table(DType::F32, values).reshape([1, length, 1, 2]);

    let gap = x.graph.zeros(DType::F32, [1, longer + 1 - 2 * length, 1, 2]);
    let circular = x.graph.concat(1, [chirp, gap, chirp.slice(1, 1..).step_by(1, -1)]).precomputed();
    let filter = (circular * pair(x, 1.0, -1.0)).dft(Fourier::Forward, 1, longer)?;
    let filtered = times(times(x.cast(DType::F32), chirp).dft(Fourier::Forward, 1, longer)?, filter);
    let back = Dft { axis: 1, length: longer, is_inverse: true, is_mirrored: false, bins, parts: 2 };
    let spectrum = times(filtered.apply(back, &[])?, chirp.slice(1, ..bins));
    Ok(if is_inverse { spectrum * (1.0 / length as f64) } else { spectrum }.slice(-1, ..parts))
}

/// The product of real or complex numbers with complex ones.
fn times<'g>(x: Value<'g>, other: Value<'g>) -> Value<'g> {
    match x.dim(-1) {
        1 => x * other,
        _ => x * other.slice(-1, ..1) + x.step_by(-1, -1) * pair(x, -1.0, 1.0) * other.slice(-1, 1..),
    }
}

fn pair(beside: Value<'_>, first: f64, second: f64) -> Value<'_> {
    beside.graph().table(DType::F32, [first, second].into_iter().map(Scalar::Float))
}

/// It gives as many bins as its result has room for, from `first_bin` on.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Fft {
    dft: Dft,
    first_bin: usize,
    /// For the first pass of a longer transform, its length. A second input then gives each transform's column, and each
    /// bin is multiplied by its twiddle factor: that root of unity to the power of the bin times the column.
    period: Option<usize>,
}

impl Kernel for Fft {
    fn properties(&self, node: &Node) -> Properties {
        let Dft { axis, length, parts, .. } = self.dft;
        let transforms = node.len() / (node.shape[axis] * parts);
        Properties {
            flops: transforms as u64 * 5 * length as u64 * u64::from(length.next_power_of_two().ilog2()),
            fusion: Fusion::pairs_if(parts == 2),
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::NoF64,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let Self { dft: Dft { axis, length, is_inverse, is_mirrored, .. }, first_bin, period } = *self;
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
        let most_points = if site.capabilities.lean_tiles { LONGEST / 8 } else { LONGEST };
        let slots = (threads / members).min(most_points / length).max(1);
        let stage = |(index, &radix): (usize, &usize)| {
            record! {
                radix,
                span => radices[..index].iter().product::<usize>(),
                across => if index == 0 { reads_across } else { writes_across && index + 1 == radices.len() },
            }
        };

        let summary = format!("{} {} of {length} points, in {radices:?}", input.dtype(), transforms.len());
        let (groups, moves) = (transforms.len().div_ceil(slots), length * (2 + radices.len()));
        let mut launch = Launch::new(template!("fourier"), summary, groups, transforms.len(), moves);
        let halves_to = |own: &usize| radices.iter().any(|radix| radix % own == 0 && (radix / own).is_power_of_two());
        let every_radix = || 1..=LARGEST_PRIME;
        launch.define("length", length);
        launch.define("slots", slots);
        launch.define("members", members);
        launch.define("stages", radices.iter().enumerate().map(stage).collect::<Parameter>());
        launch.define("radices", every_radix().filter(halves_to).collect::<Parameter>());
        launch.define("twiddled", every_radix().filter(|own| radices[1..].contains(own)).collect::<Parameter>());
        launch.define("is_mirrored", is_mirrored);
        launch.define("is_part", period.is_some());
        let has_pairs = input.has_vectors(2) && input.layout.has_vector_rows(2);
        let complex = if has_pairs { "pairs" } else { "parts" };
        launch.define("source", if input.layout.shape[last] == 1 { "real" } else { complex });

        let (sign, scale) = if is_inverse { (-1.0, 1.0 / length as f32) } else { (1.0, 1.0) };
        launch.uniform("sign", f32::to_bits(sign) as usize);
        launch.uniform("scale", f32::to_bits(scale) as usize);
        launch.uniform("transforms", transforms.len());
        launch.uniform("inner", inner);
        launch.uniform("given", input.layout.shape[axis]);
        launch.uniform("first_bin", first_bin);
        launch.uniform("bins", shape[axis]);
        launch.stride("point_stride", point_stride);
        launch.stride("part_stride", input.layout.strides[last]);
        launch.read("input", &input, 1 + usize::from(has_pairs));
        launch.locate("transforms", &transforms);
        if let Some(period) = period {
            launch.uniform("period", period);
            launch.read("columns", &site.input(1), 1);
            launch.locate("columns", &batch(&site.node.inputs[1].layout));
        }
        launch.epilogue(site.epilogue(), shape[last]);
        Ok([launch.named("fft")].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let twiddle = |transform: usize, bin: usize| {
            self.period.map_or(0.0, |period| bin as f64 * inputs[1][transform].float() / period as f64)
        };
        Ok(Dft { bins: result.shape[self.dft.axis], ..self.dft }.spectrum(&inputs[0], self.first_bin, twiddle))
    }

    fn cut(&self, node: &Node, _: usize, axis: usize) -> Cut {
        Cut::along_if(axis != self.dft.axis && axis + 1 < node.shape.len(), axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let first_bin = self.first_bin + if axis == Axis::Result(self.dft.axis) { range.start } else { 0 };
        let part = Node { op: Self { first_bin, ..*self }.into(), ..node.narrowed(axis, range) };
        (axis != Axis::Result(node.shape.len() - 1)).then_some(part)
    }
}

/// The size of each stage's butterflies. There is at least one stage.
fn radices(length: usize, widest: usize) -> Vec<usize> {
    let (mut radices, mut left) = (Vec::new(), length);
    while left > 1 || radices.is_empty() {
        let mut choices = (2..=widest.min(WIDEST_RADIX)).rev().chain(2..=LARGEST_PRIME);
        let radix = choices.find(|&radix| left.is_multiple_of(radix)).unwrap_or(left);
        radices.push(radix);
        left /= radix;
    }
    // With a two last, the middle bin of a real signal comes of sums alone, and so is exactly real.
    sort_indices(&mut radices, std::cmp::Reverse);
    radices
}
