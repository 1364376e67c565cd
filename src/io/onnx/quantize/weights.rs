//! Rounds a weight, with the scales that lose least.

use crate::{Constant, DType, Error, Result, Tensor};

pub(super) const BLOCK: usize = 32;
/// The shares of a block's range that its 16 levels may span. Clipping its ends a little often rounds the rest better.
const SPANS: [f32; 10] = [1.0, 1.06, 1.03, 0.97, 0.94, 0.91, 0.88, 0.84, 0.8, 0.75];
/// No channel counts for less than this share of the mean, since other inputs will come than the samples.
const DAMPING: f32 = 0.01;

pub(super) struct RoundedWeight {
    pub codes: Tensor,
    pub scales: Tensor,
    /// For blocks.
    pub zeros: Option<Tensor>,
    /// The root mean square of what rounding changed, over that of the weight.
    pub error: f32,
}

fn read(weight: &Constant, name: &str) -> Result<Vec<f32>> {
    let numbers = weight.floats(0..weight.len())?;
    match numbers.iter().all(|own| own.is_finite()) {
        true => Ok(numbers),
        false => Err(Error::data(name, "its weight has numbers that are not finite")),
    }
}

fn relative(lost: f64, numbers: &[f32]) -> f32 {
    (lost / numbers.iter().map(|&own| f64::from(own).powi(2)).sum::<f64>().max(f64::MIN_POSITIVE)).sqrt() as f32
}

/// As the file will hold it, and never zero.
fn stored(scale: f32, dtype: DType) -> f32 {
    if dtype == DType::F16 { half::f16::from_f32(scale).to_f32().max(6e-8) } else { scale.max(f32::MIN_POSITIVE) }
}

/// As i8 around zero, with a scale for each index of the first axis, or of a matrix's second.
pub(super) fn by_channels(weight: &Constant, name: &str, axis: usize) -> Result<RoundedWeight> {
    let (numbers, channels) = (read(weight, name)?, weight.shape()[axis]);
    let run = if axis == 0 { numbers.len() / channels } else { 1 };
    let mut scales = vec![0.0_f32; channels];
    for (part, channel) in numbers.chunks(run).zip((0..channels).cycle()) {
        scales[channel] = part.iter().fold(scales[channel], |peak, own| peak.max(own.abs()));
    }
    scales.iter_mut().for_each(|own| *own = stored(*own / 127.0, weight.dtype()));
    let (mut codes, mut lost) = (Vec::with_capacity(numbers.len()), 0.0);
    for (part, &scale) in numbers.chunks(run).zip(scales.iter().cycle()) {
        for number in part {
            let level = (number / scale).round_ties_even().clamp(-127.0, 127.0);
            lost += f64::from(number - level * scale).powi(2);
            codes.push(level as i8);
        }
    }
    let (codes, scales) = (Tensor::new(weight.shape(), codes)?, Tensor::new([channels], scales)?.cast(weight.dtype()));
    Ok(RoundedWeight { codes, scales, zeros: None, error: relative(lost, &numbers) })
}

/// As MatMulNBits takes a matrix whose outputs are along `axis`. An error counts by the `squares` of the input that it meets.
pub(super) fn by_blocks(weight: &Constant, name: &str, axis: usize, squares: Option<&[f32]>) -> Result<RoundedWeight> {
    let (numbers, [outputs, inputs]) = (read(weight, name)?, [axis, 1 - axis].map(|own| weight.shape()[own]));
    let (blocks, steps) = (inputs.div_ceil(BLOCK), if axis == 0 { [inputs, 1] } else { [1, outputs] });
    let mean = squares.map_or(0.0, |all| all.iter().map(|own| own / inputs as f32).sum());
    let importance = |input: usize| {
        squares.filter(|_| mean > 0.0).and_then(|all| all.get(input)).map_or(1.0, |own| own / mean + DAMPING)
    };
    let importance = Vec::from_iter((0..blocks * BLOCK).map(importance));
    let (mut codes, mut scales, mut zeros, mut lost) = (Vec::new(), Vec::new(), Vec::new(), 0.0);
    let in_pairs =
        |codes: &[u8]| Vec::from_iter(codes.chunks(2).map(|pair| pair.iter().rfold(0, |byte, code| byte << 4 | code)));
    for output in 0..outputs {
        let mut row_zeros = Vec::new();
        for (first, importance) in (0..).step_by(BLOCK).zip(importance.as_chunks::<BLOCK>().0) {
            let number =
                |input: usize| if input < inputs { numbers[output * steps[0] + input * steps[1]] } else { 0.0 };
            let block = std::array::from_fn(|place| number(first + place));
            let (scale, zero) = search(&block, importance);
            let scale = stored(scale, weight.dtype());
            let levels = levels(&block, scale, zero);
            lost += f64::from(block.iter().zip(levels).map(|(own, level)| (own - level * scale).powi(2)).sum::<f32>());
            codes.extend(in_pairs(&levels.map(|level| (level + zero) as u8)));
            scales.push(scale);
            row_zeros.push(zero as u8);
        }
        zeros.extend(in_pairs(&row_zeros));
    }
    Ok(RoundedWeight {
        codes: Tensor::new([outputs, blocks, BLOCK / 2], codes)?,
        scales: Tensor::new([outputs, blocks], scales)?.cast(weight.dtype()),
        zeros: Some(Tensor::new([outputs, blocks.div_ceil(2)], zeros)?),
        error: relative(lost, &numbers),
    })
}

fn levels(block: &[f32; BLOCK], scale: f32, zero: f32) -> [f32; BLOCK] {
    // Adding this leaves no bits for a fraction, which rounds without a call for each number.
    const ROUNDING: f32 = 12_582_912.0;
    block.map(|own| (own / scale).clamp(-zero, 15.0 - zero) + ROUNDING - ROUNDING)
}

/// The scale and the zero point. Each span gives the levels, and then the scale that fits those best.
fn search(block: &[f32; BLOCK], importance: &[f32; BLOCK]) -> (f32, f32) {
    let (least, most) = block.iter().fold((0.0_f32, 0.0_f32), |(least, most), &own| (least.min(own), most.max(own)));
    let mut best = (0.0, (1.0, 8.0));
    for span in SPANS {
        let step = ((most / 15.0 - least / 15.0) * span).max(f32::MIN_POSITIVE);
        let zero = (7.5 - (least / 2.0 + most / 2.0) / step).round().clamp(0.0, 15.0);
        let (mut along, mut squares) = (0.0, 0.0);
        for ((own, level), weight) in block.iter().zip(levels(block, step, zero)).zip(importance) {
            (along, squares) = (along + weight * level * (own / step), squares + weight * level * level);
        }
        // What the levels explain of the block, so the more the better.
        let explained = (along * span).powi(2) / squares;
        if explained > best.0 {
            best = (explained, (step * along / squares, zero));
        }
    }
    best.1
}
