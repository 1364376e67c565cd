//! A GGUF file's metadata, with the meaning that llama.cpp gives it.

use super::rotary::{Rotary, Yarn};
use super::{Biases, Config, DEEPEST_HEAD, LayerConfig, MOST_LAYERS, architecture, size};
use crate::error::Result;
use crate::models::language::settings::Settings;

impl Config {
    pub fn from_gguf(metadata: &Settings) -> Result<Self> {
        let architecture = architecture(metadata, "general.architecture", &["llama", "qwen2", "qwen3", "smollm3"])?;
        let settings = &metadata.under(architecture);
        if let Some(experts) = settings.count("expert_count")?.filter(|&experts| experts > 0) {
            return Err(settings.unsupported(format!("a mixture of {experts} experts"), "only dense models run"));
        }
        if settings.flag("attention.causal")? == Some(false) {
            return Err(settings.unsupported("attention in both directions", "only causal models run"));
        }
        let any = |key, default| size(settings, key, default, usize::MAX);
        let (width, heads) = (any("embedding_length", None)?, any("attention.head_count", None)?);
        let (depth, context) =
            (size(settings, "attention.key_length", Some(width / heads), DEEPEST_HEAD)?, any("context_length", None)?);
        // llama.cpp ignores `attention.sliding_window` for these, and a file cannot say that it is switched off.
        let layer = |index| LayerConfig { window: None, is_rotary: architecture != "smollm3" || index % 4 != 3 };
        let config = Self {
            architecture: architecture.to_owned(),
            layers: (0..size(settings, "block_count", None, MOST_LAYERS)?).map(layer).collect(),
            width,
            hidden: any("feed_forward_length", None)?,
            heads,
            shared_heads: any("attention.head_count_kv", Some(heads))?,
            depth,
            context: stretched_context(&settings.under("rope").under("scaling"), context)?,
            epsilon: settings.required("attention.layer_norm_rms_epsilon", Settings::number)? as f32,
            // The converter reorders a Llama's queries and keys, and not a Qwen's.
            rotary: rotary(&settings.under("rope"), depth, context, !architecture.starts_with("qwen"))?,
            may_be_tied: true,
            biases: Biases { projections: true, output: true, feed_forward: true, head: true },
            scale_tile: None,
        };
        config.checked(settings)
    }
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
fn rotary(rope: &Settings, depth: usize, context: usize, pairs_are_neighbours: bool) -> Result<Rotary> {
    let (scaling, turned) = (rope.under("scaling"), size(rope, "dimension_count", Some(depth), DEEPEST_HEAD)?);
    let mut rotary = Rotary::new(rope.number("freq_base")?.unwrap_or(1e4), turned, pairs_are_neighbours);
    let factor =
        scaling.number("factor")?.or(rope.number("scale_linear")?).filter(|&factor| factor > 0.0).unwrap_or(1.0);
    match scaling.text("type")?.unwrap_or("linear") {
        "none" => {}
        "linear" => rotary.scale_linearly(factor),
        "yarn" => {
            let yarn = Yarn {
                factor,
                original_context: original_context(&scaling, context)?,
                // llama.cpp does not read `yarn_beta_fast` and its kin for these architectures.
                turns: [32.0, 1.0],
                rounds_bounds: true,
            };
            rotary.scale_as_yarn(&yarn, yarn.amplitude(1.0));
        }
        other => {
            return Err(
                rope.unsupported(format!("the rotary scaling {other:?}"), "the kinds that run are linear and yarn")
            );
        }
    }
    rotary.amplitude *= scaling.number("attn_factor")?.unwrap_or(1.0);
    Ok(rotary)
}
