//! Convolution and pooling.

use super::prelude::*;
use super::products;
use crate::ops::{Border, Interpolation, Span};
use crate::tensor::DType::{F32, I32, I64};

pub(super) const CONV: &str = "auto_pad dilations group kernel_shape pads strides";

pub(super) const TABLE: &[Operator] = &[
    one("Conv", CONV, |c| with_bias(c, conv(c, c.x()?, c.input(1)?)?, 2)),
    one(
        "com.microsoft.FusedConv",
        "auto_pad dilations group kernel_shape pads strides activation activation_params",
        fused_conv,
    ),
    one(
        "ConvTranspose",
        "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        conv_transpose,
    ),
    one("DeformConv", "dilations group kernel_shape offset_group pads strides", deformable_conv).in_f32(),
    many("CausalConvWithState", "activation dilation", causal_conv),
    many("com.microsoft.CausalConvWithState", "activation channels_last dilation ndim", |c| {
        if c.int("ndim", 1)? != 1 || c.flag("channels_last")? {
            return unsupported("CausalConvWithState over several axes, or with its channels last");
        }
        causal_conv(c)
    }),
    many("MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool),
    one("AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", |c| {
        average_pool(c, c.x()?)
    }),
    one("LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", |c| {
        let (taps, p) = (kernel(c)?, c.int("p", 2)?);
        Ok(c.x()?.abs().pow(p).sum_pool(&taps, &windows(c, c.x()?, &taps)?.1).pow(1.0 / p as f64))
    })
    .in_f32(),
    one("MaxUnpool", "kernel_shape pads strides", max_unpool),
    one("Col2Im", "dilations pads strides", columns_to_image),
];

fn kernel(c: &Call<'_, '_>) -> Outcome<Vec<usize>> {
    sizes(&c.ints("kernel_shape")?.unwrap_or_default())
}

/// The strides, dilations and pads, as they are written.
fn written(c: &Call<'_, '_>, axes: usize) -> Outcome<Window> {
    let list = |name: &str, default: i64, len: usize| match c
        .ints(name)?
        .filter(|list| !list.is_empty())
        .unwrap_or(vec![default; len])
    {
        list if list.len() == len => sizes(&list),
        list => invalid(format!("its {name} {list:?} do not suit a window of {axes} axes")),
    };
    let pads = list("pads", 0, 2 * axes)?;
    Ok(Window::default()
        .stride(list("strides", 1, axes)?)
        .dilation(list("dilations", 1, axes)?)
        .uneven_padding(&pads[..axes], &pads[axes..]))
}

fn auto_pad(c: &Call<'_, '_>) -> Outcome<&'static str> {
    c.choice("auto_pad", &["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"])
}

/// The padding before and after, with any odd element where `auto_pad` puts it.
fn shared_out(total: isize, auto_pad: &str) -> (isize, isize) {
    let less = total.div_euclid(2);
    if auto_pad == "SAME_UPPER" { (less, total - less) } else { (total - less, less) }
}

/// The window with its padding, and the same with what `ceil_mode` adds after that.
fn windows(c: &Call<'_, '_>, x: Value<'_>, taps: &[usize]) -> Outcome<(Window, Window)> {
    let (mut padded, shape, auto_pad) = (written(c, taps.len())?, shape_of(x, taps.len() + 2)?, auto_pad(c)?);
    let mut extended = padded.clone();
    for (axis, (along, after)) in padded.axes(taps)?.into_iter().enumerate() {
        let (size, stride, reach) = (shape[2 + axis], along.stride as isize, along.reach() as isize);
        let (before, after) = match auto_pad {
            "VALID" => (0, 0),
            "NOTSET" | "" => (along.before, after),
            _ => shared_out(
                ((size.div_ceil(along.stride) as isize - 1) * stride + reach - size as isize).max(0),
                auto_pad,
            ),
        };
        // A last window that hangs over the end counts if it starts before the padding does.
        let room = size as isize + before + after - reach;
        let short = (-room).rem_euclid(stride);
        let extra = if c.flag("ceil_mode")? && room + short < size as isize + before { short } else { 0 };
        (padded.before[axis], padded.after[axis]) = (before, after);
        (extended.before[axis], extended.after[axis]) = (before, after + extra);
    }
    Ok((padded, extended))
}

pub(super) fn with_bias<'g>(c: &Call<'_, 'g>, x: Value<'g>, index: usize) -> Outcome<Value<'g>> {
    Ok(c.optional(index)?.map_or(x, |bias| x + bias.reshape([x.dim(1)]).along(1, x.rank())))
}

fn conv<'g>(c: &Call<'_, 'g>, x: Value<'g>, weight: Value<'g>) -> Outcome<Value<'g>> {
    products::conv(c, x, weight, &conv_window(c, x, weight)?)
}

