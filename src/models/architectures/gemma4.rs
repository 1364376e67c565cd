//! Gemma 4: a Gemma 3 whose global layers have larger heads. Its later layers may read the keys and values of earlier ones,
//! each layer may have an embedding of the token, and experts may stand beside the MLP.

use super::gemma2::{GemmaLayer, capped, softcap};
use super::llama::{KEY_NORM, KEYS, Llama, QUERIES, VALUES};
use super::*;
use crate::models::config::global_rope;
use crate::models::loader::mapped;
use crate::{Constant, DType};

const DEFAULTS: Defaults = Defaults { norms_lack_one: false, ..gemma3::DEFAULTS };

pub(super) fn configure(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    read(settings, [512, 256])
}

/// The one whose towers are only embeddings.
pub(super) fn configure_unified(settings: &Settings) -> Result<Arc<dyn Architecture>> {
    read(settings, [1024, 0])
}

fn read(settings: &Settings, [usual_window, usual_embedding]: [usize; 2]) -> Result<Arc<dyn Architecture>> {
    expect_activation(settings, "hidden_activation", &["gelu_pytorch_tanh"])?;
    let mut llama = Llama::read_all_but_activation(settings, &DEFAULTS)?;
    let (layers, count) = (llama.config.layers, |names| settings.count(settings.key(names)));
    llama.windows = llama.config.alternating_windows(settings, 6, [0, usual_window])?;
    let first_sharer =
        layers.saturating_sub(count(["attention.shared_kv_layers", "num_kv_shared_layers"])?.unwrap_or(0));
    if !settings.is_gguf {
        llama.windows[layers - 1] = None;
        read_global_layers(settings, &mut llama)?;
        let widening = if settings.is_on("use_double_wide_mlp")? { 2 } else { 1 };
        llama.config.intermediate_sizes[first_sharer..].iter_mut().for_each(|size| *size *= widening);
    }
    if llama.windows[first_sharer..].iter().any(|own| !llama.windows[..first_sharer].contains(own)) {
        return Err(settings.invalid("a layer shares its keys and values, but no earlier one of its kind has any"));
    }
    if settings.is_on("enable_moe_block")? {
        llama = llama.with_experts(settings, 128, 8)?;
    }
    Ok(Arc::new(Gemma4 {
        llama: Llama {
            has_qk_norm: true,
            mlp_bias: false,
            scores: Scores { scale: Some(1.0), ..llama.scores },
            ..llama
        },
        first_sharer,
        keys_are_values: settings.is_on("attention_k_eq_v")?,
        embedding_size: count(["embedding_length_per_layer_input", "hidden_size_per_layer_input"])?
            .unwrap_or(usual_embedding),
        softcap: softcap(settings, "final_logit_softcapping", if settings.is_gguf { 30.0 } else { 0.0 })?,
    }))
}

/// transformers first had two settings for their heads, and now lists those layer by layer.
fn read_global_layers(settings: &Settings, llama: &mut Llama) -> Result<()> {
    let (config, local_dim) = (&mut llama.config, settings.size("head_dim", DEFAULTS.head_dim, usize::MAX)?);
    let older_heads = settings
        .count("num_global_key_value_heads")?
        .filter(|_| settings.get("attention_k_eq_v") == Some(&true.into()));
    let (listed, mut global_dim) = (settings.within("per_layer_config"), None);
    for (layer, window) in llama.windows.iter().enumerate() {
        let own =
            listed.keys().find(|key| key.parse() == Ok(layer)).map_or(listed.within(""), |key| listed.within(key));
        let is_older = window.is_none() && !settings.has("per_layer_config");
        let usual_dim = if is_older { settings.count("global_head_dim")?.unwrap_or(512) } else { local_dim };
        let head_dim = own.size("head_dim", Some(usual_dim), 1024)?;
        let usual_heads = older_heads.filter(|_| is_older).unwrap_or(config.kv_heads[layer]);
        config.kv_heads[layer] = own.size("num_key_value_heads", Some(usual_heads), usize::MAX)?;
        let expected = if window.is_some() { local_dim } else { *global_dim.get_or_insert(head_dim) };
        if head_dim != expected || own.keys().any(|key| !["head_dim", "num_key_value_heads"].contains(&key)) {
            return Err(settings.unsupported(
                format!("the per_layer_config of layer {layer}"),
                "it may only size the heads of global layers",
            ));
        }
    }
    config.rope = global_rope(settings, global_dim.unwrap_or(local_dim), &DEFAULTS)?;
    config.clone().checked(settings).map(drop)
}

