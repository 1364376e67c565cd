//! Convolution as an implicit GEMM: a matmul whose first loader reads the windows of an image with its channels last.

use super::matmul::{BatchedGemm, bytes, multiply};
use super::pool::Pooling;
use super::prelude::*;
use crate::ir::{Conv, ConvTranspose, Reduction, Window, WindowAxis, convolve, convolve_bytes};
use crate::ops::Border;

/// The most taps times channels, up to which the loader can divide by multiplying.
const DEEPEST_WINDOW: usize = 1 << 20;

/// The sizes of a convolution whose channels come last.
pub(super) struct Geometry {
    pub window: Vec<WindowAxis>,
    /// The order of axes that puts them there.
    pub order: Vec<usize>,
    /// The image's shape, without its channels.
    pixels: Vec<usize>,
    /// The result's, with them.
    convolved: Vec<usize>,
    pub groups: usize,
    /// The channels of the image in one group.
    pub in_group: usize,
    pub filters: usize,
    pub taps: usize,
}

impl Geometry {
    pub fn of(cx: &Lowering, window: &Window, image: &[usize], filter: &[usize]) -> Result<Self> {
        let &[filters, in_group, ref taps @ ..] = filter else { unreachable!() };
        let (window, positions) = cx.check(window.over(image, taps))?;
        Ok(Self {
            window,
            order: axes::moving(1, image.len() - 1, image.len()),
            pixels: [&image[..1], &image[2..]].concat(),
            convolved: [&image[..1], &positions[..], &[filters]].concat(),
            groups: image[1] / in_group,
            in_group,
            filters,
            taps: taps.iter().product(),
        })
    }

    fn pixels_of(&self, channels: &[usize]) -> Vec<usize> {
        [&self.pixels[..], channels].concat()
    }

    /// Whether it is a plain matmul of each pixel's channels.
    pub fn is_pointwise(&self) -> bool {
        let keeps_size = self.convolved == self.pixels_of(&[self.filters]);
        self.groups == 1 && self.window.iter().all(|own| own.is_pointwise()) && keeps_size
    }
}

