//! Qwen 3: a Llama with an RMS norm on each head of its queries and keys.

use super::llama::Llama;
use super::*;

const DEFAULTS: Defaults = Defaults { head_dim: Some(128), ..qwen2::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    Ok(Arc::new(Llama { has_qk_norm: true, mlp_bias: false, windows: qwen2::windows(settings, &llama)?, ..llama }))
}
