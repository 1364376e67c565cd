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
        let all = cache.carry(&[kept, x.dim(1)], |earlier| {
            let all = g.concat(0, [earlier, x]);
            (all, last.map_or(all.slice(0, x.dim(0)..), |last| all.slice(0, 1..).gather(0, g.arange(kept) + last)))
        });
        let y = all
            .transpose(0, 1)
            .unsqueeze(0)
            .conv(g.constant(&self.weight), &Window::default())
            .squeeze(0)
            .transpose(0, 1);
        self.bias.as_ref().map_or(y, |bias| y + g.constant(bias))
    }
}