pub(super) fn conv_window(c: &Call<'_, '_>, x: Value<'_>, weight: Value<'_>) -> Outcome<Window> {
    let (filter, groups) = (shape_of(weight, 3)?, size(c.int("group", 1)?)?);
    if filter[1].saturating_mul(groups) != x.dim(1) {
        return invalid(format!(
            "a weight of {filter:?} in {groups} groups does not suit the channels of {:?}",
            x.shape()
        ));
    }
    Ok(windows(c, x, &filter[2..])?.0)
}

/// One tap at a time, since the samples of all at once would be that many times the image.
fn deformable_conv<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    const MOST_TAPS: usize = 4096;
    let ([x, weight, offsets], groups) = (c.first()?, size(c.int("offset_group", 1)?)?.max(1));
    let (shape, filter) = (shape_of(x, 3)?, shape_of(weight, 3)?);
    let ((window, places), taps) =
        (written(c, filter.len() - 2)?.over(&shape, &filter[2..])?, checked_len(&filter[2..])?);
    if !(1..=MOST_TAPS).contains(&taps) {
        return unsupported(format!("DeformConv with {taps} taps"));
    }
    let (images, axes) = (shape[0].saturating_mul(groups), places.len());
    let grouped = x.reshape([&[images, shape[1] / groups], &shape[2..]].concat());
    let offsets = offsets.cast(F32).reshape([&[images, taps, axes], &places[..]].concat());
    let masks = c.optional(4)?.map(|own| own.reshape([&[images, taps], &places[..]].concat()));
    let mut sum = None;
    for tap in 0..taps {
        let (mut rest, mut coordinates, mut own) = (tap, Vec::new(), weight);
        for axis in (0..axes).rev() {
            let (along, place) = (window[axis], rest % window[axis].taps);
            let plain = (c.g.arange(places[axis]) * along.stride + along.position(0, place) as i64).cast(F32);
            let at = plain.along(1 + axis, 1 + axes) + offsets.at(1, tap).at(1, axis);
            coordinates.push(at.unsqueeze(-1));
            (rest, own) = (rest / along.taps, own.slice(2 + axis as isize, place..=place));
        }
        let samples = grouped.sample(c.g.concat(-1, coordinates), Interpolation::Linear, Border::Zeros, Span::Pixels);
        let samples = masks.map_or(samples, |all| samples * all.slice(1, tap..=tap));
        let term = samples.reshape([&shape[..2], &places[..]].concat()).conv(own, &Window::default());
        sum = Some(sum.map_or(term, |sum| sum + term));
    }
    with_bias(c, sum.unwrap_or(x), 3)
}

fn fused_conv<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let x = c.plus(with_bias(c, conv(c, c.x()?, c.input(1)?)?, 2)?, 3)?;
    Ok(match (c.maybe_text("activation")?, &c.floats("activation_params")?.unwrap_or_default()[..]) {
        (None, _) => x,
        (Some("Relu"), _) => x.relu(),
        (Some("Tanh"), _) => x.tanh(),
        (Some("Sigmoid"), _) => x.sigmoid(),
        (Some("LeakyRelu"), &[slope]) => x.leaky_relu(slope),
        (Some("Clip"), &[low, high]) => x.clamp(low, high),
        (Some("HardSigmoid"), &[alpha, beta]) => (x * alpha + beta).clamp(0.0, 1.0),
        (Some(other), _) => return unsupported(format!("FusedConv with the activation {other:?}")),
    })
}

fn conv_transpose<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let [x, weight] = c.first()?;
    let (taps, auto_pad) = (&shape_of(weight, 3)?[2..], auto_pad(c)?);
    let (mut window, shape) = (written(c, taps.len())?, shape_of(x, taps.len() + 2)?);
    let from_the_end = |name, axis: usize| {
        Outcome::Ok(c.ints(name)?.and_then(|list| list.into_iter().nth_back(taps.len() - 1 - axis)).map(signed))
    };
    for (axis, (along, after)) in window.axes(taps)?.into_iter().enumerate() {
        let (size, stride, extra) =
            (shape[2 + axis] as isize, along.stride as isize, from_the_end("output_padding", axis)?.unwrap_or(0));
        let whole = (size - 1) * stride + along.reach() as isize + extra;
        let (before, after) =
            match from_the_end("output_shape", axis)?.or(auto_pad.starts_with("SAME").then_some(size * stride)) {
                Some(wanted) if wanted > whole => (0, whole - wanted),
                Some(wanted) => shared_out(whole - wanted, auto_pad),
                None => (along.before, after),
            };
        (window.before[axis], window.after[axis]) = (before, after - extra);
    }
    with_bias(c, x.conv_transpose(weight, size(c.int("group", 1)?)?, &window), 2)
}

fn causal_conv<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let ([x, weight], dilation) = (c.first()?, size(c.int("dilation", 1)?)?);
    let ([_, _, length], [_, _, taps]) = (dims(x)?, dims(weight)?);
    let history = taps.saturating_sub(1).saturating_mul(dilation);
    let whole = c.optional(3)?.map_or(x.pad(2, history, 0, Border::Zeros), |past| c.g.concat(2, [past, x]));
    let result =
        if length == 0 { x } else { with_bias(c, whole.conv(weight, &Window::default().dilation([dilation])), 2)? };
    let is_plain = c.choice("activation", &["none", "silu", "swish"])? == "none";
    Ok(vec![if is_plain { result } else { result.silu() }, whole.slice(2, length..)])
}

