//! BERT, which MiniLM, E5 and BGE are too.

use super::layers::{Names, PostNormLayers};
use super::{Architecture, Classifier, Head, HeadLayer, Parameters, Settings, Tokens};
use crate::{Result, Value};

pub(super) const NAMES: Names = Names {
    qkv: ["attention.self.query", "attention.self.key", "attention.self.value"],
    attention_output: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    mlp: ["intermediate.dense", "output.dense"],
    mlp_norm: "output.LayerNorm",
};

pub(super) const ARCHITECTURE: Architecture = Architecture {
    model_type: "bert",
    forward,
    unused_positions: 0,
    classifier: Classifier {
        class: "Bert",
        base: "bert",
        head: &[("bert.pooler.dense", HeadLayer::Linear), ("classifier", HeadLayer::Linear)],
    },
};

fn forward<'g>(all: &Parameters<'g>, config: &Settings, tokens: Tokens<'g>, head: Head) -> Result<Value<'g>> {
    let base = all.base("bert");
    let x = encode(&base, config, tokens, tokens.places())?;
    match head {
        Head::None => Ok(x),
        Head::Sequence => all.linear("classifier", base.linear("pooler.dense", x.slice(1, ..1).squeeze(1))?.tanh()),
        Head::Tokens => all.linear("classifier", x),
    }
}

pub(super) fn encode<'g>(
    base: &Parameters<'g>,
    config: &Settings,
    tokens: Tokens<'g>,
    places: Value<'g>,
) -> Result<Value<'g>> {
    let (layers, tables) = (PostNormLayers::of(config)?, base.within("embeddings"));
    let x = tables.embedding("word_embeddings", tokens.ids)?
        + tables.embedding("token_type_embeddings", tokens.types)?
        + tables.embedding("position_embeddings", places)?;
    let x = tables.layer_norm("LayerNorm", x, layers.epsilon)?;
    layers.forward(&base.within("encoder.layer"), &NAMES, x, (tokens, tokens.seen_keys()))
}
