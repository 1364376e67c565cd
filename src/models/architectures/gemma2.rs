//! Gemma 2: a norm on each side of each half of a layer, a GELU gate, soft caps, and local and global layers in turn.

use super::llama::Llama;
use super::*;

pub(super) const DEFAULTS: Defaults = Defaults {
    heads: Some(8),
    kv_heads: Some(4),
    head_dim: Some(256),
    context: 8192,
    is_tied: true,
    norms_lack_one: true,
    gguf_interleaves: false,
    ..llama::DEFAULTS
};

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    let mut gemma = Gemma::read(settings, &DEFAULTS, Generation { period: 2, gguf_window: 4096, layers_in_27b: 46 })?;
    gemma.llama.scores.softcap = softcap(settings, "attn_logit_softcapping", 50.0)?;
    Ok(Arc::new(Gemma { softcap: softcap(settings, "final_logit_softcapping", 30.0)?, ..gemma }))
}

/// A null or a zero switches it off.
pub(super) fn softcap(settings: &Settings, key: &str, usual: f64) -> Result<Option<f32>> {
    let cap = if settings.has(key) { settings.number(key)? } else { Some(usual) };
    Ok(cap.filter(|&cap| cap > 0.0).map(|cap| cap as f32))
}

pub(super) fn capped(logits: Value<'_>, softcap: Option<f32>) -> Value<'_> {
    softcap.map_or(logits, |cap| (logits / cap).tanh() * cap)
}

/// What the files of Gemma 2 and of Gemma 3 leave unsaid.
pub(super) struct Generation {
    /// The last layer of each so many is global.
    pub period: usize,
    pub gguf_window: usize,
    /// That size scales its scores in another way, which llama.cpp can tell only by this.
    pub layers_in_27b: usize,
}

pub(super) struct Gemma {
    pub llama: Llama,
    /// Of the logits.
    pub softcap: Option<f32>,
}

impl Gemma {
    pub fn read(settings: &Settings, defaults: &Defaults, generation: Generation) -> Result<Self> {
        expect_activation(settings, "hidden_activation", &["gelu_pytorch_tanh"])?;
        let llama = Llama::read_all_but_activation(settings, defaults)?;
        let Config { layers, hidden_size, heads, ref rope, .. } = llama.config;
        let windows = llama.config.alternating_windows(settings, generation.period, [generation.gguf_window, 4096])?;
        let scalar = match settings.is_gguf {
            true if layers == generation.layers_in_27b => hidden_size / heads,
            true => rope.head_dim,
            false => settings.size("query_pre_attn_scalar", Some(256), usize::MAX)?,
        };
        let scores = Scores { scale: Some((scalar as f32).powf(-0.5)), ..llama.scores };
        Ok(Self { llama: Llama { mlp_bias: false, scores, windows, ..llama }, softcap: None })
    }
}

impl Architecture for Gemma {
    fn config(&self) -> &Config {
        &self.llama.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let (llama, ropes) = (&self.llama, Rope::load_both(loader)?);
        let decoder = Decoder::load(loader, |loader, index| {
            let attention = llama.attention(loader, index, &ropes[usize::from(llama.windows[index].is_none())])?;
            let mlp = llama.mlp(loader, index, geglu)?;
            GemmaLayer::new(loader, attention, mlp)
        })?;
        Ok(Box::new(GemmaModel { decoder, softcap: self.softcap }))
    }
}

struct GemmaModel {
    decoder: Decoder<GemmaLayer>,
    softcap: Option<f32>,
}

impl Model for GemmaModel {
    fn hidden_states<'g>(&self, tokens: Value<'g>, cache: &mut Cache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        let x = self.decoder.embed(tokens);
        self.decoder.forward(x * (x.dim(1) as f32).sqrt(), cache, wanted)
    }

    fn logits<'g>(&self, hidden: Value<'g>) -> Value<'g> {
        capped(self.decoder.head.forward(hidden), self.softcap)
    }
}

pub(super) struct GemmaLayer {
    before_attention: RmsNorm,
    attention: SelfAttention,
    after_attention: RmsNorm,
    pub before_mlp: RmsNorm,
    pub mlp: GatedMlp,
    pub after_mlp: RmsNorm,
}

impl GemmaLayer {
    pub fn new(loader: &mut Loader, attention: AttentionParts, mlp: GatedMlp) -> Result<Self> {
        let attention = SelfAttention::new(loader, attention)?;
        let mut norm = |names| RmsNorm::load(loader, names, loader.config.hidden_size);
        Ok(Self {
            before_attention: norm(["attn_norm", "input_layernorm"])?,
            attention,
            after_attention: norm(["post_attention_norm", "post_attention_layernorm"])?,
            before_mlp: norm(["ffn_norm", "pre_feedforward_layernorm"])?,
            mlp,
            after_mlp: norm(["post_ffw_norm", "post_feedforward_layernorm"])?,
        })
    }

    pub fn attend_sharing<'g>(
        &self,
        x: Value<'g>,
        cache: &mut Cache<'g>,
        shared: &mut Option<KeysAndValues<'g>>,
    ) -> Value<'g> {
        x + self.after_attention.forward(self.attention.forward_sharing(
            self.before_attention.forward(x),
            cache,
            shared,
        ))
    }
}

impl Layer for GemmaLayer {
    fn attend<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        self.attend_sharing(x, cache, &mut None)
    }

    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x + self.after_mlp.forward(self.mlp.forward(self.before_mlp.forward(x)))
    }
}
