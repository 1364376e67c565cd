//! A GGUF file's metadata, with the meaning that llama.cpp gives it.

use super::rope::{RopeConfig, Yarn};
use super::{Config, Defaults, LONGEST_HEAD};
use crate::Result;
use crate::models::parameters::MOST_LAYERS;
use crate::models::settings::Settings;

/// `settings` are those under the architecture's name.
pub(super) fn read(settings: &Settings, defaults: &Defaults) -> Result<Config> {
    let any = |key, default| settings.size(key, default, usize::MAX);
    let (hidden_size, heads) = (any("embedding_length", None)?, any("attention.head_count", None)?);
    let head_dim = settings.size("attention.key_length", Some(hidden_size / heads), LONGEST_HEAD)?;
    let context = any("context_length", None)?;
    let local_rope = |usual| {
        let base = settings.number("rope.freq_base_swa")?.unwrap_or(usual);
        let head_dim = settings.size("attention.key_length_swa", Some(head_dim), LONGEST_HEAD)?;
        let rotated = settings.size("rope.dimension_count_swa", Some(head_dim), LONGEST_HEAD)?;
        Result::Ok(RopeConfig::new(base, [head_dim, rotated], defaults.gguf_interleaves, context as f64))
    };
    let all_layers = settings.size("block_count", None, MOST_LAYERS)?;
    let draft_layers = settings.count("nextn_predict_layers")?.unwrap_or(0).min(all_layers - 1);
    let layers = all_layers - draft_layers;
    Ok(Config {
        is_gguf: true,
        layers,
        hidden_size,
        heads,
        intermediate_sizes: settings.sizes("feed_forward_length", defaults.intermediate_size, layers)?,
        kv_heads: settings.sizes("attention.head_count_kv", Some(heads), layers)?,
        context: stretched_context(&settings.under("rope").under("scaling"), context)?,
        epsilon: settings.required("attention.layer_norm_rms_epsilon", Settings::number)? as f32,
        rope: rope(&settings.under("rope"), head_dim, context, defaults)?,
        local_rope: defaults.local_rope_theta.map(local_rope).transpose()?,
        norms_lack_one: false,
        gguf_interleaves: defaults.gguf_interleaves,
        has_towers: false,
        draft_layers,
        may_be_tied: true,
        scale_tile: None,
    })
}

/// A file may give the context from before YaRN.
fn stretched_context(scaling: &Settings, context: usize) -> Result<usize> {
    let (is_yarn, original) = (scaling.text("type")? == Some("yarn"), scaling.number("original_context_length")?);
    let reach = scaling.number("factor")?.zip(original).filter(|_| is_yarn).map_or(0.0, |(by, own)| by * own);
    Ok(context.max(reach.min(i32::MAX.into()) as usize))
}

/// Llama 3's scaling and LongRoPE are not here, but in tensors of factors.
fn rope(settings: &Settings, head_dim: usize, context: usize, defaults: &Defaults) -> Result<RopeConfig> {
    let (scaling, rotated) =
        (settings.under("scaling"), settings.size("dimension_count", Some(head_dim), LONGEST_HEAD)?);
    let original_context =
        scaling.number("original_context_length")?.filter(|&own| own > 0.0).unwrap_or(context as f64);
    let base = settings.number("freq_base")?.unwrap_or(1e4);
    let mut rope = RopeConfig::new(base, [head_dim, rotated], defaults.gguf_interleaves, original_context);
    let factor =
        scaling.number("factor")?.or(settings.number("scale_linear")?).filter(|&factor| factor > 0.0).unwrap_or(1.0);
    match scaling.text("type")?.unwrap_or("linear") {
        "none" => {}
        "linear" | "longrope" => rope.scale_linearly(factor),
        "yarn" => {
            let finer = |key, usual| {
                Result::Ok(scaling.number(key)?.filter(|_| defaults.gguf_has_all_of_yarn).unwrap_or(usual))
            };
            let turns = [finer("yarn_beta_fast", 32.0)?, finer("yarn_beta_slow", 1.0)?];
            let yarn = Yarn { factor, turns, rounds_bounds: true };
            rope.scale_as_yarn(&yarn, yarn.amplitude(1.0) / yarn.amplitude(finer("yarn_log_multiplier", 0.0)?));
        }
        other => {
            return Err(settings.unsupported(
                format!("the rotary scaling {other:?}"),
                "the kinds that run are linear, yarn and longrope",
            ));
        }
    }
    rope.amplitude *= scaling.number("attn_factor")?.unwrap_or(1.0);
    Ok(rope)
}
