//! Qwen 3 MoE: a Qwen 3 with many small experts in place of its MLPs.

use super::llama::Llama;
use super::*;

const DEFAULTS: Defaults = Defaults { kv_heads: Some(4), intermediate_size: Some(6144), ..qwen2::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    let normalizes = settings.is_gguf || settings.is_on("norm_topk_prob")?;
    let mixture = Mixture { experts: 128, picks: 8, intermediate_size: 768, normalizes }.read(settings)?;
    let (step, dense) =
        (settings.size("decoder_sparse_step", Some(1), usize::MAX)?, settings.numbers("mlp_only_layers")?);
    let is_routed =
        |layer: usize| (layer + 1).is_multiple_of(step) && !dense.iter().flatten().any(|&own| own == layer as f64);
    let mixtures = (0..llama.config.layers).map(|layer| is_routed(layer).then_some(mixture)).collect();
    let slides = settings.is_on("use_sliding_window")?;
    let windows = llama.config.windows(settings, Some(4096), |_, _| slides)?;
    Ok(Arc::new(Llama { has_qk_norm: true, mlp_bias: false, windows, mixtures, ..llama }))
}
