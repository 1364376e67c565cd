//! DistilBERT: a BERT with other names, and no types of token.

use super::layers::{Names, PostNormLayers};
use super::{Architecture, Classifier, Head, HeadLayer, Parameters, Settings, Tokens};
use crate::models::parameters::{MOST_LAYERS, activation};
use crate::{Result, Value};

const NAMES: Names = Names {
    qkv: ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    mlp: ["ffn.lin1", "ffn.lin2"],
    mlp_norm: "output_layer_norm",
};

pub(super) const ARCHITECTURE: Architecture = Architecture {
    model_type: "distilbert",
    forward,
    unused_positions: 0,
    classifier: Classifier {
        class: "DistilBert",
        base: "distilbert",
        head: &[("pre_classifier", HeadLayer::Linear), ("classifier", HeadLayer::Linear)],
    },
};

fn forward<'g>(all: &Parameters<'g>, config: &Settings, tokens: Tokens<'g>, head: Head) -> Result<Value<'g>> {
    let layers = PostNormLayers {
        count: config.size("n_layers", Some(6), MOST_LAYERS)?,
        heads: config.size("n_heads", Some(12), usize::MAX)?,
        epsilon: 1e-12,
        activation: activation(config, "activation")?,
    };
    let base = all.base("distilbert");
    let tables = base.within("embeddings");
    let x =
        tables.embedding("word_embeddings", tokens.ids)? + tables.embedding("position_embeddings", tokens.places())?;
    let x = tables.layer_norm("LayerNorm", x, layers.epsilon)?;
    let x = layers.forward(&base.within("transformer.layer"), &NAMES, x, (tokens, tokens.seen_keys()))?;
    match head {
        Head::None => Ok(x),
        Head::Sequence => all.linear("classifier", all.linear("pre_classifier", x.slice(1, ..1).squeeze(1))?.relu()),
        Head::Tokens => all.linear("classifier", x),
    }
}
