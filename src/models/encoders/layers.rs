//! What encoders share: positions, and BERT's layer, whose norms follow its sums.

use super::Tokens;
use crate::models::multi_head::{attend, split_heads};
use crate::models::parameters::{Activation, MOST_LAYERS, Parameters, activation};
use crate::models::settings::Settings;
use crate::{Attention, DType, Result, Value};

impl<'g> Tokens<'g> {
    /// `[texts, 1, 1, keys]`.
    pub(super) fn seen_keys(self) -> Value<'g> {
        self.mask.unsqueeze(1).unsqueeze(1)
    }

    pub(super) fn places(self) -> Value<'g> {
        self.ids.graph().arange(self.ids.dim(1))
    }

    /// As in fairseq, they count on from the id of the padding, which has that for its own.
    pub(super) fn places_after(self, padding: usize) -> Value<'g> {
        let counts = (self.ids.not_equal(padding as i32) & self.mask).cast(DType::F32);
        (counts.cumsum(1) * counts).cast(DType::I32) + padding as i32
    }

    pub(super) fn unpadding(self) -> Unpadding<'g> {
        Unpadding(self.kept.map(|kept| {
            let places = self.mask.cast(DType::F32).reshape([self.mask.shape().iter().product()]).cumsum(0);
            [kept, (places.cast(DType::I32) - 1).maximum(0).reshape(self.mask.shape())]
        }))
    }
}

/// Only attention needs the texts apart, so all else can work on their tokens alone. It has the indices for both ways.
#[derive(Clone, Copy)]
pub(super) struct Unpadding<'g>(Option<[Value<'g>; 2]>);

impl<'g> Unpadding<'g> {
    /// From `[texts, tokens, size]` to one text of all tokens.
    pub fn unpadded(self, x: Value<'g>) -> Value<'g> {
        self.0.map_or(x, |[kept, _]| x.reshape([1, x.dim(0) * x.dim(1), x.dim(2)]).gather(1, kept))
    }

    /// The way back, on which the padding repeats some token.
    pub fn padded(self, x: Value<'g>) -> Value<'g> {
        self.0.map_or(x, |[_, places]| x.squeeze(0).gather(0, places))
    }
}

/// Those of a layer's parts.
pub(super) struct Names {
    pub qkv: [&'static str; 3],
    pub attention_output: &'static str,
    pub attention_norm: &'static str,
    pub mlp: [&'static str; 2],
    pub mlp_norm: &'static str,
}

pub(super) struct PostNormLayers {
    pub count: usize,
    pub heads: usize,
    pub epsilon: f32,
    pub activation: Activation,
}

impl PostNormLayers {
    /// By BERT's settings.
    pub fn of(config: &Settings) -> Result<Self> {
        if let Some(kind) = config.text("position_embedding_type")?.filter(|&own| own != "absolute") {
            return Err(config.unsupported(format!("the position embeddings {kind:?}"), "they must be absolute"));
        }
        if config.is_on("is_decoder")? {
            return Err(config.unsupported("is_decoder", "an encoder reads in both directions"));
        }
        Ok(Self {
            count: config.size("num_hidden_layers", Some(12), MOST_LAYERS)?,
            heads: config.size("num_attention_heads", Some(12), usize::MAX)?,
            epsilon: config.number("layer_norm_eps")?.unwrap_or(1e-12) as f32,
            activation: activation(config, "hidden_act")?,
        })
    }

    pub fn forward<'g>(
        &self,
        layers: &Parameters<'g>,
        names: &Names,
        x: Value<'g>,
        (tokens, mask): (Tokens<'g>, Value<'g>),
    ) -> Result<Value<'g>> {
        let (rows, options) = (tokens.unpadding(), Attention::default().mask(mask));
        let layer = |x: Value<'g>, own: Parameters<'g>| {
            let qkv = own.linears(names.qkv, x)?.map(|y| split_heads(rows.padded(y), self.heads));
            let attended = own.linear(names.attention_output, rows.unpadded(attend(qkv, &options)))?;
            let x = own.layer_norm(names.attention_norm, x + attended, self.epsilon)?;
            let hidden = (self.activation)(own.linear(names.mlp[0], x)?);
            own.layer_norm(names.mlp_norm, x + own.linear(names.mlp[1], hidden)?, self.epsilon)
        };
        Ok(rows.padded((0..self.count).map(|number| layers.within(number)).try_fold(rows.unpadded(x), layer)?))
    }
}
