//! Phi-3 and Phi-4: a Llama whose files join its projections, and that may rotate only a part of each head.

use super::llama::Llama;
use super::*;

const DEFAULTS: Defaults = Defaults {
    context: 4096,
    original_context: Some(4096.0),
    epsilon: 1e-5,
    rotated_share: Some(1.0),
    gguf_interleaves: false,
    ..llama::DEFAULTS
};

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let Llama { config, .. } = Llama::read(settings, &DEFAULTS)?;
    Ok(Arc::new(Phi { windows: config.windows(settings, None, |_, _| true)?, config }))
}

struct Phi {
    config: Config,
    windows: Vec<Option<usize>>,
}

impl Phi {
    fn layer(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<PreNormLayer> {
        let (hidden_size, size) = (self.config.hidden_size, self.config.intermediate_sizes[index]);
        let [q_size, kv_size] = self.config.q_and_kv_sizes(index, rope.head_dim);
        let mut linear = |names, shape| Linear::load(loader, names, shape, false);
        let qkv = linear(
            ["attn_qkv", "self_attn.qkv_proj"],
            [q_size.saturating_add(kv_size).saturating_add(kv_size), hidden_size],
        )?;
        let [queries, keys, values] = qkv.split([q_size, kv_size, kv_size])?;
        let output = linear(["attn_output", "self_attn.o_proj"], [hidden_size, q_size])?;
        let gate_and_up = linear(["ffn_up", "mlp.gate_up_proj"], [2 * size, hidden_size])?.split([size; 2])?;
        let mlp = GatedMlp::new(gate_and_up, swiglu, linear(["ffn_down", "mlp.down_proj"], [hidden_size, size])?);
        let parts = AttentionParts {
            window: self.windows[index],
            ..AttentionParts::new(rope, queries, Some([keys, values]), output)
        };
        let attention = SelfAttention::new(loader, parts)?;
        PreNormLayer::new(loader, Box::new(attention), Box::new(mlp))
    }
}

impl Architecture for Phi {
    fn config(&self) -> &Config {
        &self.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let rope = Rope::load(loader)?;
        Ok(Box::new(Decoder::load(loader, |loader, index| self.layer(loader, index, &rope))?))
    }
}
