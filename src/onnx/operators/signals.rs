//! Spectra.

use std::f64::consts::TAU;

use super::{Operator, one};
use crate::graph::{Value, Window};
use crate::onnx::call::{Call, shape_of, size};
use crate::onnx::fault::{Outcome, invalid, unsupported};
use crate::tensor::{DType, Scalar};

pub(super) const TABLE: &[Operator] = &[one("STFT", "onesided", short_time_spectrum).in_f32()];

/// The work and the filters grow with its square.
const LONGEST_FRAME: usize = 4096;

/// A convolution with a cosine and a sine for each frequency.
fn short_time_spectrum<'g>(c: &Call<'_, 'g>) -> Outcome<Value<'g>> {
    let (signal, shape, window) = (c.x()?, shape_of(c.x()?, 2)?, c.optional(2)?);
    let step = size(c.read_one(c.input(1)?)?.int())?;
    let frame = if c.has(3) { size(c.read_one(c.input(3)?)?.int())? } else { window.map_or(shape[1], Value::len) };
    if signal.len() != shape[0] * shape[1] || frame > LONGEST_FRAME {
        return unsupported(format!("STFT of a complex signal, or of frames of more than {LONGEST_FRAME}"));
    }
    if frame == 0 {
        return invalid("its frames are empty");
    }
    let bins = if c.int("onesided", 1)? != 0 { frame / 2 + 1 } else { frame };
    let turn = |at: usize| (TAU * at as f64 / frame as f64).sin_cos();
    let circle =
        c.g.table(DType::F32, (0..frame).map(turn).flat_map(|(sine, cosine)| [cosine, -sine]).map(Scalar::Float));
    let waves =
        circle.reshape([frame, 2]).gather(0, c.g.arange(bins).unsqueeze(1) * c.g.arange(frame) % frame).transpose(1, 2);
    let filters = window.map_or(waves, |window| waves * window).reshape([2 * bins, 1, frame]);
    let spectra = signal.reshape([shape[0], 1, shape[1]]).conv(filters, &Window::default().stride([step]));
    Ok(spectra.transpose(1, 2).reshape([shape[0], spectra.dim(2), bins, 2]))
}
