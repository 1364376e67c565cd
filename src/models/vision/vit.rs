//! The Vision Transformer (Dosovitskiy et al., 2020).

use crate::models::multi_head::{attend, split_heads};
use crate::models::parameters::{MOST_LAYERS, Parameters, activation};
use crate::models::settings::Settings;
use crate::{Attention, Result, Value, Window};

const QKV: [&str; 3] = ["attention.attention.query", "attention.attention.key", "attention.attention.value"];

pub(super) fn forward<'g>(all: &Parameters<'g>, config: &Settings, pixels: Value<'g>) -> Result<Value<'g>> {
    let (heads, activation) =
        (config.size("num_attention_heads", Some(12), usize::MAX)?, activation(config, "hidden_act")?);
    let (epsilon, base) = (config.number("layer_norm_eps")?.unwrap_or(1e-12) as f32, all.base("vit"));

    let (tables, projection) = (base.within("embeddings"), "patch_embeddings.projection");
    let filters = tables.within(projection).get("weight")?;
    let patches = tables.conv(projection, pixels, &Window::default().stride([filters.dim(2), filters.dim(3)]))?;
    let [batch, width] = [0, 1].map(|axis| patches.dim(axis));
    let patches = patches.reshape([batch, width, patches.dim(2) * patches.dim(3)]).transpose(1, 2);
    let class = tables.get("cls_token")?.broadcast_to([batch, 1, width]);
    let mut x = pixels.graph().concat(1, [class, patches]) + tables.get("position_embeddings")?;

    for number in 0..config.size("num_hidden_layers", Some(12), MOST_LAYERS)? {
        let layer = base.within("encoder.layer").within(number);
        let qkv = layer.linears(QKV, layer.layer_norm("layernorm_before", x, epsilon)?)?;
        x += layer
            .linear("attention.output.dense", attend(qkv.map(|y| split_heads(y, heads)), &Attention::default()))?;
        let hidden = layer.linear("intermediate.dense", layer.layer_norm("layernorm_after", x, epsilon)?)?;
        x += layer.linear("output.dense", activation(hidden))?;
    }
    all.linear("classifier", base.layer_norm("layernorm", x.slice(1, ..1).squeeze(1), epsilon)?)
}