pub(super) fn average_pool<'g>(c: &Call<'_, 'g>, x: Value<'g>) -> Outcome<Value<'g>> {
    let taps = kernel(c)?;
    let (padded, extended) = windows(c, x, &taps)?;
    let (counts_padding, is_dilated) =
        (c.flag("count_include_pad")?, padded.axes(&taps)?.iter().any(|(along, _)| along.dilation > 1));
    // ONNX's tests count what hangs over the padding here, and ONNX Runtime does not.
    if counts_padding && is_dilated && padded.after != extended.after {
        return unsupported("count_include_pad with both dilations and ceil_mode, on which engines disagree");
    }
    Ok(x.average_pool_counting(&taps, &extended, &if counts_padding { padded } else { Window::default() }))
}

fn max_pool<'g>(c: &Call<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let (x, taps) = (c.x()?, kernel(c)?);
    let window = windows(c, x, &taps)?.1;
    let largest = x.max_pool(&taps, &window);
    if !c.wants(1) {
        return Ok(vec![largest]);
    }
    // Numbers the elements, and takes the first in each window that holds its largest value.
    let (shape, numbers) = (x.shape(), c.g.arange(x.len()));
    let numbers = if c.flag("storage_order")? {
        let order: Vec<isize> = (0..2).chain((2..shape.len() as isize).rev()).collect();
        numbers.reshape(order.iter().map(|&axis| shape[axis as usize]).collect::<Vec<_>>()).permute(order)
    } else {
        numbers.reshape(&shape)
    };
    let (values, numbers) = (
        unfold(x, c.g.number(x.dtype(), 0.0), &taps, &window)?,
        unfold(numbers, c.g.number(I32, -1.0), &taps, &window)?,
    );
    let first = (numbers.greater_equal(0) & values.equal(largest.unsqueeze(-1))).argmax(-1);
    Ok(vec![largest, numbers.gather_along(-1, first.unsqueeze(-1)).squeeze(-1).cast(I64)])
}

/// `[batch, channels, windows.., taps]`, with `fill` for the padding.
fn unfold<'g>(x: Value<'g>, fill: Value<'g>, taps: &[usize], window: &Window) -> Outcome<Value<'g>> {
    let (window_axes, positions) = window.over(&x.shape(), taps)?;
    let leading = [&x.shape()[..2], &positions].concat();
    checked_len(&[&leading, taps].concat())?;
    let padded = (0..taps.len()).fold(x, |x, axis| {
        x.pad_with(2 + axis as isize, window.before[axis] as usize, window.after[axis] as usize, fill)
    });
    let unfolded = |x: Value<'g>, (axis, along)| {
        x.view("unfold", |_| Ok(View::Unfold(axis, along))).move_axis(axis as isize + 1, -1)
    };
    let patches = (2..).zip(window_axes).fold(padded, unfolded);
    Ok(patches.reshape([leading, vec![taps.iter().product()]].concat()))
}

fn max_unpool<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([x, indices], taps) = (c.first()?, kernel(c)?);
    let mut shape = shape_of(x, taps.len() + 2)?;
    for (axis, (along, after)) in written(c, taps.len())?.axes(&taps)?.into_iter().enumerate() {
        shape[2 + axis] = size(
            (shape[2 + axis] as i64 - 1) * along.stride as i64 + (along.taps as isize - along.before - after) as i64,
        )?;
    }
    let shape = if c.has(2) { sizes(&c.read_ints(2)?)? } else { shape };
    Ok(c.g
        .zeros(x.dtype(), [checked_len(&shape)?])
        .scatter(0, indices.reshape([x.len()]), x.reshape([x.len()]))
        .reshape(shape))
}

/// A transposed convolution whose weight puts each row of the columns at its own tap.
fn columns_to_image<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let ([batch, rows, _], image, block) = (dims(c.x()?)?, sizes(&c.read_ints(1)?)?, sizes(&c.read_ints(2)?)?);
    let mut window = written(c, block.len())?;
    let (window_axes, positions) = window.over(&[&[1, 1], &image[..]].concat(), &block)?;
    for (axis, along) in window_axes.into_iter().enumerate() {
        window.after[axis] = along.position(positions[axis] - 1, along.taps - 1) + 1 - image[axis] as isize;
    }
    let taps = checked_len(&block)?;
    let identity =
        c.g.arange(taps)
            .unsqueeze(1)
            .equal(c.g.arange(taps))
            .cast(c.x()?.dtype())
            .reshape([&[taps, 1], &block[..]].concat());
    let columns = c.x()?.reshape([&[batch * (rows / taps), taps], &positions[..]].concat());
    Ok(columns.conv_transpose(identity, 1, &window).reshape([&[batch, rows / taps], &image[..]].concat()))
}
