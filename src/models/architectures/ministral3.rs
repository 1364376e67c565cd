//! Ministral 3: a Mistral whose queries grow with their position, so that attention stays sharp in a long context.

use super::llama::Llama;
use super::*;
use crate::models::config::rope_settings;

const DEFAULTS: Defaults = Defaults {
    kv_heads: Some(8),
    head_dim: Some(128),
    context: 262_144,
    epsilon: 1e-5,
    gguf_has_all_of_yarn: true,
    ..llama::DEFAULTS
};

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    let slope = match settings.is_gguf {
        true => settings.number("attention.temperature_scale")?,
        false => Some(rope_settings(settings, None)?.required("llama_4_scaling_beta", Settings::number)?),
    };
    let span = (llama.config.rope.original_context as usize).max(1);
    let scores = Scores { temperature: slope.map(|slope| Temperature { slope: slope as f32, span }), ..llama.scores };
    let windows = llama.config.windows(settings, None, |_, _| true)?;
    Ok(Arc::new(Llama { qkv_bias: false, output_bias: false, mlp_bias: false, scores, windows, ..llama }))
}