fn lower_pointwise(
    cx: &mut Lowering,
    conv: &Geometry,
    x: &[Operand],
    matmul: for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Result<Operand> {
    cx.expand(&[x[0].permuted(&conv.order), x[1].clone()], &|x| {
        let rows = x[0].reshape([conv.pixels[0], conv.pixels[1..].iter().product(), conv.in_group]);
        Ok(matmul(rows, x[1].reshape([conv.filters, conv.in_group]).transpose(0, 1)).reshape(&conv.convolved))
    })
}

/// The result is a view of an array whose channels come last, so a network converts its image only once.
pub(super) fn lower(cx: &mut Lowering, Conv(window): &Conv, x: &[Operand], result: &TensorType) -> Result<Operand> {
    let conv = Geometry::of(cx, window, x[0].shape(), x[1].shape())?;
    let result = TensorType::new(result.dtype, &*conv.convolved);
    let Geometry { groups, in_group, filters, taps, .. } = conv;
    let (image, weight) = (x[0].permuted(&conv.order), &x[1]);

    let convolved = if conv.is_pointwise() {
        lower_pointwise(cx, &conv, x, |a, b| a.matmul(b))?
    } else if in_group == 1 && groups > 1 {
        let weight = cx.reshape(weight, &[filters, taps]).permuted(&[1, 0]);
        let (weight, repeats) = (cx.precomputed(&weight), conv.pixels_of(&[groups, filters / groups]));
        let image = cx.expand(&[image], &|x| Ok(x[0].unsqueeze(-1).broadcast_to(&repeats)))?;
        let image = cx.reshape(&image, &conv.pixels_of(&[filters]));
        cx.push(Pooling { reduction: Reduction::Sum, window: conv.window }, &[image, weight], &result)
    } else {
        // The loader takes whole vectors of channels, side by side in memory.
        let spare = in_group.next_multiple_of(4) - in_group;
        let image = if image.layout.strides.last() == Some(&1) { image } else { cx.contiguous(&image) };
        let image = cx.reshape(&image, &conv.pixels_of(&[groups, in_group]));
        let image = cx.expand(&[image], &|x| Ok(x[0].pad(-1, 0, spare, Border::Zeros)))?;
        let image = cx.reshape(&image, &conv.pixels_of(&[groups * (in_group + spare)]));
        let weight = cx.reshape(weight, &[groups, filters / groups, in_group, taps]).permuted(&[0, 3, 2, 1]);
        let weight = cx.expand(&[weight], &|x| Ok(x[0].pad(2, 0, spare, Border::Zeros)))?;
        let weight = cx.precomputed(&weight);
        let weight = cx.reshape(&weight, &[groups, taps * (in_group + spare), filters / groups]);
        cx.push(ImplicitGemm { window: conv.window, is_of_bytes: false }, &[image, weight], &result)
    };
    Ok(convolved.unpermuted(&conv.order))
}

/// As [`lower`], but a filter is a row in memory, as dot products need.
pub(super) fn lower_bytes(
    cx: &mut Lowering,
    Conv(window): &Conv,
    x: &[Operand],
    result: &TensorType,
) -> Result<Operand> {
    let conv = Geometry::of(cx, window, x[0].shape(), x[1].shape())?;
    let result = TensorType::new(result.dtype, &*conv.convolved);
    let Geometry { groups, in_group, filters, taps, .. } = conv;

    let convolved = if conv.is_pointwise() {
        lower_pointwise(cx, &conv, x, |a, b| a.matmul_of_bytes(b))?
    } else {
        // Dot products take 16 channels at once, which is not worth filling up a few for.
        let width = if in_group > 8 && !result.dtype.is_float() { 16 } else { 4 };
        let padded = in_group.next_multiple_of(width);
        let image = cx.reshape(&x[0].permuted(&conv.order), &conv.pixels_of(&[groups, in_group]));
        let image = bytes::rows(cx, &image, width)?;
        let image = cx.reshape(&image, &conv.pixels_of(&[groups * padded]));
        let weight = cx.reshape(&x[1], &[filters, in_group, taps]).permuted(&[0, 2, 1]);
        let weight = bytes::rows(cx, &weight, width)?;
        let weight = cx.reshape(&weight, &[groups, filters / groups, taps * padded]).permuted(&[0, 2, 1]);
        let inputs = [&[image, weight], &x[2..]].concat();
        cx.push(ImplicitGemm { window: conv.window, is_of_bytes: true }, &inputs, &result)
    };
    Ok(convolved.unpermuted(&conv.order))
}

pub(super) fn lower_transposed(cx: &mut Lowering, op: &ConvTranspose, inputs: &[Operand]) -> Result<Operand> {
    cx.expand(inputs, &|x| by_phases(x[0], x[1], op))
}

/// With a stride of `s`, every `s`th result meets the same taps. Each such *phase* is an ordinary
/// convolution, so one with `s` times the filters does no work on inserted zeros.
fn by_phases<'g>(image: Value<'g>, weight: Value<'g>, op: &ConvTranspose) -> Checked<Value<'g>> {
    let (shape, filter, groups) = (image.shape(), weight.shape(), op.groups);
    let (window, axes) = (op.window.axes(&filter[2..])?, shape.len() - 2);
    let (in_group, filters) = (shape[1] / groups, filter[1]);
    let mut weight = weight.reshape([&[groups, in_group], &filter[1..]].concat());
    let (mut inner, mut kept) = (Window::default(), Vec::new());
    for (axis, &(along, after)) in window.iter().enumerate() {
        // Axis 3 holds this axis's taps. They leave it as a last axis of taps and a first one of phases.
        let (size, taps) = (shape[2 + axis] as isize, along.reach().div_ceil(along.stride));
        let mut spaced =
            weight.move_axis(3 + axis as isize, -1).unsqueeze(-1).pad(-1, 0, along.dilation - 1, Border::Zeros);
        let leading = spaced.shape().into_iter().take(2 + axes + axis).collect::<Vec<_>>();
        spaced = spaced.reshape([&leading[..], &[along.taps * along.dilation]].concat()).slice(-1, ..along.reach());
        spaced = spaced.pad(-1, 0, taps * along.stride - along.reach(), Border::Zeros);
        let split = spaced.reshape([&leading[..], &[taps, along.stride]].concat());
        weight = split.step_by(-2, -1).move_axis(-1, 1 + axis as isize);

        let stride = along.stride as isize;
        let (start, end) = (along.before, (size - 1) * stride + along.reach() as isize - after);
        let (first, last) = (start.div_euclid(stride), (end - 1).div_euclid(stride));
        inner.before.push(taps as isize - 1 - first);
        inner.after.push(last + 1 - size);
        kept.push(start - first * stride..end - first * stride);
    }
    let phases: Vec<usize> = window.iter().map(|(along, _)| along.stride).collect();
    let taps: Vec<usize> = window.iter().map(|(along, _)| along.reach().div_ceil(along.stride)).collect();
    let all_filters = checked_len(&[&[groups, filters], &phases[..]].concat())?;
    let weight =
        weight.transpose(1 + axes as isize, 2 + axes as isize).reshape([&[all_filters, in_group], &taps[..]].concat());
    let convolved = image.conv(weight.precomputed(), &inner).move_axis(1, -1);

    let blocks: Vec<usize> = (0..axes).map(|axis| convolved.dim(1 + axis as isize)).collect();
    let mut woven = convolved.reshape([&shape[..1], &blocks, &[groups], &phases, &[filters]].concat());
    for axis in 0..axes as isize {
        woven = woven.move_axis(2 + axes as isize + axis, 2 + 2 * axis);
    }
    let sizes: Vec<usize> = blocks.iter().zip(&phases).map(|(blocks, phases)| blocks * phases).collect();
    let whole = woven.reshape([&shape[..1], &sizes, &[groups * filters]].concat()).move_axis(-1, 1);
    Ok(kept.into_iter().zip(2..).fold(whole, |result, (range, axis)| result.slice(axis, range)))
}

/// Windows of `[batch, positions.., groups * channels]`, times `[groups, taps * channels, n]`. It gives
/// `[batch, positions.., groups * n]`. A group's channels are a multiple of four.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ImplicitGemm {
    window: Vec<WindowAxis>,
    /// As for a [`Gemm`](super::Gemm::is_of_bytes). An image of bytes may then have a third input for its padding.
    pub is_of_bytes: bool,
}