struct Gemma4 {
    llama: Llama,
    /// From this layer on, each reads the keys and values of the last before it of its kind.
    first_sharer: usize,
    /// Whether a global layer's values are its keys, before their norm and RoPE.
    keys_are_values: bool,
    /// Of each layer's own embedding, or 0.
    embedding_size: usize,
    softcap: Option<f32>,
}

impl Gemma4 {
    fn layer(&self, loader: &mut Loader, index: usize, ropes: &[Rope; 2]) -> Result<Gemma4Layer> {
        let (Self { llama, embedding_size, .. }, hidden_size) = (self, self.config().hidden_size);
        let (is_global, has_keys) = (llama.windows[index].is_none(), index < self.first_sharer);
        let rope = &ropes[usize::from(is_global)];
        let lacks_values = if llama.config.is_gguf { !loader.has(VALUES) } else { self.keys_are_values && is_global };
        [KEYS, VALUES, KEY_NORM].into_iter().filter(|_| !has_keys).for_each(|names| loader.pass_over(names));
        let queries = Linear::load(loader, QUERIES, [llama.config.heads * rope.head_dim, hidden_size], llama.qkv_bias)?;
        let attention = llama.attention_of(
            loader,
            index,
            rope,
            queries,
            has_keys.then_some(if lacks_values { KEYS } else { VALUES }),
        )?;
        let mlp = llama.mlp(loader, index, geglu)?;
        let embedding = |loader: &mut Loader| {
            let gate =
                Linear::load(loader, ["inp_gate", "per_layer_input_gate"], [*embedding_size, hidden_size], false)?;
            let output = Linear::load(loader, ["proj", "per_layer_projection"], [hidden_size, *embedding_size], false)?;
            Result::Ok((gate, output, RmsNorm::load(loader, ["post_norm", "post_per_layer_input_norm"], hidden_size)?))
        };
        let scale = ["layer_output_scale", "layer_scalar"];
        Ok(Gemma4Layer {
            is_global,
            gemma: GemmaLayer::new(loader, AttentionParts { has_value_norm: true, ..attention }, mlp)?,
            experts: llama.mixtures[index].map(|mixture| BesideMlp::load(loader, mixture)).transpose()?,
            embedding: (*embedding_size > 0).then(|| embedding(loader)).transpose()?,
            scale: loader.has(scale).then(|| loader.vector(scale, 1)).transpose()?,
        })
    }
}

impl Architecture for Gemma4 {
    fn config(&self) -> &Config {
        &self.llama.config
    }

    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>> {
        let ropes = Rope::load_both(loader)?;
        let decoder = Decoder::load(loader, |loader, index| self.layer(loader, index, &ropes))?;
        let (before, (owners, sharers)) = (loader.findings.bytes, self.llama.windows.split_at(self.first_sharer));
        let embeddings =
            (self.embedding_size > 0).then(|| LayerEmbeddings::load(loader, self.embedding_size)).transpose()?;
        loader.findings.layer_table_bytes = loader.findings.bytes - before;
        let owner = |window: &Option<usize>| owners.iter().rposition(|own| own.is_none() == window.is_none());
        loader.findings.first_shared = sharers.iter().filter_map(owner).min();
        Ok(Box::new(Gemma4Model { decoder, embeddings, softcap: self.softcap }))
    }
}

struct Gemma4Model {
    decoder: Decoder<Gemma4Layer>,
    embeddings: Option<LayerEmbeddings>,
    softcap: Option<f32>,
}

impl Model for Gemma4Model {
    fn hidden_states<'g>(&self, tokens: Value<'g>, cache: &mut Cache<'g>, wanted: Option<Value<'g>>) -> Value<'g> {
        let x = self.decoder.embed(tokens);
        let (mut x, mut shared) = (x * (x.dim(1) as f32).sqrt(), [None; 2]);
        let embeddings = self.embeddings.as_ref().map(|own| own.forward(tokens, x));
        for (index, layer) in self.decoder.layers.iter().enumerate() {
            x = cache.layer(x, |x, cache| {
                let x = layer.gemma.attend_sharing(x, cache, &mut shared[usize::from(layer.is_global)]);
                layer.feed_forward(x, embeddings.map(|all| all.slice(1, index..=index).squeeze(1)))
            });
        }
        self.decoder.norm.forward(wanted.map_or(x, |rows| x.gather(0, rows)))
    }

    fn logits<'g>(&self, hidden: Value<'g>) -> Value<'g> {
        capped(self.decoder.head.forward(hidden), self.softcap)
    }
}

