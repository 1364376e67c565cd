//! Qwen 2 and 2.5: a Llama with biases on its queries, keys and values.

use super::llama::Llama;
use super::*;

pub(super) const DEFAULTS: Defaults =
    Defaults { kv_heads: Some(32), context: 32768, gguf_interleaves: false, ..llama::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    let windows = windows(settings, &llama)?;
    Ok(Arc::new(Llama { qkv_bias: true, output_bias: false, mlp_bias: false, windows, ..llama }))
}

/// The later layers have a sliding window, if that is switched on.
pub(super) fn windows(settings: &Settings, llama: &Llama) -> Result<Vec<Option<usize>>> {
    let (is_on, first) = (settings.is_on("use_sliding_window")?, settings.count("max_window_layers")?.unwrap_or(28));
    llama.config.windows(settings, Some(4096), |layer, listed| is_on && listed.unwrap_or(layer >= first))
}
