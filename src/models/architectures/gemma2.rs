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
        let Config { layers, hidden_size, heads, head_dim, .. } = llama.config;
        let pattern = settings.key(["attention.sliding_window_pattern", "sliding_window_pattern"]);
        let period = settings.size(pattern, Some(generation.period), usize::MAX)?;
        let is_local = |layer: usize| !(layer + 1).is_multiple_of(period);
        let (windows, scalar) = if settings.is_gguf {
            let window = settings.count("attention.sliding_window")?.unwrap_or(generation.gguf_window);
            let windows = (0..layers).map(|layer| (window > 0 && is_local(layer)).then_some(window)).collect();
            (windows, if layers == generation.layers_in_27b { hidden_size / heads } else { head_dim })
        } else {
            let windows = llama.config.windows(settings, Some(4096), |layer, listed| listed.unwrap_or(is_local(layer)));
            (windows?, settings.size("query_pre_attn_scalar", Some(256), usize::MAX)?)
        };
        let scores = Scores { scale: Some((scalar as f32).powf(-0.5)), ..llama.scores };
        Ok(Self { llama: Llama { mlp_bias: false, scores, windows, ..llama }, softcap: None })
    }

    fn layer(&self, loader: &mut Loader, index: usize, rope: &Rope) -> Result<GemmaLayer> {
        let mut norm = |names| RmsNorm::load(loader, names, self.llama.config.hidden_size);
        Ok(GemmaLayer {
            before_attention: norm(["attn_norm", "input_layernorm"])?,
            after_attention: norm(["post_attention_norm", "post_attention_layernorm"])?,
            before_mlp: norm(["ffn_norm", "pre_feedforward_layernorm"])?,
            after_mlp: norm(["post_ffw_norm", "post_feedforward_layernorm"])?,
            attention: self.llama.attention(loader, index, rope)?,
            mlp: self.llama.mlp(loader, |x| x.gelu_tanh())?,
        })
    }
}

impl Architecture for Gemma {
    fn config(&self) -> &Config {
        &self.llama.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let global = Rope::load(loader, &self.config().rope)?;
        let local = self.config().local_rope.as_ref().map(|own| Rope::load(loader, own)).transpose()?;
        let rope = |index: usize| self.llama.windows[index].and(local.as_ref()).unwrap_or(&global);
        let decoder = Decoder::load(loader, |loader, index| self.layer(loader, index, rope(index)))?;
        Ok(Box::new(GemmaModel { decoder, softcap: self.softcap }))
    }
}

struct GemmaModel {
    decoder: Decoder<GemmaLayer>,
    softcap: Option<f32>,
}

impl Model for GemmaModel {
    fn logits<'g>(&self, tokens: Value<'g>, cache: &mut KvCache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        let x = self.decoder.embed(tokens);
        let logits = self.decoder.forward(x * (x.dim(1) as f32).sqrt(), cache, wanted);
        self.softcap.map_or(logits, |cap| (logits / cap).tanh() * cap)
    }
}

struct GemmaLayer {
    before_attention: RmsNorm,
    attention: SelfAttention,
    after_attention: RmsNorm,
    before_mlp: RmsNorm,
    mlp: GatedMlp,
    after_mlp: RmsNorm,
}

impl Layer for GemmaLayer {
    fn attend<'g>(&self, x: Value<'g>, cache: &mut KvCache<'g>) -> Value<'g> {
        x + self.after_attention.forward(self.attention.forward(self.before_attention.forward(x), cache))
    }

    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x + self.after_mlp.forward(self.mlp.forward(self.before_mlp.forward(x)))
    }
}
