//! Rotary position embeddings: how fast each pair of a head's numbers rotates from token to token.

use std::f64::consts::TAU;

#[derive(Clone, Debug)]
pub(in crate::models) struct RopeConfig {
    pub head_dim: usize,
    /// In radians. Pairs past the last do not rotate.
    pub frequencies: Vec<f64>,
    /// What each rotated pair is multiplied by.
    pub amplitude: f64,
    /// Whether a pair is two neighbours. Otherwise it has a number from each half of those that rotate.
    pub is_interleaved: bool,
    /// The tokens that it was trained on, before any scaling.
    pub original_context: f64,
    /// LongRoPE's divisor for each frequency: in a context of up to the original, and in a longer one.
    pub divisors: Option<[Vec<f64>; 2]>,
    base: f64,
}

/// The settings of YaRN (Peng, Quesnelle, Fan and Shippole, 2023).
pub(super) struct Yarn {
    pub factor: f64,
    /// Pairs that turn more often than the first in the original context are kept, and those that turn
    /// less often than the second are slowed in full.
    pub turns: [f64; 2],
    pub rounds_bounds: bool,
}

impl Yarn {
    pub fn amplitude(&self, slope: f64) -> f64 {
        1.0 + 0.1 * slope * self.factor.max(1.0).ln()
    }
}

impl RopeConfig {
    pub(super) fn new(base: f64, [head_dim, rotated]: [usize; 2], is_interleaved: bool, original_context: f64) -> Self {
        let frequencies = (0..rotated / 2).map(|pair| base.powf(-2.0 * pair as f64 / rotated as f64)).collect();
        Self { head_dim, frequencies, amplitude: 1.0, is_interleaved, original_context, divisors: None, base }
    }

    pub(super) fn is_finite(&self) -> bool {
        self.frequencies.iter().chain([&self.amplitude]).all(|own| own.is_finite())
    }

    /// Slows each pair by `factor`, to the extent that `share` gives for its number and frequency.
    fn slow(&mut self, factor: f64, share: impl Fn(f64, f64) -> f64) {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let share = share(pair as f64, *frequency).clamp(0.0, 1.0);
            *frequency *= 1.0 - share + share / factor;
        }
    }

    pub(super) fn scale_linearly(&mut self, factor: f64) {
        self.slow(factor, |_, _| 1.0);
    }

    /// Llama 3 goes from slowing to keeping as a pair's turns in the original context go from `low` to `high`.
    pub(super) fn scale_as_llama3(&mut self, factor: f64, [low, high]: [f64; 2]) {
        let original_context = self.original_context;
        self.slow(factor, |_, frequency| (high - original_context * frequency / TAU) / (high - low));
    }

    pub(super) fn scale_as_yarn(&mut self, yarn: &Yarn, amplitude: f64) {
        let pairs = self.frequencies.len() as f64;
        let [low, high] = yarn.turns.map(|turns| pairs * (self.original_context / (turns * TAU)).log(self.base));
        let (low, high) = if yarn.rounds_bounds { (low.floor(), high.ceil()) } else { (low, high) };
        let (low, high) = (low.max(0.0), high.min(2.0 * pairs - 1.0));
        self.slow(yarn.factor, |pair, _| (pair - low) / (high - low).max(0.001));
        self.amplitude = amplitude;
    }
}
