//! Spectra, and their windows and filters.

use super::prelude::*;
use crate::ops::{Fourier, Taper, check_table};

pub(super) const TABLE: &[Operator] = &[
    one("DFT", "axis inverse onesided", spectrum).in_f32(),
    one("STFT", "onesided", short_time_spectrum).in_f32(),
    one("HannWindow", "output_datatype periodic", |c| window(c, Taper::Hann.weights())),
    one("BlackmanWindow", "output_datatype periodic", |c| window(c, Taper::Blackman.weights())),
    one("HammingWindow", "alpha beta output_datatype periodic", |c| match c.opset {
        ..29 if c.maybe_float("alpha")?.or(c.maybe_float("beta")?).is_some() => invalid("alpha and beta need opset 29"),
        ..29 => window(c, [25.0 / 46.0, 21.0 / 46.0, 0.0]),
        _ => window(c, [c.float("alpha", 0.54)?.into(), c.float("beta", 0.46)?.into(), 0.0]),
    }),
    one("MelWeightMatrix", "output_datatype", mel_filters),
];

fn size_at(c: &Call<'_, '_>, input: usize) -> Outcome<usize> {
    size(c.read_one(c.input(input)?)?.int())
}

/// The shape of real or complex floats.
fn signal_shape(x: Value<'_>) -> Outcome<Vec<usize>> {
    match shape_of(x, 2)? {
        shape if x.dtype().is_float() && matches!(shape[..], [.., 1 | 2]) => Ok(shape),
        shape => invalid(format!("it takes floats with a last axis of 1 or 2, not {} {shape:?}", x.dtype())),
    }
}

fn spectrum<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (x, shape) = (c.x()?, signal_shape(c.x()?)?);
    let named =
        if c.has(2) { c.read_one(c.input(2)?)?.int() } else { c.int("axis", if c.opset < 20 { 1 } else { -2 })? };
    let axis = crate::io::onnx::call::axis(x, named)? as usize;
    if axis + 1 == shape.len() {
        return invalid(format!("axis {named} of {shape:?} holds the real and imaginary parts"));
    }
    let (kind, whole) = match (c.flag("inverse")?, c.flag("onesided")?) {
        (false, false) => (Fourier::Forward, shape[axis]),
        (false, true) => (Fourier::FromReal, shape[axis]),
        (true, false) => (Fourier::Inverse, shape[axis]),
        (true, true) => (Fourier::ToReal, 2 * shape[axis].saturating_sub(1)),
    };
    Ok(x.dft(kind, axis, if c.has(1) { size_at(c, 1)? } else { whole })?)
}

fn short_time_spectrum<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    // PyTorch leaves out a real signal's last axis.
    let (signal, window) = (if c.x()?.rank() == 2 { c.x()?.unsqueeze(-1) } else { c.x()? }, c.optional(2)?);
    let &[_, samples, _] = &signal_shape(signal)?[..] else { return invalid("its signal has more than three axes") };
    let frame = if c.has(3) { size_at(c, 3)? } else { window.map_or(samples, Value::len) };
    let frames = signal.frames(1, frame, size_at(c, 1)?);
    let windowed = window.map_or(frames, |window| frames * window.reshape([frame, 1]));
    c.g.validate()?;
    Ok(windowed.dft(if c.int("onesided", 1)? != 0 { Fourier::FromReal } else { Fourier::Forward }, 2, frame)?)
}

fn window<'g>(c: &Call<'_, 'g>, weights: [f64; 3]) -> Outcome<Value<'g>> {
    let window = c.g.sum_of_cosines(weights, size_at(c, 0)?, c.int("periodic", 1)? != 0)?;
    Ok(window.cast(c.dtype("output_datatype", DType::F32)?))
}

/// ONNX's triangles have their corners on whole bins.
fn mel_filters<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (bands, frame, sample_rate) = (size_at(c, 0)?, size_at(c, 1)?, size_at(c, 2)?);
    let mel = |input| Outcome::Ok((c.read_one(c.input(input)?)?.float() / 700.0).ln_1p());
    let (bins, low, high) = (frame / 2 + 1, mel(3)?, mel(4)?);
    check_table(&[bins, bands])?;
    let corner = |number: usize| {
        let hertz = 700.0 * (low + (high - low) * number as f64 / (bands + 2) as f64).exp_m1();
        ((frame + 1) as f64 * hertz / sample_rate as f64).floor()
    };
    let corners: Vec<f64> = (0..bands + 2).map(corner).collect();
    if !corners.is_sorted() || corners[0] < 0.0 || corners[bands + 1] > bins as f64 {
        return invalid(format!("its edges must rise from 0 Hz to half of the sample rate of {sample_rate} Hz"));
    }
    let weight = |index: usize| {
        let (bin, corners) = ((index / bands) as f64, &corners[index % bands..]);
        let foot = corners[if bin < corners[1] { 0 } else { 2 }];
        Scalar::Float(if bin == corners[1] {
            1.0
        } else {
            (1.0 - ((bin - corners[1]) / (foot - corners[1])).abs()).max(0.0)
        })
    };
    let filters = c.g.table(DType::F32, (0..bins * bands).map(weight)).reshape([bins, bands]);
    Ok(filters.cast(c.dtype("output_datatype", DType::F32)?))
}
