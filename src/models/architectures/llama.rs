//! Llama 2 and 3, and SmolLM 1 and 2. Several other architectures are this one with other settings.

use super::*;

pub(super) const DEFAULTS: Defaults = Defaults {
    heads: None,
    kv_heads: None,
    head_dim: None,
    context: 2048,
    epsilon: 1e-6,
    rope_theta: 1e4,
    local_rope_theta: None,
    rotates_part: false,
    is_tied: false,
    norms_lack_one: false,
    gguf_has_all_of_yarn: false,
    gguf_interleaves: true,
};

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    Ok(Arc::new(Llama::read(settings, &DEFAULTS)?))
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
}

impl Llama {
    pub fn read(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        expect_activation(settings, "hidden_act", &["silu", "swish"])?;
        Self::read_all_but_activation(settings, defaults)
    }

    pub fn read_all_but_activation(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        if let Some(experts) = settings.count("expert_count")?.filter(|&experts| experts > 0) {
            return Err(settings.unsupported(format!("a mixture of {experts} experts"), "only dense models run"));
        }
        let (config, bias, mlp_bias) =
            (Config::read(settings, defaults)?, settings.is_on("attention_bias")?, settings.is_on("mlp_bias")?);
        let (windows, has_rope) = (config.windows(settings, None, |_, _| false)?, vec![true; config.layers]);
        let scores = Scores::default();
        Ok(Self { config, qkv_bias: bias, output_bias: bias, mlp_bias, has_qk_norm: false, scores, windows, has_rope })
    }

    pub fn layer(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<LlamaLayer> {
        let hidden_size = self.config.hidden_size;
        Ok(LlamaLayer {
            attention_norm: RmsNorm::load(loader, ["attn_norm", "input_layernorm"], hidden_size)?,
            attention: self.attention(loader, index, rope)?,
            mlp_norm: RmsNorm::load(loader, ["ffn_norm", "post_attention_layernorm"], hidden_size)?,
            mlp: self.mlp(loader, |x| x.silu())?,
        })
    }

    pub fn attention(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<SelfAttention> {
        let Config { hidden_size, head_dim, .. } = self.config;
        let [q_size, kv_size] = self.config.q_and_kv_sizes();
        let mut norm = |names| RmsNorm::load(loader, names, head_dim);
        let qk_norms = match self.has_qk_norm {
            true => Some([norm(["attn_q_norm", "self_attn.q_norm"])?, norm(["attn_k_norm", "self_attn.k_norm"])?]),
            false => None,
        };
        let mut linear = |names, shape, adds_bias| Linear::load(loader, names, shape, adds_bias);
        let parts = AttentionParts {
            queries: linear(["attn_q", "self_attn.q_proj"], [q_size, hidden_size], self.qkv_bias)?,
            keys: linear(["attn_k", "self_attn.k_proj"], [kv_size, hidden_size], self.qkv_bias)?,
            values: linear(["attn_v", "self_attn.v_proj"], [kv_size, hidden_size], self.qkv_bias)?,
            output: linear(["attn_output", "self_attn.o_proj"], [hidden_size, q_size], self.output_bias)?,
            qk_norms,
            rope: self.has_rope[index].then(|| rope.clone()),
            window: self.windows[index],
            scores: self.scores,
        };
        SelfAttention::new(loader, parts)
    }

    pub fn mlp(&self, loader: &mut Loader, activation: Activation) -> Result<GatedMlp> {
        let Config { hidden_size, intermediate_size, .. } = self.config;
        let mut linear = |names, shape| Linear::load(loader, names, shape, self.mlp_bias);
        let gate = linear(["ffn_gate", "mlp.gate_proj"], [intermediate_size, hidden_size])?;
        let up = linear(["ffn_up", "mlp.up_proj"], [intermediate_size, hidden_size])?;
        let down = linear(["ffn_down", "mlp.down_proj"], [hidden_size, intermediate_size])?;
        Ok(GatedMlp::new(gate, up, down, activation))
    }
}

impl Architecture for Llama {
    fn config(&self) -> &Config {
        &self.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let rope = Rope::load(loader, &self.config.rope)?;
        Ok(Box::new(Decoder::load(loader, |loader, index| self.layer(loader, index, &rope))?))
    }
}

pub(super) struct LlamaLayer {
    pub attention_norm: RmsNorm,
    pub attention: SelfAttention,
    pub mlp_norm: RmsNorm,
    pub mlp: GatedMlp,
}

impl Layer for LlamaLayer {
    fn attend<'g>(&self, x: Value<'g>, cache: &mut KvCache<'g>) -> Value<'g> {
        x + self.attention.forward(self.attention_norm.forward(x), cache)
    }

    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x + self.mlp.forward(self.mlp_norm.forward(x))
    }
}
