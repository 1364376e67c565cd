//! Phi-3 and Phi-4: a Llama whose files join its projections, and that may rotate only a part of each head.

use super::llama::{Llama, LlamaLayer};
use super::*;

const DEFAULTS: Defaults =
    Defaults { context: 4096, epsilon: 1e-5, rotates_part: true, gguf_interleaves: false, ..llama::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let Llama { config, .. } = Llama::read(settings, &DEFAULTS)?;
    Ok(Arc::new(Phi { windows: config.windows(settings, None, |_, _| true)?, config }))
}

struct Phi {
    config: Config,
    windows: Vec<Option<usize>>,
}

impl Phi {
    fn layer(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<LlamaLayer> {
        let Config { hidden_size, intermediate_size, .. } = self.config;
        let [q_size, kv_size] = self.config.q_and_kv_sizes();
        let [queries, keys, values] =
            Linear::load_joined(loader, ["attn_qkv", "self_attn.qkv_proj"], [q_size, kv_size, kv_size], hidden_size)?;
        let output = Linear::load(loader, ["attn_output", "self_attn.o_proj"], [hidden_size, q_size], false)?;
        let (rope, window, scores) = (Some(rope.clone()), self.windows[index], Scores::default());
        let attention = AttentionParts { queries, keys, values, output, qk_norms: None, rope, window, scores };
        let [gate, up] =
            Linear::load_joined(loader, ["ffn_up", "mlp.gate_up_proj"], [intermediate_size; 2], hidden_size)?;
        let down = Linear::load(loader, ["ffn_down", "mlp.down_proj"], [hidden_size, intermediate_size], false)?;
        Ok(LlamaLayer {
            attention_norm: RmsNorm::load(loader, ["attn_norm", "input_layernorm"], hidden_size)?,
            attention: SelfAttention::new(loader, attention)?,
            mlp_norm: RmsNorm::load(loader, ["ffn_norm", "post_attention_layernorm"], hidden_size)?,
            mlp: GatedMlp::new(gate, up, down, |x| x.silu()),
        })
    }
}

impl Architecture for Phi {
    fn config(&self) -> &Config {
        &self.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let rope = Rope::load(loader, &self.config.rope)?;
        Ok(Box::new(Decoder::load(loader, |loader, index| self.layer(loader, index, &rope))?))
    }
}
