//! Sound of any length, as one channel at the rate that a model wants.

#[cfg(not(target_family = "wasm"))]
mod decoding;
mod resampling;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::{fmt, iter};

use self::resampling::Resampler;
use crate::error::{Error, Result};

/// In Hz. No recording is outside of these.
const RATES: RangeInclusive<u32> = 1000..=768_000;

/// Floats may go past 1, even to the range of 32-bit integers.
const LOUDEST: f32 = 3e9;

/// A recording, or a stream of samples. It is decoded as it is read, so its length takes no memory.
pub struct Audio {
    /// For messages.
    name: PathBuf,
    chunks: Box<dyn Iterator<Item = Result<Chunk>> + Send>,
    seconds: Option<f64>,
}

/// Some samples of one channel.
struct Chunk {
    samples: Vec<f32>,
    rate: u32,
}

impl Audio {
    /// A WAV, MP3, FLAC, Ogg Vorbis or M4A file, whatever its name. Its channels are averaged.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let path = path.as_ref();
        decoding::open(path.into(), Box::new(std::fs::File::open(path).map_err(|error| Error::file(path, error))?))
    }

    /// Such a file that is in memory.
    #[cfg(not(target_family = "wasm"))]
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        decoding::open("audio".into(), Box::new(std::io::Cursor::new(bytes)))
    }

    /// One channel, from −1 to 1, with `rate` samples in a second.
    pub fn from_samples(samples: impl Into<Vec<f32>>, rate: u32) -> Self {
        let (samples, step) = (samples.into(), rate.max(1) as usize);
        let seconds = samples.len() as f64 / step as f64;
        let starts = (0..samples.len()).step_by(step);
        let chunks = starts.map(move |start| samples[start..].iter().take(step).copied().collect());
        Self::from_chunks(chunks, rate).lasting(seconds)
    }

    /// The same, in pieces of any length, as they come from a microphone.
    pub fn from_chunks(chunks: impl IntoIterator<Item = Vec<f32>, IntoIter: Send + 'static>, rate: u32) -> Self {
        let chunks = Box::new(chunks.into_iter().map(move |samples| Ok(Chunk { samples, rate })));
        Self { name: "audio".into(), chunks, seconds: None }
    }

    /// Says how long a stream will be, for reports of progress.
    #[must_use]
    pub fn lasting(self, seconds: f64) -> Self {
        Self { seconds: Some(seconds), ..self }
    }

    /// Its length, if that is known before it is read.
    pub fn seconds(&self) -> Option<f64> {
        self.seconds
    }

    /// Its samples at `rate`, in pieces of any length.
    pub fn resampled(mut self, rate: u32) -> impl Iterator<Item = Result<Vec<f32>>> + Send {
        let mut current: Option<Resampler> = None;
        iter::from_fn(move || {
            let Some(chunk) = self.chunks.next() else { return current.take().map(Resampler::finish) };
            Some(chunk.and_then(|chunk| {
                if let Some(odd) = [chunk.rate, rate].into_iter().find(|own| !RATES.contains(own)) {
                    let (least, most) = RATES.into_inner();
                    return Err(Error::file(&self.name, format!("a rate of {odd} Hz is not from {least} to {most}")));
                }
                if let Some(odd) = chunk.samples.iter().find(|own| !(-LOUDEST..=LOUDEST).contains(*own)) {
                    return Err(Error::file(&self.name, format!("one of its samples is {odd:e}, which is no sound")));
                }
                // Recordings that were joined into one file may differ in their rates.
                let ended = current.take_if(|own| own.rate != chunk.rate);
                let mut samples = ended.map_or(Ok(Vec::new()), Resampler::finish)?;
                let resampler = current.take().map_or_else(|| Resampler::new(chunk.rate, rate), Ok)?;
                samples.extend(current.insert(resampler).push(chunk.samples)?);
                Ok(samples)
            }))
        })
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Audio({})", self.name.display())
    }
}

#[test]
fn a_tone_keeps_its_length_and_its_phase_at_any_rate() {
    let tone = |rate: u32| (0..2 * rate).map(move |at| (at as f64 / rate as f64 * 1000.0).sin() as f32);
    for rate in [8000, 11_025, 16_000, 44_100, 48_000, 44_101, 192_000] {
        let pieces: Result<Vec<_>> = Audio::from_samples(Vec::from_iter(tone(rate)), rate).resampled(16_000).collect();
        let samples = pieces.unwrap().concat();
        let errors = samples.iter().zip(tone(16_000)).map(|(own, expected)| (own - expected).abs());
        // The delay is taken out to the nearest sample, or to that of the slower rate.
        let worst = errors.skip(400).take(31_000).fold(0.0, f32::max);
        assert!(samples.len() == 32_000 && worst < 0.15, "{rate} Hz: {} samples, off by {worst}", samples.len());
    }
}
