//! A decoder-only transformer: an embedding table, a stack of layers, a norm and a head.

use super::{Cache, Linear, RmsNorm};
use crate::models::loader::{Loader, Names};
use crate::{Constant, Result, Value};

/// All that generation knows of a language model.
pub(in crate::models) trait Model: Send {
    /// Adds the i32 `tokens` to the cache. Gives the last hidden state of each, or only of those that `wanted` lists by place.
    fn hidden_states<'g>(&self, tokens: Value<'g>, cache: &mut Cache<'g>, wanted: Option<Value<'g>>) -> Value<'g>;

    /// Of the tokens that follow those.
    fn logits<'g>(&self, hidden: Value<'g>) -> Value<'g>;
}

/// Each half has its own residual. They are apart so that the last layer's second half is done only where logits are wanted.
pub(in crate::models) trait Layer: Send {
    /// The half in which tokens see each other.
    fn attend<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g>;

    /// The half that takes each token alone.
    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g>;
}

/// What lets tokens see each other: attention, or a recurrence.
pub(in crate::models) trait Mixer: Send {
    fn forward<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g>;
}

/// What takes each token alone: an MLP, or experts.
pub(in crate::models) trait FeedForward: Send {
    fn forward<'g>(&self, x: Value<'g>) -> Value<'g>;
}

/// The usual layer, with a norm before each half.
pub(in crate::models) struct PreNormLayer {
    pub mixer_norm: RmsNorm,
    pub mixer: Box<dyn Mixer>,
    pub mlp_norm: RmsNorm,
    pub mlp: Box<dyn FeedForward>,
}

impl PreNormLayer {
    /// Loads the norms, by whichever of their usual names the file has.
    pub fn new(loader: &mut Loader, mixer: Box<dyn Mixer>, mlp: Box<dyn FeedForward>) -> Result<Self> {
        let mixer_norm = norm(loader, [["attn_norm", "input_layernorm"], ["attn_norm", "operator_norm"]])?;
        let mlp_norm = norm(loader, [["ffn_norm", "post_attention_layernorm"], ["post_attention_norm", "ffn_norm"]])?;
        Ok(Self { mixer_norm, mixer, mlp_norm, mlp })
    }
}

impl Layer for PreNormLayer {
    fn attend<'g>(&self, x: Value<'g>, cache: &mut Cache<'g>) -> Value<'g> {
        x + self.mixer.forward(self.mixer_norm.forward(x), cache)
    }

    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g> {
        x + self.mlp.forward(self.mlp_norm.forward(x))
    }
}

fn norm(loader: &mut Loader, [usual, other]: [Names; 2]) -> Result<RmsNorm> {
    RmsNorm::load(
        loader,
        if loader.has(other) && !loader.has(usual) { other } else { usual },
        loader.config.hidden_size,
    )
}

pub(in crate::models) struct Decoder<L> {
    embeddings: Constant,
    pub layers: Vec<L>,
    pub norm: RmsNorm,
    pub head: Linear,
}

impl<L> Decoder<L> {
    /// `layer` is given each layer's number.
    pub fn load(loader: &mut Loader, layer: impl FnMut(&mut Loader, usize) -> Result<L>) -> Result<Self> {
        let before = loader.findings.bytes;
        let (embeddings, head) =
            (loader.vocabulary_matrix(["token_embd", "model.embed_tokens"])?, ["output", "lm_head"]);
        loader.findings.table_bytes = loader.findings.bytes - before;
        let norm = norm(loader, [["output_norm", "model.norm"], ["token_embd_norm", "model.embedding_norm"]])?;
        // As in transformers, a head in the file counts even if the configuration says that it is tied.
        let is_tied = (loader.config.may_be_tied || loader.placement.embeds) && !loader.has(head);
        loader.findings.is_tied = is_tied;
        let weight = if is_tied { embeddings.clone() } else { loader.vocabulary_matrix(head)? };
        let bias = if is_tied { None } else { loader.bias(head, &weight.shape()[..1], false)? };
        let low_rank = loader.low_rank(head, weight.shape())?;
        let head = loader
            .factors(head, 1)?
            .into_iter()
            .try_fold(Linear { bias, low_rank, ..Linear::of(weight) }, Linear::with_factors)?;
        Ok(Self { embeddings, layers: loader.layers(layer)?, norm, head })
    }

    /// The first step of [`Model::hidden_states`], for an architecture that has more to do between its steps.
    pub fn embed<'g>(&self, tokens: Value<'g>) -> Value<'g> {
        tokens.graph().constant(&self.embeddings).gather(0, tokens)
    }
}

impl<L: Layer> Decoder<L> {
    /// All after the first step.
    pub fn forward<'g>(&self, mut x: Value<'g>, cache: &mut Cache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        for (index, layer) in self.layers.iter().enumerate() {
            x = cache.layer(x, |x, cache| {
                let (x, wanted) = (layer.attend(x, cache), wanted.filter(|_| index + 1 == self.layers.len()));
                layer.feed_forward(wanted.map_or(x, |rows| x.gather(0, rows)))
            });
        }
        self.norm.forward(x)
    }
}

impl<L: Layer> Model for Decoder<L> {
    fn hidden_states<'g>(&self, tokens: Value<'g>, cache: &mut Cache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        self.forward(self.embed(tokens), cache, wanted)
    }

    fn logits<'g>(&self, hidden: Value<'g>) -> Value<'g> {
        self.head.forward(hidden)
    }
}
