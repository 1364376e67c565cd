//! A `config.json`, with the defaults that transformers gives it.

use super::rope::{RopeConfig, Yarn};
use super::{Config, Defaults, LONGEST_HEAD};
use crate::Result;
use crate::models::parameters::MOST_LAYERS;
use crate::models::settings::Settings;

pub(super) fn read(settings: &Settings, defaults: &Defaults) -> Result<Config> {
    let any = |key, default| settings.size(key, default, usize::MAX);
    let (hidden_size, heads) = (any("hidden_size", None)?, any("num_attention_heads", defaults.heads)?);
    let head_dim = settings.size("head_dim", defaults.head_dim.or(Some(hidden_size / heads)), LONGEST_HEAD)?;
    let context = any("max_position_embeddings", Some(defaults.context))?;
    let rope = |kind, base| rope(settings, &rope_settings(settings, kind)?, base, head_dim, context, defaults);
    let base = settings.number("rope_theta")?.unwrap_or(defaults.rope_theta);
    let local_rope = |usual| rope(Some("sliding_attention"), settings.number("rope_local_base_freq")?.unwrap_or(usual));
    let local_rope = defaults.local_rope_theta.map(local_rope).transpose()?.map(|(rope, _)| rope);
    let (rope, context) = rope(local_rope.is_some().then_some("full_attention"), base)?;
    let (has_towers, whole) = (settings.whole().is_some(), settings.whole().unwrap_or(settings.clone()));
    // A null stands for as many as there are heads.
    let kv_heads = defaults.kv_heads.filter(|_| !settings.has("num_key_value_heads")).unwrap_or(heads);
    let layers = settings.size("num_hidden_layers", None, MOST_LAYERS)?;
    Ok(Config {
        is_gguf: false,
        layers,
        hidden_size,
        heads,
        intermediate_sizes: settings.sizes("intermediate_size", defaults.intermediate_size, layers)?,
        kv_heads: settings.sizes("num_key_value_heads", Some(kv_heads), layers)?,
        context,
        epsilon: settings.number("rms_norm_eps")?.unwrap_or(defaults.epsilon) as f32,
        rope,
        local_rope,
        norms_lack_one: defaults.norms_lack_one,
        gguf_interleaves: defaults.gguf_interleaves,
        has_towers,
        draft_layers: 0,
        may_be_tied: whole.flag("tie_word_embeddings")?.unwrap_or(defaults.is_tied || has_towers),
        scale_tile: scale_tile(&whole.within("quantization_config"))?,
    })
}

/// The RoPE of the layers with full attention, where their heads have another size.
pub(in crate::models) fn global_rope(settings: &Settings, head_dim: usize, defaults: &Defaults) -> Result<RopeConfig> {
    let own = rope_settings(settings, Some("full_attention"))?;
    Ok(rope(settings, &own, own.required("rope_theta", Settings::number)?, head_dim, defaults.context, defaults)?.0)
}

/// The object that describes the RoPE of one `kind` of layer, or of all. Older files have only `rope_scaling`, which is not
/// for sliding layers.
pub(in crate::models) fn rope_settings<'a>(settings: &Settings<'a>, kind: Option<&str>) -> Result<Settings<'a>> {
    let is_older = settings.get("rope_scaling").and_then(|own| own.as_object()).is_some_and(|own| !own.is_empty());
    let own = settings.within("rope_parameters");
    match kind {
        Some(kind @ "full_attention") if is_older && own.has(kind) => {
            Err(settings.invalid("both its rope_scaling and its rope_parameters describe full attention. Remove one"))
        }
        None | Some("full_attention") if is_older => Ok(settings.within("rope_scaling")),
        Some(kind) => Ok(own.within(kind)),
        None if own.has("full_attention") || own.has("sliding_attention") => {
            Err(settings.unsupported("RoPE settings for each kind of layer", "this architecture has one set"))
        }
        None => Ok(own),
    }
}

