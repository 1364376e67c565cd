//! A `config.json`, with the defaults that transformers gives it.

use super::rope::{RopeConfig, Yarn};
use super::{Config, Defaults, LONGEST_HEAD, MOST_LAYERS};
use crate::Result;
use crate::models::settings::Settings;

pub(super) fn read(settings: &Settings, defaults: &Defaults) -> Result<Config> {
    let any = |key, default| settings.size(key, default, usize::MAX);
    let (hidden_size, heads) = (any("hidden_size", None)?, any("num_attention_heads", None)?);
    let head_dim = settings.size("head_dim", defaults.head_dim.or(Some(hidden_size / heads)), LONGEST_HEAD)?;
    let (rope, context) =
        rope(settings, head_dim, any("max_position_embeddings", Some(defaults.context))?, defaults.rope_theta)?;
    // A null stands for as many as there are heads.
    let kv_heads = defaults.kv_heads.filter(|_| !settings.has("num_key_value_heads")).unwrap_or(heads);
    Ok(Config {
        is_gguf: false,
        layers: settings.size("num_hidden_layers", None, MOST_LAYERS)?,
        hidden_size,
        intermediate_size: any("intermediate_size", None)?,
        heads,
        kv_heads: any("num_key_value_heads", Some(kv_heads))?,
        head_dim,
        context,
        epsilon: settings.number("rms_norm_eps")?.unwrap_or(1e-6) as f32,
        rope,
        may_be_tied: settings.flag("tie_word_embeddings")?.unwrap_or(defaults.is_tied),
        scale_tile: scale_tile(&settings.within("quantization_config"))?,
    })
}

/// RoPE's settings, and the context that its scaling is for.
fn rope(settings: &Settings, head_dim: usize, context: usize, base: f64) -> Result<(RopeConfig, usize)> {
    let is_older = settings.get("rope_scaling").and_then(|own| own.as_object()).is_some_and(|own| !own.is_empty());
    let own = settings.within(if is_older { "rope_scaling" } else { "rope_parameters" });
    if own.has("full_attention") || own.has("sliding_attention") {
        return Err(settings.unsupported("RoPE settings for each kind of layer", "these architectures have one set"));
    }
    let either = |key| Result::Ok(own.number(key)?.or(settings.number(key)?));
    let kind = own.text("rope_type")?.or(own.text("type")?).unwrap_or("default");
    // In transformers, these architectures rotate all of a head. They ignore this factor, or with scaling, fail on it.
    if kind != "default" && either("partial_rotary_factor")?.is_some_and(|share| share != 1.0) {
        return Err(
            settings.unsupported("a partial_rotary_factor with RoPE scaling", "transformers cannot run it either")
        );
    }
    let mut rope = RopeConfig::new(either("rope_theta")?.unwrap_or(base), head_dim, false);
    let original = |own: &Settings| own.number("original_max_position_embeddings");
    let original_context = original(settings)?.or(original(&own)?).unwrap_or(context as f64);
    let unless_zero = |key, usual| Result::Ok(own.number(key)?.filter(|&number| number > 0.0).unwrap_or(usual));
    let needed = |key| own.required(key, Settings::number);
    let reach = match kind {
        // Dynamic scaling changes nothing within the context.
        "default" | "dynamic" => 0.0,
        "linear" => {
            rope.scale_linearly(needed("factor")?);
            0.0
        }
        "llama3" => {
            rope.scale_as_llama3(
                needed("factor")?,
                original_context,
                [needed("low_freq_factor")?, needed("high_freq_factor")?],
            );
            0.0
        }
        "yarn" => {
            let yarn = Yarn {
                factor: own.number("factor")?.unwrap_or(context as f64 / original_context),
                original_context,
                turns: [unless_zero("beta_fast", 32.0)?, unless_zero("beta_slow", 1.0)?],
                rounds_bounds: own.flag("truncate")?.unwrap_or(true),
            };
            let slopes = own.number("mscale")?.zip(own.number("mscale_all_dim")?).filter(|(a, b)| a * b > 0.0);
            let (above, below) = slopes.unwrap_or((1.0, 0.0));
            let amplitude = own.number("attention_factor")?.unwrap_or(yarn.amplitude(above) / yarn.amplitude(below));
            rope.scale_as_yarn(&yarn, amplitude);
            yarn.factor * original_context
        }
        other => {
            let known = "the kinds that run are linear, dynamic, llama3 and yarn";
            return Err(settings.unsupported(format!("the rotary scaling {other:?}"), known));
        }
    };
    Ok((rope, context.max(reach.min(i32::MAX.into()) as usize)))
}

/// Of the ways to quantise that transformers knows, 8-bit floats run. Others are refused by their tensors.
fn scale_tile(quantization: &Settings) -> Result<Option<[usize; 2]>> {
    let is_float = |method: &&str| ["fp8", "fbgemm_fp8", "compressed-tensors"].contains(method);
    if let Some(method) = quantization.text("quant_method")?.filter(|method| !is_float(method)) {
        let advice = "use the model's float weights, or a GGUF file of it";
        return Err(quantization.unsupported(format!("quantisation by {method:?}"), advice));
    }
    let compressed = quantization.within("config_groups").within("group_0").within("weights");
    let tile = quantization.numbers("weight_block_size")?.or(compressed.numbers("block_structure")?);
    Ok(tile.and_then(|tile| <[f64; 2]>::try_from(tile).ok()).map(|tile| tile.map(|size| size as usize)))
}