struct Gemma4Layer {
    is_global: bool,
    gemma: GemmaLayer,
    experts: Option<BesideMlp>,
    /// The gate of its own embedding, the projection of that, and a norm.
    embedding: Option<(Linear, Linear, RmsNorm)>,
    scale: Option<Constant>,
}

impl Gemma4Layer {
    fn feed_forward<'g>(&self, x: Value<'g>, embedding: Option<Value<'g>>) -> Value<'g> {
        let dense = self.gemma.mlp.forward(self.gemma.before_mlp.forward(x));
        let mut x = x + self.gemma.after_mlp.forward(self.experts.as_ref().map_or(dense, |own| own.forward(x, dense)));
        if let Some(((gate, output, norm), embedding)) = self.embedding.as_ref().zip(embedding) {
            x = x + norm.forward(output.forward(geglu(gate.forward(x), embedding)));
        }
        self.scale.as_ref().map_or(x, |scale| x * x.graph().constant(scale))
    }
}

struct BesideMlp {
    after_mlp: RmsNorm,
    before_router: RmsNorm,
    before: RmsNorm,
    experts: Experts,
    after: RmsNorm,
}

impl BesideMlp {
    fn load(loader: &mut Loader, mixture: Mixture) -> Result<Self> {
        let (experts, hidden_size) = (Experts::load(loader, mixture, geglu)?, loader.config.hidden_size);
        let mut norm = |names| RmsNorm::load(loader, names, hidden_size);
        let router = norm(["ffn_gate_inp.scale", "router.scale"])?;
        Ok(Self {
            after_mlp: norm(["post_ffw_norm_1", "post_feedforward_layernorm_1"])?,
            before_router: RmsNorm {
                weight: mapped(router.weight, |own| own / (hidden_size as f32).sqrt())?,
                ..router
            },
            before: norm(["pre_ffw_norm_2", "pre_feedforward_layernorm_2"])?,
            experts,
            after: norm(["post_ffw_norm_2", "post_feedforward_layernorm_2"])?,
        })
    }

    fn forward<'g>(&self, x: Value<'g>, dense: Value<'g>) -> Value<'g> {
        let routed = self.experts.forward_routed(self.before.forward(x), self.before_router.forward(x));
        self.after_mlp.forward(dense) + self.after.forward(routed)
    }
}

/// For each layer, a row of a table and a projection of the token's usual embedding.
struct LayerEmbeddings {
    table: Vec<Constant>,
    projection: Linear,
    norm: RmsNorm,
}

impl LayerEmbeddings {
    fn load(loader: &mut Loader, size: usize) -> Result<Self> {
        let shape @ [width, _] = [loader.config.layers.saturating_mul(size), loader.config.hidden_size];
        Ok(Self {
            table: loader.vocabulary_parts(["per_layer_token_embd", "model.embed_tokens_per_layer"], width)?,
            projection: Linear::load(
                loader,
                ["per_layer_model_proj", "model.per_layer_model_projection"],
                shape,
                false,
            )?,
            norm: RmsNorm::load(loader, ["per_layer_proj_norm", "model.per_layer_projection_norm"], size)?,
        })
    }

    /// `[tokens, layers, size]`.
    fn forward<'g>(&self, tokens: Value<'g>, x: Value<'g>) -> Value<'g> {
        let (step, size) = (self.table[0].shape()[0] as i32, self.norm.weight.shape()[0]);
        let from_part = |(number, part): (i32, &Constant)| {
            let is_here = (tokens / step).equal(number);
            x.graph().constant(part).gather(0, is_here.select(tokens - number * step, 0))
                * is_here.cast(DType::F32).unsqueeze(1)
        };
        let rows = (0..).zip(&self.table).map(from_part).reduce(|a, b| a + b).expect("the table has rows");
        let (shape, projected) =
            ([x.dim(0), rows.dim(1) / size, size], self.projection.forward(x) / (x.dim(1) as f32).sqrt());
        (self.norm.forward(projected.reshape(shape)) + rows.reshape(shape) * (size as f32).sqrt()) * 0.5_f32.sqrt()
    }
}
