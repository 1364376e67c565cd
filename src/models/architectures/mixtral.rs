//! Mixtral: a Mistral with experts in place of each MLP.

use super::llama::Llama;
use super::*;

const DEFAULTS: Defaults = Defaults { epsilon: 1e-5, rope_theta: 1e6, ..mistral::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?.with_experts(settings, 8, 2)?;
    let windows = llama.config.windows(settings, None, |_, _| true)?;
    Ok(Arc::new(Llama { qkv_bias: false, output_bias: false, windows, ..llama }))
}