/// What `own` describes, and the context that its scaling is for.
fn rope(
    settings: &Settings,
    own: &Settings,
    base: f64,
    head_dim: usize,
    context: usize,
    defaults: &Defaults,
) -> Result<(RopeConfig, usize)> {
    let kind = own.text("rope_type")?.or(own.text("type")?).unwrap_or("default");
    let share = own.number("partial_rotary_factor")?.or(settings.number("partial_rotary_factor")?);
    let rotated = match share.or(defaults.rotated_share) {
        _ if kind == "proportional" => head_dim,
        Some(share) if defaults.rotated_share.is_some() => (head_dim as f64 * share.min(2.0)) as usize,
        // In transformers, the others rotate all of a head. They ignore this factor, or with scaling, fail on it.
        Some(share) if share != 1.0 && kind != "default" => {
            let what = "a partial_rotary_factor with RoPE scaling";
            return Err(settings.unsupported(what, "transformers cannot run it either"));
        }
        _ => head_dim,
    };
    let original = |own: &Settings| own.number("original_max_position_embeddings");
    let original_context =
        original(settings)?.or(defaults.original_context).or(original(own)?).unwrap_or(context as f64);
    let mut rope =
        RopeConfig::new(own.number("rope_theta")?.unwrap_or(base), [head_dim, rotated], false, original_context);
    let factor = own.number("factor")?.unwrap_or(context as f64 / original_context);
    let unless_zero = |key, usual| Result::Ok(own.number(key)?.filter(|&number| number > 0.0).unwrap_or(usual));
    let needed = |key| own.required(key, Settings::number);
    let reach = match kind {
        // Dynamic scaling changes nothing within the context.
        "default" | "dynamic" => 0.0,
        "linear" => {
            rope.scale_linearly(needed("factor")?);
            0.0
        }
        // The pairs lie as in a whole head, and only the fastest of them rotate.
        "proportional" => {
            let turning = (head_dim as f64 * share.unwrap_or(1.0) / 2.0) as usize;
            rope.frequencies.iter_mut().skip(turning).for_each(|frequency| *frequency = 0.0);
            rope.scale_linearly(own.number("factor")?.unwrap_or(1.0));
            0.0
        }
        "llama3" => {
            rope.scale_as_llama3(needed("factor")?, [needed("low_freq_factor")?, needed("high_freq_factor")?]);
            0.0
        }
        // Phi-3's first files have other names for it.
        "longrope" | "su" | "yarn" if kind != "yarn" || own.has("long_factor") => {
            let divisors = |key| own.required(key, Settings::numbers);
            let usual = (1.0 + factor.max(1.0).log(original_context)).sqrt();
            rope.divisors = Some([divisors("short_factor")?, divisors("long_factor")?]);
            rope.amplitude = own.number("attention_factor")?.unwrap_or(usual);
            0.0
        }
        "yarn" => {
            let turns = [unless_zero("beta_fast", 32.0)?, unless_zero("beta_slow", 1.0)?];
            let yarn = Yarn { factor, turns, rounds_bounds: own.flag("truncate")?.unwrap_or(true) };
            let slopes = own.number("mscale")?.zip(own.number("mscale_all_dim")?).filter(|(a, b)| a * b > 0.0);
            let (above, below) = slopes.unwrap_or((1.0, 0.0));
            let amplitude = own.number("attention_factor")?.unwrap_or(yarn.amplitude(above) / yarn.amplitude(below));
            rope.scale_as_yarn(&yarn, amplitude);
            yarn.factor * original_context
        }
        other => {
            let known = "the kinds that run are linear, dynamic, proportional, llama3, yarn and longrope";
            return Err(settings.unsupported(format!("the rotary scaling {other:?}"), known));
        }
    };
    Ok((rope, context.max(reach.min(i32::MAX.into()) as usize)))
}

/// Of the ways to quantise that transformers knows, 8-bit floats and MXFP4 run. Others are refused by their tensors.
fn scale_tile(quantization: &Settings) -> Result<Option<[usize; 2]>> {
    let is_float = |method: &&str| ["fp8", "fbgemm_fp8", "compressed-tensors", "mxfp4"].contains(method);
    if let Some(method) = quantization.text("quant_method")?.filter(|method| !is_float(method)) {
        let advice = "use the model's float weights, or a GGUF file of it";
        return Err(quantization.unsupported(format!("quantisation by {method:?}"), advice));
    }
    let compressed = quantization.within("config_groups").within("group_0").within("weights");
    let tile = quantization.numbers("weight_block_size")?.or(compressed.numbers("block_structure")?);
    Ok(tile.and_then(|tile| <[f64; 2]>::try_from(tile).ok()).map(|tile| tile.map(|size| size as usize)))
}
