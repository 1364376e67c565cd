//! Changes a stream's sample rate, with rubato.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler as _, SincInterpolationParameters, SincInterpolationType};

use crate::error::{Error, Result};

const BLOCK: usize = 4096;

pub(super) struct Resampler {
    /// That of its input.
    pub rate: u32,
    /// None if the rates are the same.
    filter: Option<Async<f32>>,
    /// Less than a block.
    waiting: Vec<f32>,
    /// The filter's first samples, which are from before the start.
    delay: usize,
    taken: u64,
    given: u64,
}

impl Resampler {
    pub fn new(rate: u32, wanted: u32) -> Result<Self> {
        let sinc = SincInterpolationParameters::default().interpolation(SincInterpolationType::Linear);
        let filter = || Async::new_sinc(f64::from(wanted) / f64::from(rate), 1.0, &sinc, BLOCK, 1, FixedAsync::Input);
        let filter = (rate != wanted).then(filter).transpose().map_err(Error::custom)?;
        let delay = filter.as_ref().map_or(0, Async::output_delay);
        Ok(Self { rate, filter, waiting: Vec::new(), delay, taken: 0, given: 0 })
    }

    /// Gives what is ready of the output.
    pub fn push(&mut self, samples: Vec<f32>) -> Result<Vec<f32>> {
        let Some(filter) = &mut self.filter else { return Ok(samples) };
        self.taken += samples.len() as u64;
        self.waiting.extend(samples);
        let mut output = Vec::new();
        for block in self.waiting.chunks_exact(BLOCK) {
            let block = InterleavedSlice::new(block, 1, BLOCK).map_err(Error::custom)?;
            output.extend(filter.process(&block, None).map_err(Error::custom)?.take_data());
        }
        self.waiting.drain(..self.waiting.len() / BLOCK * BLOCK);
        self.delay -= output.drain(..self.delay.min(output.len())).len();
        self.given += output.len() as u64;
        Ok(output)
    }

    /// Gives the rest.
    pub fn finish(mut self) -> Result<Vec<f32>> {
        let ratio = self.filter.as_ref().map_or(0.0, Async::resample_ratio);
        let missing = ((self.taken as f64 * ratio).round() as u64).saturating_sub(self.given);
        let mut rest = self.push(vec![0.0; 2 * BLOCK])?;
        rest.truncate(missing as usize);
        Ok(rest)
    }
}
