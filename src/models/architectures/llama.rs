//! Llama 2 and 3, and SmolLM 1 and 2. Several other architectures are this one with other settings.

use super::*;

pub(super) const DEFAULTS: Defaults = Defaults {
    heads: None,
    kv_heads: None,
    head_dim: None,
    intermediate_size: None,
    context: 2048,
    original_context: None,
    epsilon: 1e-6,
    rope_theta: 1e4,
    local_rope_theta: None,
    rotated_share: None,
    is_tied: false,
    norms_lack_one: false,
    gguf_has_all_of_yarn: false,
    gguf_interleaves: true,
};

pub(super) const QUERIES: Names = ["attn_q", "self_attn.q_proj"];
pub(super) const KEYS: Names = ["attn_k", "self_attn.k_proj"];
pub(super) const VALUES: Names = ["attn_v", "self_attn.v_proj"];
pub(super) const KEY_NORM: Names = ["attn_k_norm", "self_attn.k_norm"];

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let llama = Llama::read(settings, &DEFAULTS)?;
    Ok(Arc::new(Llama { windows: llama.config.windows(settings, None, |_, _| false)?, ..llama }))
}

pub(super) struct Llama {
    pub config: Config,
    pub qkv_bias: bool,
    pub output_bias: bool,
    pub mlp_bias: bool,
    pub has_qk_norm: bool,
    pub scores: Scores,
    /// For each layer: its sliding window, and whether it has RoPE.
    pub windows: Vec<Option<usize>>,
    pub has_rope: Vec<bool>,
    /// And its experts, if it has those in place of an MLP.
    pub mixtures: Vec<Option<Mixture>>,
}

impl Llama {
    pub fn read(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        expect_activation(settings, "hidden_act", &["silu", "swish"])?;
        Self::read_all_but_activation(settings, defaults)
    }

    pub fn read_all_but_activation(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        let (config, bias, mlp_bias) =
            (Config::read(settings, defaults)?, settings.is_on("attention_bias")?, settings.is_on("mlp_bias")?);
        let (windows, has_rope, mixtures) =
            (vec![None; config.layers], vec![true; config.layers], vec![None; config.layers]);
        let scores = Scores::default();
        let llama = Self {
            config,
            qkv_bias: bias,
            output_bias: bias,
            mlp_bias,
            has_qk_norm: false,
            scores,
            windows,
            has_rope,
            mixtures,
        };
        // GGUF has no other name for a Mixtral.
        if settings.count("expert_count")? > Some(0) { llama.with_experts(settings, 8, 2) } else { Ok(llama) }
    }

    /// Gives each layer experts, by default so many of its MLP's size.
    pub fn with_experts(self, settings: &Settings, experts: usize, picks: usize) -> Result<Self> {
        let usual = Mixture { experts, picks, intermediate_size: self.config.intermediate_sizes[0], normalizes: true };
        Ok(Self { mixtures: vec![Some(usual.read(settings)?); self.config.layers], ..self })
    }

    pub fn layer(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<PreNormLayer> {
        let parts = self.attention(loader, index, rope)?;
        let (attention, mlp) = (SelfAttention::new(loader, parts)?, self.feed_forward(loader, index)?);
        PreNormLayer::new(loader, Box::new(attention), mlp)
    }

    pub fn attention(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<AttentionParts> {
        let [q_size, _] = self.config.q_and_kv_sizes(index, rope.head_dim);
        let queries = Linear::load(loader, QUERIES, [q_size, self.config.hidden_size], self.qkv_bias)?;
        self.attention_of(loader, index, rope, queries, Some(VALUES))
    }

    /// `values` names their projection, unless the layer has no keys and values of its own.
    pub fn attention_of(
        &self,
        loader: &mut Loader,
        index: usize,
        rope: &Rope,
        queries: Linear,
        values: Option<Names>,
    ) -> Result<AttentionParts> {
        let (hidden_size, [q_size, kv_size]) =
            (self.config.hidden_size, self.config.q_and_kv_sizes(index, rope.head_dim));
        let mut linear = |names| Linear::load(loader, names, [kv_size, hidden_size], self.qkv_bias);
        let keys_and_values = values.map(|values| Result::Ok([linear(KEYS)?, linear(values)?])).transpose()?;
        let output =
            Linear::load(loader, ["attn_output", "self_attn.o_proj"], [hidden_size, q_size], self.output_bias)?;
        let mut norm = |names, exists: bool| exists.then(|| RmsNorm::load(loader, names, rope.head_dim)).transpose();
        Ok(AttentionParts {
            qk_norms: [
                norm(["attn_q_norm", "self_attn.q_norm"], self.has_qk_norm)?,
                norm(KEY_NORM, self.has_qk_norm && values.is_some())?,
            ],
            rope: self.has_rope[index].then(|| rope.clone()),
            window: self.windows[index],
            scores: self.scores,
            ..AttentionParts::new(rope, queries, keys_and_values, output)
        })
    }

    pub fn feed_forward(&self, loader: &mut Loader, index: usize) -> Result<Box<dyn FeedForward>> {
        Ok(match self.mixtures[index] {
            Some(mixture) => Box::new(Experts::load(loader, mixture, swiglu)?),
            None => Box::new(self.mlp(loader, index, swiglu)?),
        })
    }

    pub fn mlp(&self, loader: &mut Loader, index: usize, gate: Gate) -> Result<GatedMlp> {
        GatedMlp::load(loader, GatedMlp::USUAL_NAMES, self.config.intermediate_sizes[index], gate, self.mlp_bias)
    }
}

impl Architecture for Llama {
    fn config(&self) -> &Config {
        &self.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let rope = Rope::load(loader)?;
        Ok(Box::new(Decoder::load(loader, |loader, index| self.layer(loader, index, &rope))?))
    }
}
