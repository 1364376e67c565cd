//! What a spectrogram is made of: frames, their windows, and mel filters.

use std::f64::consts::TAU;

use super::generators::check_table;
use crate::ir::{Checked, Graph, Takes, Value};
use crate::tensor::{DType, Scalar};

/// The shape of a [window](Graph::taper).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Taper {
    /// `0.5 - 0.5 cos(x)`.
    Hann,
    /// `0.54 - 0.46 cos(x)`.
    Hamming,
    /// `0.42 - 0.5 cos(x) + 0.08 cos(2x)`.
    Blackman,
}

impl Taper {
    pub(crate) fn weights(self) -> [f64; 3] {
        match self {
            Self::Hann => [0.5, 0.5, 0.0],
            Self::Hamming => [0.54, 0.46, 0.0],
            Self::Blackman => [0.42, 0.5, 0.08],
        }
    }
}

/// A bank of triangular filters, for [`Graph::mel_filters`]. The defaults are librosa's, which Whisper uses.
#[derive(Clone, Debug)]
pub struct Mel {
    bands: usize,
    sample_rate: f64,
    range: [f64; 2],
    is_htk: bool,
    is_normalized: bool,
}

impl Mel {
    /// So many bands, from 0 Hz up to half of the sample rate.
    pub fn new(bands: usize, sample_rate: f32) -> Self {
        let sample_rate = f64::from(sample_rate);
        Self { bands, sample_rate, range: [0.0, sample_rate / 2.0], is_htk: false, is_normalized: true }
    }

    /// Where the first band starts and the last one ends, in Hz.
    #[must_use]
    pub fn range(self, low: f32, high: f32) -> Self {
        Self { range: [low, high].map(f64::from), ..self }
    }

    /// Spaces the bands by HTK's scale, as torchaudio does, in place of Slaney's.
    #[must_use]
    pub fn htk(self, is_htk: bool) -> Self {
        Self { is_htk, ..self }
    }

    /// Whether each triangle has an area of 1, as it does by default, or else a height of 1.
    #[must_use]
    pub fn normalized(self, is_normalized: bool) -> Self {
        Self { is_normalized, ..self }
    }

    /// The frequency that is a share of the way through the range, by the mel scale.
    fn frequency(&self, share: f64) -> f64 {
        // Slaney's scale is linear up to 1 kHz, where it is 15, and from there gains 27 for each factor of 6.4.
        let octaves = 6.4_f64.ln() / 27.0;
        let [low, high] = self.range.map(|hertz| match hertz {
            _ if self.is_htk => (hertz / 700.0).ln_1p(),
            ..1000.0 => hertz * 0.015,
            _ => 15.0 + (hertz / 1000.0).ln() / octaves,
        });
        match low + (high - low) * share {
            mel if self.is_htk => 700.0 * mel.exp_m1(),
            mel @ ..15.0 => mel / 0.015,
            mel => 1000.0 * ((mel - 15.0) * octaves).exp(),
        }
    }
}

impl Graph {
    /// An f32 window of `len` points. A periodic one is for spectra, and is what PyTorch makes by default. The
    /// other kind is symmetric, as numpy's are.
    #[track_caller]
    pub fn taper(&self, taper: Taper, len: usize, periodic: bool) -> Value<'_> {
        let weights = if len == 1 { [1.0, 0.0, 0.0] } else { taper.weights() };
        self.compose("taper", &[], || Ok([self.sum_of_cosines(weights, len, periodic)?]))[0]
    }

    pub(crate) fn sum_of_cosines(&self, [a, b, c]: [f64; 3], len: usize, periodic: bool) -> Checked<Value<'_>> {
        check_table(&[len])?;
        let step = TAU / len.saturating_sub(usize::from(!periodic)).max(1) as f64;
        let value = |at: usize| a - b * (step * at as f64).cos() + c * (2.0 * step * at as f64).cos();
        Ok(self.table(DType::F32, (0..len).map(value).map(Scalar::Float)))
    }

    /// The f32 matrix `[frame / 2 + 1, bands]`, which takes the spectrum of a frame of samples to its mel bands.
    #[track_caller]
    pub fn mel_filters(&self, frame: usize, mel: &Mel) -> Value<'_> {
        self.compose("mel_filters", &[], || {
            let (&Mel { bands, sample_rate, range: [low, high], .. }, bins) = (mel, frame / 2 + 1);
            if frame == 0 || !(sample_rate > 0.0 && sample_rate.is_finite()) {
                return Err(format!("a frame of {frame} samples at {sample_rate} Hz has no spectrum"));
            }
            if !(low >= 0.0 && low < high && high <= sample_rate / 2.0) {
                return Err(format!("{low} to {high} Hz is not a range within 0 to {} Hz", sample_rate / 2.0));
            }
            check_table(&[bins, bands])?;
            let edges: Vec<f64> = (0..bands + 2).map(|edge| mel.frequency(edge as f64 / (bands + 1) as f64)).collect();
            let weight = |index: usize| {
                let (hertz, edges) = ((index / bands) as f64 * sample_rate / frame as f64, &edges[index % bands..]);
                let height = if mel.is_normalized { 2.0 / (edges[2] - edges[0]) } else { 1.0 };
                let [rising, falling] = [0, 2].map(|foot| (hertz - edges[foot]) / (edges[1] - edges[foot]));
                Scalar::Float(height * rising.min(falling).max(0.0))
            };
            Ok([self.table(DType::F32, (0..bins * bands).map(weight)).reshape([bins, bands])])
        })[0]
    }
}

/// # Spectrograms
impl Value<'_> {
    /// The short-time Fourier transform of real `[.., samples]`, as `[.., frames, bins, 2]`.
    ///
    /// A frame is as long as `window`, starts `hop` samples after the last, and has [`rfft`](Self::rfft)'s bins.
    /// To centre the frames, as PyTorch and librosa do, first [pad](Self::pad) each end by half of a frame.
    #[track_caller]
    pub fn stft(self, window: Self, hop: usize) -> Self {
        self.compose("stft", &[window], || {
            [self, window].into_iter().try_for_each(|x| Takes::Floats.check(&x.of()))?;
            let (&[len], Some(axis)) = (&window.shape()[..], self.rank().checked_sub(1)) else {
                return Err(format!("it takes samples and a vector, not {:?} and {:?}", self.shape(), window.shape()));
            };
            let frames = self.frames(axis, len, hop).cast(DType::F32) * window.cast(DType::F32);
            Ok(frames.rfft(-1).cast(self.dtype()))
        })
    }
}
