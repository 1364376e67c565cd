//! A `config.json`, with the defaults that transformers gives it.

use super::rotary::{Rotary, Yarn};
use super::{Biases, Config, DEEPEST_HEAD, LayerConfig, MOST_LAYERS, architecture, size};
use crate::error::Result;
use crate::models::language::settings::Settings;

impl Config {
    pub fn from_transformers(settings: &Settings) -> Result<Self> {
        let architecture = architecture(settings, "model_type", &["llama", "mistral", "qwen2", "qwen3", "smollm3"])?;
        if let Some(other) = settings.text("hidden_act")?.filter(|name| !["silu", "swish"].contains(name)) {
            return Err(settings.unsupported(format!("the activation {other:?}"), "this family uses silu"));
        }
        if settings.flag("is_causal")? == Some(false) {
            return Err(settings.unsupported("attention in both directions", "only causal models run"));
        }
        let (usual_kv_heads, usual_context) = match architecture {
            "llama" => (None, 2048),
            "mistral" => (Some(8), 131_072),
            "smollm3" => (Some(4), 32768),
            _ => (Some(32), 32768),
        };
        let any = |key, default| size(settings, key, default, usize::MAX);
        let (width, heads) = (any("hidden_size", None)?, any("num_attention_heads", None)?);
        let depth = if architecture == "qwen3" { 128 } else { width / heads };
        let depth = size(settings, "head_dim", Some(depth), DEEPEST_HEAD)?;
        let context = any("max_position_embeddings", Some(usual_context))?;
        let (rotary, context) = rotary(settings, depth, context, if architecture == "smollm3" { 2e6 } else { 1e4 })?;
        // A null stands for as many as there are heads.
        let kv_heads = usual_kv_heads.filter(|_| !settings.has("num_key_value_heads")).unwrap_or(heads);
        let config = Self {
            architecture: architecture.to_owned(),
            layers: layers(settings, architecture)?,
            width,
            hidden: any("intermediate_size", None)?,
            heads,
            shared_heads: any("num_key_value_heads", Some(kv_heads))?,
            depth,
            context,
            epsilon: settings.number("rms_norm_eps")?.unwrap_or(1e-6) as f32,
            rotary,
            may_be_tied: settings.flag("tie_word_embeddings")?.unwrap_or(architecture == "smollm3"),
            biases: biases(settings, architecture)?,
            scale_tile: scale_tile(&settings.within("quantization_config"))?,
        };
        config.checked(settings)
    }
}

/// transformers passes over any other bias in the file.
fn biases(settings: &Settings, architecture: &str) -> Result<Biases> {
    let [attention, feed_forward] =
        [settings.flag("attention_bias")?, settings.flag("mlp_bias")?].map(|own| own == Some(true));
    let (projections, output, feed_forward) = match architecture {
        "mistral" => (false, false, false),
        "qwen2" => (true, false, false),
        "qwen3" => (attention, attention, false),
        _ => (attention, attention, feed_forward),
    };
    Ok(Biases { projections, output, feed_forward, head: false })
}

fn layers(settings: &Settings, architecture: &str) -> Result<Vec<LayerConfig>> {
    let count = size(settings, "num_hidden_layers", None, MOST_LAYERS)?;
    let (kinds, rotaries) = (settings.texts("layer_types")?, settings.numbers("no_rope_layers")?);
    if let Some(other) = kinds.iter().flatten().find(|kind| !["full_attention", "sliding_attention"].contains(kind)) {
        return Err(settings.unsupported(format!("a layer of {other:?}"), "full and sliding attention run"));
    }
    if kinds.as_ref().is_some_and(|kinds| kinds.len() < count) {
        return Err(settings.invalid(format!("its layer_types are too few for {count} layers")));
    }
    let is_switched_on = settings.flag("use_sliding_window")? == Some(true);
    let usual_window = (architecture != "smollm3" && !settings.has("sliding_window")).then_some(4096);
    let window = settings.count("sliding_window")?.or(usual_window).filter(|&keys| keys > 0);
    let (first_sliding, interval) = (settings.count("max_window_layers")?, settings.count("no_rope_layer_interval")?);
    let layer = |index: usize| {
        // In spite of its name, that list has a 1 for each layer that turns.
        let listed = rotaries.as_ref().and_then(|list| list.get(index)).map(|&turns| turns != 0.0);
        let is_rotary =
            architecture != "smollm3" || listed.unwrap_or(!(index + 1).is_multiple_of(interval.unwrap_or(4)));
        let listed = kinds.as_ref().map(|kinds| kinds[index] == "sliding_attention");
        let is_sliding = match architecture {
            "llama" => false,
            "mistral" => listed.unwrap_or(true),
            "smollm3" => listed.unwrap_or(is_switched_on && !is_rotary),
            _ => is_switched_on && listed.unwrap_or(index >= first_sliding.unwrap_or(28)),
        };
        LayerConfig { window: window.filter(|_| is_sliding), is_rotary }
    };
    Ok((0..count).map(layer).collect())
}

/// The rotation, and the context that its scaling is for.
fn rotary(settings: &Settings, depth: usize, context: usize, base: f64) -> Result<(Rotary, usize)> {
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
    let mut rotary = Rotary::new(either("rope_theta")?.unwrap_or(base), depth, false);
    let original = |own: &Settings| own.number("original_max_position_embeddings");
    let original_context = original(settings)?.or(original(&own)?).unwrap_or(context as f64);
    let unless_zero = |key, usual| Result::Ok(own.number(key)?.filter(|&number| number > 0.0).unwrap_or(usual));
    let needed = |key| own.required(key, Settings::number);
    let reach = match kind {
        // Dynamic scaling changes nothing within the context.
        "default" | "dynamic" => 0.0,
        "linear" => {
            rotary.scale_linearly(needed("factor")?);
            0.0
        }
        "llama3" => {
            rotary.scale_as_llama3(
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
            rotary.scale_as_yarn(&yarn, amplitude);
            yarn.factor * original_context
        }
        other => {
            let known = "the kinds that run are linear, dynamic, llama3 and yarn";
            return Err(settings.unsupported(format!("the rotary scaling {other:?}"), known));
        }
    };
    Ok((rotary, context.max(reach.min(i32::MAX.into()) as usize)))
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
