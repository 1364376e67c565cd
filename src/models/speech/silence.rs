//! Finds where a window may have speech. Whisper invents words for silence and for steady noise, so it is not given those.

use std::ops::Range;

use super::RATE;

/// About a syllable.
const FRAME: usize = RATE / 10;
/// How much more power than most others some frame must have. Noise alone stays below that, and speech that does is lost in it.
const PEAK: f32 = 3.0;
/// How much more than the quietest one a frame must then have to count.
const RISE: f32 = 1.6;
/// That of the last two bits of a 16-bit recording.
const LEAST_POWER: f32 = 2e-9;

/// From the first frame that stands out to the last one.
pub(super) fn sound(samples: &[f32]) -> Option<Range<usize>> {
    // The differences of neighbours show speech that a hum would drown.
    let powers = |own: &[f32]| {
        let sums = own.windows(2).fold([0.0; 2], |[a, b], x| [a + x[1] * x[1], b + (x[1] - x[0]) * (x[1] - x[0])]);
        sums.map(|sum: f32| sum / own.len() as f32)
    };
    let frames = Vec::from_iter(samples.chunks_exact(FRAME).map(powers));
    // A microphone may start with zeros, so neither those nor the quietest of the rest say how loud its noise is.
    let has_peak = |kind: usize| {
        let mut own = Vec::from_iter(frames.iter().map(|own| own[kind]).filter(|&own| own > LEAST_POWER));
        own.sort_by(f32::total_cmp);
        own.last().is_some_and(|&loudest| own.len() < 4 || loudest > PEAK * own[own.len() / 4])
    };
    (0..2).find(|&kind| has_peak(kind))?;
    let quietest = [0, 1].map(|kind| frames.iter().map(|own| own[kind]).fold(f32::MAX, f32::min));
    let stands_out = |own: &[f32; 2]| (0..2).any(|kind| own[kind] > (RISE * quietest[kind]).max(LEAST_POWER));
    Some(frames.iter().position(stands_out)? * FRAME..(frames.iter().rposition(stands_out)? + 1) * FRAME)
}

#[test]
fn steady_noise_is_no_sound_but_a_quiet_tone_in_it_is() {
    let mut random = fastrand::Rng::with_seed(1);
    let hum = |at: usize| (at as f32 * std::f32::consts::TAU * 50.0 / RATE as f32).sin() * 0.3;
    let mut samples = Vec::from_iter((0..30 * RATE).map(|at| hum(at) + (random.f32() - 0.5) * 0.01));
    assert_eq!([sound(&samples), sound(&[0.0; RATE]), sound(&[0.5])], [None, None, None]);
    assert_eq!(sound(&[&[0.0; RATE / 4], &samples[..]].concat()), None);
    (5 * RATE..6 * RATE).for_each(|at| samples[at] += (at as f32 * 0.5).sin() * 0.03);
    assert_eq!(sound(&samples), Some(5 * RATE..6 * RATE));
}
