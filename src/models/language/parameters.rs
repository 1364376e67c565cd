//! A model's tensors by their roles, each checked against its configuration.

use std::collections::BTreeSet;

use super::config::Config;
use crate::error::{Error, Result};
use crate::io::formats::Weights;
use crate::tensor::{Constant, DType, Format};

/// A tensor's name in GGUF and in transformers.
type Names = [&'static str; 2];

/// What files hold beside the model: tables that are computed anew, and scales for 8-bit activations.
const IGNORED: [&str; 6] = [".inv_freq", ".input_scale", ".input_scale_ub", ".k_scale", ".v_scale", ".kv_scale"];

#[derive(Clone)]
pub(super) struct Parameters {
    /// `[vocabulary, width]`.
    pub embeddings: Constant,
    pub layers: Vec<LayerParameters>,
    pub final_norm: Constant,
    /// None if it is the embedding table.
    pub head: Option<Linear>,
}

#[derive(Clone)]
pub(super) struct LayerParameters {
    pub attention_norm: Constant,
    pub queries: Linear,
    pub keys: Linear,
    pub values: Linear,
    /// The gains for each head of queries, and of keys.
    pub head_norms: Option<[Constant; 2]>,
    pub output: Linear,
    pub feed_forward_norm: Constant,
    pub gate: Linear,
    pub up: Linear,
    pub down: Linear,
}

#[derive(Clone)]
pub(super) struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Constant,
    pub bias: Option<Constant>,
}

struct Reader<'a> {
    weights: &'a Weights,
    config: &'a Config,
    /// Which of a tensor's [`Names`] the file uses.
    naming: usize,
    prefix: String,
    unread: BTreeSet<&'a str>,
    /// See [`Constant::on_host`].
    failure: Option<Error>,
}

impl Parameters {
    /// A GGUF file may also hold a factor for each rotary frequency, which goes into `config`.
    pub fn read(weights: &Weights, config: &mut Config, is_gguf: bool) -> Result<Self> {
        let unread = weights.names().filter(|name| !IGNORED.iter().any(|end| name.ends_with(end))).collect();
        let mut reader =
            Reader { weights, config, naming: usize::from(!is_gguf), prefix: String::new(), unread, failure: None };
        let table = reader.name(["token_embd", "model.embed_tokens"], "weight");
        let vocabulary = weights.get(&table)?.shape().first().copied().unwrap_or(0).max(1);
        let (width, head) = (config.width, ["output", "lm_head"]);
        let embeddings = reader.matrix(&table, [vocabulary, width])?;
        let final_norm = reader.gain(["output_norm", "model.norm"], width)?;
        // As in transformers, a head in the file counts even if the configuration says that it is tied.
        let has_head = reader.has(&reader.name(head, "weight")) || !config.may_be_tied;
        let head = has_head.then(|| reader.linear(head, [vocabulary, width], config.biases.head)).transpose()?;
        let factors = reader.optional_vector("rope_freqs.weight", config.rotary.frequencies.len())?;
        let layers = (0..config.layers.len()).map(|index| reader.layer(index)).collect::<Result<_>>()?;
        reader.failure.map_or(Ok(()), Err)?;
        if let Some(name) = reader.unread.first() {
            let what = format!("{}: the tensor {name:?}", weights.path.display());
            return Err(Error::Unsupported {
                what,
                reason: format!("a {} model has no use for it", config.architecture),
            });
        }
        if let Some(factors) = factors {
            let factors = factors.read()?.to_vec::<f32>()?;
            if !factors.iter().all(|&factor| factor > 0.0) {
                return Err(Error::file(&weights.path, "its rope_freqs are not all positive"));
            }
            config.rotary.frequencies.iter_mut().zip(factors).for_each(|(own, factor)| *own /= f64::from(factor));
        }
        Ok(Self { embeddings, layers, final_norm, head })
    }

    /// The format of the first of its layers' matrices that is quantised.
    pub fn quantised(&self) -> Option<Format> {
        let formats = self.layers.iter().flat_map(|layer| {
            let LayerParameters { queries, keys, values, output, gate, up, down, .. } = layer;
            [queries, keys, values, output, gate, up, down].map(|linear| linear.weight.format())
        });
        formats.flatten().find(|format| format.block_len() > 1 && *format != Format::F8_Scaled)
    }

    pub fn vocabulary(&self) -> usize {
        self.embeddings.shape()[0]
    }
}