impl Kernel for ImplicitGemm {
    fn properties(&self, node: &Node) -> Properties {
        let k = node.inputs[1].dim_from_last(1);
        Properties::of_implicit_gemm(node, k)
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let mut windows = Windows::new(site, &self.window, site.input(1).layout.shape[0]);
        windows.padding = site.node.inputs.get(2).map(|own| site.view(own));
        let gemm = BatchedGemm { is_of_bytes: self.is_of_bytes, ..BatchedGemm::conv(windows, site.input(1)) };
        match gemm.k {
            ..=DEEPEST_WINDOW => multiply(site, "conv", gemm, None),
            k => Err(site.unsupported(format!("a filter of {k} elements is past the limit of {DEEPEST_WINDOW}"))),
        }
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        let (image, weight) = (&inputs[0], &inputs[1].move_axis(1, 2));
        Ok(match self.is_of_bytes {
            true => convolve_bytes(&self.window, [image, weight], inputs.get(2), &result.shape),
            false => convolve(&self.window, image, weight, &result.shape),
        })
    }

    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut {
        if input == 1 { Cut::along_if(axis == 2, node.shape.len() - 1) } else { Cut::along_if(axis == 0, 0) }
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        let crosses_groups = axis == Axis::Result(node.shape.len() - 1) && node.inputs[1].shape()[0] > 1;
        (!crosses_groups)
            .then(|| narrow_windows(node, &self.window, axis, range, |window| Self { window, ..*self }.into()))
    }
}
