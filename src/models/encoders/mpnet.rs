//! MPNet: a RoBERTa whose scores get a bias by the distance of each key, as in T5.

use super::layers::{Names, PostNormLayers};
use super::{Architecture, Classifier, Head, Parameters, Settings, Tokens, bert, roberta};
use crate::{Result, Tensor, Value};

const NAMES: Names = Names {
    qkv: ["attention.attn.q", "attention.attn.k", "attention.attn.v"],
    attention_output: "attention.attn.o",
    attention_norm: "attention.LayerNorm",
    ..bert::NAMES
};

pub(super) const ARCHITECTURE: Architecture = Architecture {
    model_type: "mpnet",
    forward,
    unused_positions: 2,
    classifier: Classifier { class: "MPNet", base: "mpnet", head: roberta::HEAD },
};

fn forward<'g>(all: &Parameters<'g>, config: &Settings, tokens: Tokens<'g>, head: Head) -> Result<Value<'g>> {
    let (layers, base) = (PostNormLayers::of(config)?, all.base("mpnet"));
    let tables = base.within("embeddings");
    let x = tables.embedding("word_embeddings", tokens.ids)?
        + tables.embedding("position_embeddings", tokens.places_after(1))?;
    let x = tables.layer_norm("LayerNorm", x, layers.epsilon)?;

    let (last, places) = (tokens.ids.dim(1) as i32 - 1, tokens.places());
    let buckets = Vec::from_iter((-last..=last).map(bucket));
    let by_distance =
        base.embedding("encoder.relative_attention_bias", x.graph().constant(Tensor::new([buckets.len()], buckets)?))?;
    let bias = by_distance.transpose(0, 1).gather(1, places - places.unsqueeze(1) + last);
    let mask = tokens.seen_keys().select(bias, f32::NEG_INFINITY);
    roberta::classify(all, layers.forward(&base.within("encoder.layer"), &NAMES, x, (tokens, mask))?, head)
}

/// There are 16 for each direction. Past 8, they grow by the root of 2.
fn bucket(distance: i32) -> i32 {
    let size = distance.abs().min(128);
    16 * i32::from(distance > 0) + if size < 8 { size } else { (2 + (size * size).ilog2() as i32).min(15) }
}
