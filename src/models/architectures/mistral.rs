//! Mistral and the first Ministral: a Llama with no biases, and a sliding window.

use super::llama::Llama;
use super::*;

pub(super) const DEFAULTS: Defaults = Defaults { kv_heads: Some(8), context: 131_072, ..llama::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    let windows = llama.config.windows(settings, Some(4096), |_, listed| listed.unwrap_or(true))?;
    Ok(Arc::new(Llama { qkv_bias: false, output_bias: false, mlp_bias: false, windows, ..llama }))
}
