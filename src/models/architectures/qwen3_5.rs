//! Qwen 3.5: three layers of Gated DeltaNet to each of attention, whose heads have a gate. With experts, one more takes
//! every token.

use super::llama::{Llama, QUERIES, VALUES};
use super::*;

const DEFAULTS: Defaults = Defaults {
    kv_heads: Some(4),
    head_dim: Some(256),
    intermediate_size: Some(12288),
    rotated_share: Some(0.25),
    norms_lack_one: true,
    ..qwen2::DEFAULTS
};

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    Ok(Arc::new(Qwen::read(settings, &DEFAULTS)?))
}

pub(super) fn configure_moe(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let mut qwen = Qwen::read(settings, &Defaults { kv_heads: Some(2), ..DEFAULTS })?;
    qwen.llama
        .mixtures
        .fill(Some(Mixture { experts: 256, picks: 8, intermediate_size: 512, normalizes: true }.read(settings)?));
    let key = settings.key(["expert_shared_feed_forward_length", "shared_expert_intermediate_size"]);
    Ok(Arc::new(Qwen { shared_size: Some(settings.size(key, Some(512), usize::MAX)?), ..qwen }))
}

struct Qwen {
    llama: Llama,
    is_recurrent: Vec<bool>,
    delta_net: DeltaNetSizes,
    /// The intermediate size of the shared expert.
    shared_size: Option<usize>,
}

impl Qwen {
    fn read(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        let llama = Llama { has_qk_norm: true, mlp_bias: false, ..Llama::read(settings, defaults)? };
        let (layers, period) = (llama.config.layers, settings.size("full_attention_interval", Some(4), usize::MAX)?);
        let listed = llama
            .config
            .layers_of(settings, "linear_attention")?
            .or(settings.flags("attention.recurrent_layers", layers)?);
        let is_recurrent = listed.unwrap_or_else(|| (1..=layers).map(|count| !count.is_multiple_of(period)).collect());
        Ok(Self { llama, is_recurrent, delta_net: DeltaNetSizes::read(settings)?, shared_size: None })
    }

    fn mixer(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<Box<dyn Mixer>> {
        if self.is_recurrent[index] {
            return Ok(Box::new(DeltaNet::load(loader, self.delta_net)?));
        }
        let ([q_size, _], hidden_size) =
            (self.config().q_and_kv_sizes(index, rope.head_dim), self.config().hidden_size);
        let both = Linear::load(loader, QUERIES, [q_size.saturating_mul(2), hidden_size], self.llama.qkv_bias)?;
        let [queries, gate] = both.split([rope.head_dim; 2])?;
        let parts = self.llama.attention_of(loader, index, rope, queries, Some(VALUES))?;
        Ok(Box::new(SelfAttention::new(loader, AttentionParts { gate: Some(gate), ..parts })?))
    }

    fn feed_forward(&self, loader: &mut Loader, index: usize) -> Result<Box<dyn FeedForward>> {
        let routed = self.llama.feed_forward(loader, index)?;
        let Some(size) = self.shared_size else { return Ok(routed) };
        let names = [
            ["ffn_gate_shexp", "mlp.shared_expert.gate_proj"],
            ["ffn_up_shexp", "mlp.shared_expert.up_proj"],
            ["ffn_down_shexp", "mlp.shared_expert.down_proj"],
        ];
        let gate = Linear::load_fine(
            loader,
            ["ffn_gate_inp_shexp", "mlp.shared_expert_gate"],
            [1, self.config().hidden_size],
        )?;
        Ok(Box::new(WithSharedExpert { routed, shared: GatedMlp::load(loader, names, size, swiglu, false)?, gate }))
    }
}

impl Architecture for Qwen {
    fn config(&self) -> &Config {
        &self.llama.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let rope = Rope::load(loader)?;
        Ok(Box::new(Decoder::load(loader, |loader, index| {
            let (mixer, mlp) = (self.mixer(loader, index, &rope)?, self.feed_forward(loader, index)?);
            PreNormLayer::new(loader, mixer, mlp)
        })?))
    }
}

struct WithSharedExpert {
    routed: Box<dyn FeedForward>,
    shared: GatedMlp,
    gate: Linear,
}

impl FeedForward for WithSharedExpert {
    fn forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        self.gate.forward(x).sigmoid() * self.shared.forward(x) + self.routed.forward(x)
    }
}
