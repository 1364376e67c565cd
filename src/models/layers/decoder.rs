//! A decoder-only transformer: an embedding table, a stack of layers, a norm and a head.

use super::{KvCache, Linear, RmsNorm};
use crate::models::loader::Loader;
use crate::{Constant, Result, Value};

/// All that generation knows of a language model.
pub(in crate::models) trait Model: Send {
    /// Adds the i32 `tokens` to the cache. Gives the logits after each, or only after those that `wanted` lists by place.
    fn logits<'g>(&self, tokens: Value<'g>, cache: &mut KvCache<'g>, wanted: Option<Value<'g>>) -> Value<'g>;
}

/// Each half has its own residual. They are apart so that the last layer's second half is done only where logits are wanted.
pub(in crate::models) trait Layer: Send {
    /// The half in which tokens see each other.
    fn attend<'g>(&self, x: Value<'g>, cache: &mut KvCache<'g>) -> Value<'g>;

    /// The half that takes each token alone.
    fn feed_forward<'g>(&self, x: Value<'g>) -> Value<'g>;
}

pub(in crate::models) struct Decoder<L> {
    embeddings: Constant,
    layers: Vec<L>,
    norm: RmsNorm,
    head: Linear,
}

impl<L: Layer> Decoder<L> {
    /// `layer` is given each layer's number.
    pub fn load(loader: &mut Loader, layer: impl FnMut(&mut Loader, usize) -> Result<L>) -> Result<Self> {
        let (embeddings, head) =
            (loader.vocabulary_matrix(["token_embd", "model.embed_tokens"])?, ["output", "lm_head"]);
        let norm = RmsNorm::load(loader, ["output_norm", "model.norm"], loader.config.hidden_size)?;
        // As in transformers, a head in the file counts even if the configuration says that it is tied.
        let is_tied = loader.config.may_be_tied && !loader.has(head);
        let weight = if is_tied { embeddings.clone() } else { loader.vocabulary_matrix(head)? };
        let head = Linear { bias: if is_tied { None } else { loader.bias(head, weight.shape()[0], false)? }, weight };
        Ok(Self { embeddings, layers: loader.layers(layer)?, norm, head })
    }

    /// The first step of [`Model::logits`], for an architecture that has more to do between the two.
    pub fn embed<'g>(&self, tokens: Value<'g>) -> Value<'g> {
        tokens.graph().constant(&self.embeddings).gather(0, tokens)
    }

    /// The second step.
    pub fn forward<'g>(&self, mut x: Value<'g>, cache: &mut KvCache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        for (index, layer) in self.layers.iter().enumerate() {
            x = layer.attend(x, cache);
            x = layer
                .feed_forward(wanted.filter(|_| index + 1 == self.layers.len()).map_or(x, |rows| x.gather(0, rows)));
        }
        self.head.forward(self.norm.forward(x))
    }
}

impl<L: Layer> Model for Decoder<L> {
    fn logits<'g>(&self, tokens: Value<'g>, cache: &mut KvCache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        self.forward(self.embed(tokens), cache, wanted)
    }
}