impl Reader<'_> {
    fn layer(&mut self, index: usize) -> Result<LayerParameters> {
        let Config { width, hidden, heads, shared_heads, depth, biases, .. } = *self.config;
        let (all, shared) = (heads.saturating_mul(depth), shared_heads.saturating_mul(depth));
        self.prefix = format!("{}.{index}.", ["blk", "model.layers"][self.naming]);
        let (query_norm, key_norm) = (["attn_q_norm", "self_attn.q_norm"], ["attn_k_norm", "self_attn.k_norm"]);
        Ok(LayerParameters {
            attention_norm: self.gain(["attn_norm", "input_layernorm"], width)?,
            queries: self.linear(["attn_q", "self_attn.q_proj"], [all, width], biases.projections)?,
            keys: self.linear(["attn_k", "self_attn.k_proj"], [shared, width], biases.projections)?,
            values: self.linear(["attn_v", "self_attn.v_proj"], [shared, width], biases.projections)?,
            head_norms: match self.config.architecture == "qwen3" {
                true => Some([self.gain(query_norm, depth)?, self.gain(key_norm, depth)?]),
                false => None,
            },
            output: self.linear(["attn_output", "self_attn.o_proj"], [width, all], biases.output)?,
            feed_forward_norm: self.gain(["ffn_norm", "post_attention_layernorm"], width)?,
            gate: self.linear(["ffn_gate", "mlp.gate_proj"], [hidden, width], biases.feed_forward)?,
            up: self.linear(["ffn_up", "mlp.up_proj"], [hidden, width], biases.feed_forward)?,
            down: self.linear(["ffn_down", "mlp.down_proj"], [width, hidden], biases.feed_forward)?,
        })
    }

    fn name(&self, names: Names, part: &str) -> String {
        format!("{}{}.{part}", self.prefix, names[self.naming])
    }

    fn has(&self, name: &str) -> bool {
        self.unread.contains(name)
    }

    fn invalid(&self, name: &str, reason: String) -> Error {
        Error::InvalidModel { node: format!("{}: the tensor {name:?}", self.weights.path.display()), reason }
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Constant> {
        let constant = self.weights.get(name)?;
        self.unread.remove(name);
        if constant.dtype().widened() != DType::F32 {
            let what = format!("{}: the {} tensor {name:?}", self.weights.path.display(), constant.dtype());
            return Err(Error::Unsupported {
                what,
                reason: "a model's weights must be floats of up to 32 bits, or GGUF's blocks".into(),
            });
        }
        match constant.shape() {
            own if own == shape => Ok(constant),
            own => Err(self.invalid(name, format!("its shape is {own:?}, but the configuration makes it {shape:?}"))),
        }
    }

    /// Vectors are small, so they are widened here.
    fn vector(&mut self, name: &str, len: usize) -> Result<Constant> {
        let vector = self.floats(name, &[len])?.on_host(&mut self.failure);
        if self.failure.is_some() { Ok(vector) } else { Ok(vector.read()?.cast(DType::F32).into()) }
    }

    fn optional_vector(&mut self, name: &str, len: usize) -> Result<Option<Constant>> {
        self.has(name).then(|| self.vector(name, len)).transpose()
    }

    fn gain(&mut self, names: Names, len: usize) -> Result<Constant> {
        self.vector(&self.name(names, "weight"), len)
    }

    fn linear(&mut self, names: Names, shape: [usize; 2], adds_bias: bool) -> Result<Linear> {
        let weight = self.matrix(&self.name(names, "weight"), shape)?;
        let bias = self.optional_vector(&self.name(names, "bias"), shape[0])?;
        Ok(Linear { weight, bias: bias.filter(|_| adds_bias) })
    }

    /// It reads as f32, and has taken in any scales.
    fn matrix(&mut self, name: &str, shape @ [rows, columns]: [usize; 2]) -> Result<Constant> {
        let matrix = self.floats(name, &shape)?;
        let scales = ["scale", "scale_inv"].map(|end| format!("{name}_{end}")).into_iter().find(|name| self.has(name));
        let Some(scales_name) = scales else {
            return matrix.encoding().map_or(Ok(matrix.clone()), |own| matrix.pack(own));
        };
        let scales = self.weights.get(&scales_name)?;
        self.unread.remove(scales_name.as_str());
        let tile = match *scales.shape() {
            _ if scales.len() == 1 => [rows, columns],
            [len] | [len, 1] if len == rows => [1, columns],
            _ => self.config.scale_tile.unwrap_or([1, columns]),
        };
        matrix.with_scales(&scales, tile).map_err(|reason| self.invalid(name, reason))
    }
}
