//! gpt-oss: attention sinks, local and global layers in turn, and experts with biases and a clamped gate.

use super::llama::Llama;
use super::*;
use crate::models::config::rope_settings;

const DEFAULTS: Defaults = Defaults {
    kv_heads: Some(8),
    head_dim: Some(64),
    context: 131_072,
    epsilon: 1e-5,
    rope_theta: 1.5e5,
    gguf_interleaves: false,
    ..llama::DEFAULTS
};
const LIMIT: f32 = 7.0;

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?.with_experts(settings, 128, 4)?;
    if !settings.is_gguf && rope_settings(settings, None)?.keys().next().is_none() {
        return Err(settings.invalid("it has no rope_parameters or rope_scaling"));
    }
    let (windows, bias) =
        (llama.config.alternating_windows(settings, 2, [128; 2])?, settings.flag("attention_bias")? != Some(false));
    Ok(Arc::new(GptOss(Llama { qkv_bias: bias, output_bias: bias, windows, ..llama })))
}

fn clamped_swiglu<'g>(gate: Value<'g>, up: Value<'g>) -> Value<'g> {
    let gate = gate.minimum(LIMIT);
    gate * (gate * 1.702).sigmoid() * (up.clamp(-LIMIT, LIMIT) + 1.0)
}

struct GptOss(Llama);

impl Architecture for GptOss {
    fn config(&self) -> &Config {
        &self.0.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let (Self(llama), rope) = (self, Rope::load(loader)?);
        let experts = if llama.config.is_gguf { Experts::load } else { Experts::load_interleaved };
        Ok(Box::new(Decoder::load(loader, |loader, index| {
            let sinks = Some(loader.vector(["attn_sinks", "self_attn.sinks"], llama.config.heads)?);
            let parts = AttentionParts { sinks, ..llama.attention(loader, index, &rope)? };
            let mixture = llama.mixtures[index].expect("each layer has experts");
            let (attention, experts) = (SelfAttention::new(loader, parts)?, experts(loader, mixture, clamped_swiglu)?);
            PreNormLayer::new(loader, Box::new(attention), Box::new(experts))
        })?))
    }
}
