//! LFM2: most layers have a short convolution between two gates in place of attention.

use super::llama::{KEYS, QUERIES, VALUES};
use super::*;

const DEFAULTS: Defaults = Defaults {
    kv_heads: Some(8),
    intermediate_size: Some(12288),
    context: 128_000,
    rope_theta: 1e6,
    is_tied: true,
    gguf_interleaves: false,
    ..llama::DEFAULTS
};

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let mut config = Config::read(settings, &DEFAULTS)?;
    let attending = settings.numbers("full_attn_idxs")?;
    let is_conv = |layer: usize| {
        config.kv_heads[layer] == 0 || attending.as_ref().is_some_and(|all| !all.contains(&(layer as f64)))
    };
    let is_conv = config.layers_of(settings, "conv")?.unwrap_or_else(|| (0..config.layers).map(is_conv).collect());
    if !settings.is_gguf {
        config.epsilon = settings.number("norm_eps")?.unwrap_or(1e-5) as f32;
        config.may_be_tied = settings.flag("tie_embedding")?.unwrap_or(config.may_be_tied);
        let size = intermediate_size(settings, config.intermediate_sizes[0])?;
        config.intermediate_sizes.fill(size);
    }
    Ok(Arc::new(Lfm {
        config,
        is_conv,
        taps: settings.size(settings.key(["shortconv.l_cache", "conv_L_cache"]), Some(3), ShortConv::MOST_TAPS)?,
        conv_bias: settings.is_on("conv_bias")?,
        window: settings.count("attention.sliding_window")?.filter(|&keys| keys > 0),
    }))
}

/// By default it is two thirds of what the file says, as in the first Llama.
fn intermediate_size(settings: &Settings, given: usize) -> Result<usize> {
    let given = settings.size("block_ff_dim", Some(given), usize::MAX)?;
    let factor =
        if settings.has("block_ffn_dim_multiplier") { settings.number("block_ffn_dim_multiplier")? } else { Some(1.0) };
    let (less, unit) = (2 * given / 3, settings.size("block_multiple_of", Some(256), usize::MAX)?);
    Ok(match settings.flag("block_auto_adjust_ff_dim")? {
        Some(false) => given,
        _ => {
            factor.map_or(less, |factor| ((less as f64 * factor).min(i32::MAX.into()) as usize).next_multiple_of(unit))
        }
    })
}

struct Lfm {
    config: Config,
    is_conv: Vec<bool>,
    taps: usize,
    conv_bias: bool,
    /// Only a GGUF file has one.
    window: Option<usize>,
}

impl Lfm {
    fn convolution(&self, loader: &mut Loader) -> Result<Box<dyn Mixer>> {
        let (size, bias) = (self.config.hidden_size, self.conv_bias);
        let [before, after, input] =
            Linear::load(loader, ["shortconv.in_proj", "conv.in_proj"], [size.saturating_mul(3), size], bias)?
                .split([size; 3])?;
        let conv = ShortConv::load(loader, ["shortconv.conv", "conv.conv"], [size, self.taps], bias)?;
        let output = Linear::load(loader, ["shortconv.out_proj", "conv.out_proj"], [size, size], bias)?;
        Ok(Box::new(GatedConv { gate_and_input: Pair::join([before, input], 1), conv, after, output }))
    }

    fn attention(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<Box<dyn Mixer>> {
        let (hidden_size, [q_size, kv_size]) =
            (self.config.hidden_size, self.config.q_and_kv_sizes(index, rope.head_dim));
        let mut norm = |names| RmsNorm::load(loader, names, rope.head_dim).map(Some);
        let qk_norms =
            [norm(["attn_q_norm", "self_attn.q_layernorm"])?, norm(["attn_k_norm", "self_attn.k_layernorm"])?];
        let mut linear = |names, shape| Linear::load(loader, names, shape, false);
        let keys_and_values = [linear(KEYS, [kv_size, hidden_size])?, linear(VALUES, [kv_size, hidden_size])?];
        let output = linear(["attn_output", "self_attn.out_proj"], [hidden_size, q_size])?;
        let parts = AttentionParts::new(rope, linear(QUERIES, [q_size, hidden_size])?, Some(keys_and_values), output);
        Ok(Box::new(SelfAttention::new(loader, AttentionParts { qk_norms, window: self.window, ..parts })?))
    }
}

impl Architecture for Lfm {
    fn config(&self) -> &Config {
        &self.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let rope = Rope::load(loader)?;
        let names = [["ffn_gate", "feed_forward.w1"], ["ffn_up", "feed_forward.w3"], ["ffn_down", "feed_forward.w2"]];
        Ok(Box::new(Decoder::load(loader, |loader, index| {
            let mixer =
                if self.is_conv[index] { self.convolution(loader) } else { self.attention(loader, index, &rope) }?;
            let mlp = GatedMlp::load(loader, names, self.config.intermediate_sizes[index], swiglu, false)?;
            PreNormLayer::new(loader, mixer, Box::new(mlp))
        })?))
    }
}

struct GatedConv {
    gate_and_input: Pair,
    conv: ShortConv,
    after: Linear,
    output: Linear,
}

impl Mixer for GatedConv {
    fn forward<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        let ([before, input], after) = (self.gate_and_input.forward(|own| own.forward(x)), self.after.forward(x));
        self.output.forward(after * self.conv.forward(before * input, cache))
    }
}
