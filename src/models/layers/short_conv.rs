//! A short causal convolution of each channel, whose state is its last few inputs.

use super::Cache;
use crate::models::loader::{Loader, Names};
use crate::{Constant, Result, Value, Window};

pub(in crate::models) struct ShortConv {
    /// `[channels, 1, taps]`.
    weight: Constant,
    bias: Option<Constant>,
}

impl ShortConv {
    pub const MOST_TAPS: usize = 64;

    pub fn load(loader: &mut Loader, names: Names, [channels, taps]: [usize; 2], adds_bias: bool) -> Result<Self> {
        loader.findings.is_recurrent = true;
        Ok(Self {
            weight: loader.small(names, &[channels, 1, taps])?,
            bias: loader.bias(names, &[channels], adds_bias)?,
        })
    }

    pub fn forward<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        let (g, last, kept) = (x.graph(), cache.positions.last, self.weight.shape()[2] - 1);
        let sequences = cache.positions.sequences();
        let (tokens, channels) = (x.dim(0) / sequences, x.dim(1));
        let all = cache.carry(&[kept, channels], |earlier| {
            let all = g.concat(1, [earlier, x.reshape([sequences, tokens, channels])]);
            (all, last.map_or(all.slice(1, tokens..), |last| all.slice(1, 1..).gather(1, g.arange(kept) + last)))
        });
        let y =
            all.transpose(1, 2).conv(g.constant(&self.weight), &Window::default()).transpose(1, 2).reshape(x.shape());
        self.bias.as_ref().map_or(y, |bias| y + g.constant(bias))
    }
}
