//! A GGUF file's metadata, with the meaning that llama.cpp gives it.

use super::rope::{RopeConfig, Yarn};
use super::{Config, Defaults, LONGEST_HEAD, MOST_LAYERS};
use crate::Result;
use crate::models::settings::Settings;

/// `settings` are those under the architecture's name.
pub(super) fn read(settings: &Settings, defaults: &Defaults) -> Result<Config> {
    let any = |key, default| settings.size(key, default, usize::MAX);
    let (hidden_size, heads) = (any("embedding_length", None)?, any("attention.head_count", None)?);
    let head_dim = settings.size("attention.key_length", Some(hidden_size / heads), LONGEST_HEAD)?;
    let context = any("context_length", None)?;
    Ok(Config {
        is_gguf: true,
        layers: settings.size("block_count", None, MOST_LAYERS)?,
        hidden_size,
        intermediate_size: any("feed_forward_length", None)?,
        heads,
        kv_heads: any("attention.head_count_kv", Some(heads))?,
        head_dim,
        context: stretched_context(&settings.under("rope").under("scaling"), context)?,
        epsilon: settings.required("attention.layer_norm_rms_epsilon", Settings::number)? as f32,
        rope: rope(&settings.under("rope"), head_dim, context, defaults.gguf_interleaves)?,
        may_be_tied: true,
        scale_tile: None,
    })
}

fn original_context(scaling: &Settings, context: usize) -> Result<f64> {
    Ok(scaling.number("original_context_length")?.filter(|&tokens| tokens > 0.0).unwrap_or(context as f64))
}

/// A file may give the context from before YaRN.
fn stretched_context(scaling: &Settings, context: usize) -> Result<usize> {
    let (is_yarn, original) = (scaling.text("type")? == Some("yarn"), scaling.number("original_context_length")?);
    let reach = scaling.number("factor")?.zip(original).filter(|_| is_yarn).map_or(0.0, |(by, own)| by * own);
    Ok(context.max(reach.min(i32::MAX.into()) as usize))
}

/// Llama 3's scaling is not here, but in a tensor of factors.
fn rope(settings: &Settings, head_dim: usize, context: usize, is_interleaved: bool) -> Result<RopeConfig> {
    let (scaling, rotated) =
        (settings.under("scaling"), settings.size("dimension_count", Some(head_dim), LONGEST_HEAD)?);
    let mut rope = RopeConfig::new(settings.number("freq_base")?.unwrap_or(1e4), rotated, is_interleaved);
    let factor =
        scaling.number("factor")?.or(settings.number("scale_linear")?).filter(|&factor| factor > 0.0).unwrap_or(1.0);
    match scaling.text("type")?.unwrap_or("linear") {
        "none" => {}
        "linear" => rope.scale_linearly(factor),
        "yarn" => {
            let yarn = Yarn {
                factor,
                original_context: original_context(&scaling, context)?,
                // llama.cpp does not read `yarn_beta_fast` and its kin for these architectures.
                turns: [32.0, 1.0],
                rounds_bounds: true,
            };
            rope.scale_as_yarn(&yarn, yarn.amplitude(1.0));
        }
        other => {
            return Err(
                settings.unsupported(format!("the rotary scaling {other:?}"), "the kinds that run are linear and yarn")
            );
        }
    }
    rope.amplitude *= scaling.number("attn_factor")?.unwrap_or(1.0);
    Ok(rope)
}
