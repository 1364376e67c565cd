//! ModernBERT: norms before each sum, RoPE, a gated MLP, and layers of which most see only the tokens nearby.

use super::{Architecture, Classifier, Head, HeadLayer, Parameters, Settings, Tokens};
use crate::models::multi_head::{attend, split_heads};
use crate::models::parameters::{MOST_LAYERS, activation};
use crate::{Attention, DType, Result, Tensor, Value};

pub(super) const ARCHITECTURE: Architecture = Architecture {
    model_type: "modernbert",
    forward,
    unused_positions: 0,
    classifier: Classifier {
        class: "ModernBert",
        base: "model",
        head: &[
            ("head.dense", HeadLayer::LinearWithoutBias),
            ("head.norm", HeadLayer::Norm),
            ("classifier", HeadLayer::Linear),
        ],
    },
};

fn forward<'g>(all: &Parameters<'g>, config: &Settings, tokens: Tokens<'g>, head: Head) -> Result<Value<'g>> {
    let (base, epsilon) = (all.base("model"), config.number("norm_eps")?.unwrap_or(1e-5) as f32);
    let (heads, act) =
        (config.size("num_attention_heads", Some(12), usize::MAX)?, activation(config, "hidden_activation")?);
    let (rows, embeddings) = (tokens.unpadding(), base.embedding("embeddings.tok_embeddings", tokens.ids)?);
    let mut x = base.layer_norm("embeddings.norm", rows.unpadded(embeddings), epsilon)?;

    let distances = (tokens.places() - tokens.places().unsqueeze(1)).abs();
    let reach = config.size("local_attention", Some(128), usize::MAX)? / 2;
    // Padding sees itself, so that each query has a key.
    let nearby = (tokens.seen_keys() | distances.equal(0)) & distances.less(reach as i32 + 1);
    let head_dim = x.dim(2) / heads;
    let global = (tokens.seen_keys(), angles(config, tokens, head_dim, ["full_attention", "global_rope_theta"], 16e4)?);
    let local = (nearby, angles(config, tokens, head_dim, ["sliding_attention", "local_rope_theta"], 1e4)?);
    let (kinds, period) =
        (config.texts("layer_types")?, config.size("global_attn_every_n_layers", Some(3), usize::MAX)?);

    for number in 0..config.size("num_hidden_layers", Some(22), MOST_LAYERS)? {
        let is_global =
            kinds.as_ref().and_then(|own| own.get(number)).map_or(number % period == 0, |&own| own == "full_attention");
        let (own, (mask, angles)) = (base.within("layers").within(number), if is_global { global } else { local });
        let normed = if number == 0 { x } else { own.layer_norm("attn_norm", x, epsilon)? };
        let [q, k, v] = parts(rows.padded(own.linear("attn.Wqkv", normed)?)).map(|part| split_heads(part, heads));
        let [q, k] = [q, k].map(|part| part.rope(angles.cos(), angles.sin(), false));
        x += own.linear("attn.Wo", rows.unpadded(attend([q, k, v], &Attention::default().mask(mask))))?;
        let [input, gate] = parts(own.linear("mlp.Wi", own.layer_norm("mlp_norm", x, epsilon)?)?);
        x += own.linear("mlp.Wo", act(input) * gate)?;
    }
    let (x, mask) = (rows.padded(base.layer_norm("final_norm", x, epsilon)?), tokens.mask.unsqueeze(2));
    let pooled = match (head, config.text("classifier_pooling")?) {
        (Head::None, _) => return Ok(x),
        (Head::Sequence, Some("mean")) => mask.select(x, 0.0).sum(1) / mask.cast(DType::F32).sum(1),
        (Head::Sequence, _) => x.slice(1, ..1).squeeze(1),
        (Head::Tokens, _) => x,
    };
    let hidden = activation(config, "classifier_activation")?(all.linear("head.dense", pooled)?);
    all.linear("classifier", all.layer_norm("head.norm", hidden, epsilon)?)
}

/// Equal ones, of the last axis.
fn parts<const N: usize>(x: Value<'_>) -> [Value<'_>; N] {
    let len = x.dim(-1) / N;
    std::array::from_fn(|part| x.slice(-1, part * len..(part + 1) * len))
}

/// `[tokens, head_dim / 2]`, for a kind of layer, whose base older files give under a name of its own.
fn angles<'g>(
    config: &Settings,
    tokens: Tokens<'g>,
    head_dim: usize,
    [kind, older]: [&str; 2],
    usual: f64,
) -> Result<Value<'g>> {
    let rope = config.within("rope_parameters").within(kind);
    if config.get("rope_scaling").is_some() || rope.text("rope_type")?.is_some_and(|own| own != "default") {
        return Err(config.unsupported("RoPE scaling", "an encoder runs only without it"));
    }
    let base = rope.number("rope_theta")?.or(config.number(older)?).unwrap_or(usual);
    let frequencies =
        Vec::from_iter((0..head_dim / 2).map(|pair| base.powf(-2.0 * pair as f64 / head_dim as f64) as f32));
    let frequencies = tokens.ids.graph().constant(Tensor::new([head_dim / 2], frequencies)?);
    Ok(tokens.places().cast(DType::F32).unsqueeze(1) * frequencies)
}
