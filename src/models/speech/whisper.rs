//! Whisper (Radford et al., 2022): an encoder of log-mel spectrograms, and a decoder that attends to it.

use std::path::PathBuf;

use super::vocabulary::Vocabulary;
use super::{RATE, TICK, export};
use crate::models::multi_head::{attend, split_heads};
use crate::models::parameters::{Activation, MOST_LAYERS, NamedWeights, Parameters, activation};
use crate::models::settings::{ConfigFile, Settings};
use crate::{Attention, Border, DType, Graph, Mel, Precision, Repository, Result, Taper, Value, Window};

/// The samples of a spectrum, and those from one to the next.
const FRAME: usize = 400;
const HOP: usize = TICK / 2;
const EPSILON: f32 = 1e-5;

/// A model's files, which need no device.
pub(in crate::models) struct Whisper {
    weights: Box<dyn NamedWeights>,
    /// Those of the weights.
    pub files: Vec<PathBuf>,
    pub(super) vocabulary: Vocabulary,
    pub(super) precision: Precision,
    bands: usize,
    encoder: Stack,
    decoder: Stack,
    activation: Activation,
    is_tied: bool,
}

struct Stack {
    layers: usize,
    heads: usize,
    positions: usize,
}

impl Whisper {
    /// With its safetensors, or else its ONNX export, or else the weights of a `file`.
    pub fn open(repository: &mut Repository, file: Option<&str>) -> Result<Self> {
        let config_file = ConfigFile::read(repository)?;
        let config = config_file.settings();
        match config.required("model_type", Settings::text)? {
            "whisper" if !config.is_on("scale_embedding")? => {}
            "whisper" => return Err(config.unsupported("scale_embedding", "Whisper's embeddings are not scaled")),
            other => return Err(config.unsupported(format!("transcribing with {other:?}"), "only Whisper runs")),
        }
        let stack = |name: &str, positions: &str, most| {
            Result::Ok(Stack {
                layers: config.size(&format!("{name}_layers"), None, MOST_LAYERS)?,
                heads: config.size(&format!("{name}_attention_heads"), None, usize::MAX)?,
                positions: config.size(positions, Some(most), 4 * most)?,
            })
        };
        let (encoder, decoder) =
            (stack("encoder", "max_source_positions", 1500)?, stack("decoder", "max_target_positions", 448)?);
        let (bands, activation) =
            (config.size("num_mel_bins", Some(80), FRAME / 2)?, activation(&config, "activation_function")?);
        let (vocabulary, is_tied) =
            (Vocabulary::read(repository, &config)?, config.flag("tie_word_embeddings")? != Some(false));
        // These come last: they are a long download, and a cache that has them counts as whole.
        let (weights, files) = export::or_safetensors(repository, file)?;
        let precision = Precision::F32;
        let own = Self { weights, files, vocabulary, precision, bands, encoder, decoder, activation, is_tied };
        config_file.checked(own.listening()?).map(|_| own)
    }

    /// The samples that it hears at once.
    pub(super) fn window(&self) -> usize {
        self.encoder.positions * TICK
    }

    /// The most tokens that it may write of those. The other half of its positions is for an earlier text.
    pub(super) fn most_tokens(&self) -> usize {
        self.decoder.positions / 2
    }

    /// From a window's samples to the keys and values of each of the decoder's layers, which become states too.
    pub(super) fn encode<'g>(&'g self, samples: Value<'g>) -> Result<Vec<[Value<'g>; 2]>> {
        let (g, base) = (samples.graph(), self.parameters(samples.graph()).base("model"));
        let (own, padded) = (base.within("encoder"), Window::default().padding([1]));
        let x = own.conv("conv1", log_mel(samples, self.bands).unsqueeze(0), &padded)?.gelu();
        let x = own.conv("conv2", x, &padded.stride([2]))?.gelu().transpose(1, 2);
        let mut x = x + own.get("embed_positions.weight")?;
        for layer in (0..self.encoder.layers).map(|number| own.within("layers").within(number)) {
            let h = layer.layer_norm("self_attn_layer_norm", x, EPSILON)?;
            let qkv = project(&layer, ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"], h, &self.encoder)?;
            x = self.mlp(&layer, x + layer.linear("self_attn.out_proj", attend(qkv, &Attention::default()))?)?;
        }
        let x = own.layer_norm("layer_norm", x, EPSILON)?;
        let keys_and_values = |number| {
            let layer = base.within("decoder.layers").within(number);
            let both = project(&layer, ["encoder_attn.k_proj", "encoder_attn.v_proj"], x, &self.decoder)?;
            let states = self.states(g, "heard", number, &both[0].shape());
            states.iter().zip(both).for_each(|((name, _), new)| g.assign(name, new.cast(self.cache_type())));
            Ok(both.map(|own| own.cast(self.cache_type())))
        };
        (0..self.decoder.layers).map(keys_and_values).collect()
    }

    /// The logits after one `token`. Without what [`encode`](Self::encode) gave, it attends to what an earlier run has `heard`.
    pub(super) fn decode<'g>(
        &'g self,
        [token, position]: [Value<'g>; 2],
        heard: Option<&[[Value<'g>; 2]]>,
    ) -> Result<Value<'g>> {
        let (g, all) = (token.graph(), self.parameters(token.graph()));
        let (own, stack) = (all.base("model").within("decoder"), &self.decoder);
        let x = own.embedding("embed_tokens", token)? + own.embedding("embed_positions", position)?;
        let (mut x, head_dim) = (x.unsqueeze(0), x.dim(-1) / stack.heads);
        for number in 0..stack.layers {
            let layer = own.within("layers").within(number);
            let h = layer.layer_norm("self_attn_layer_norm", x, EPSILON)?;
            let [q, k, v] = project(&layer, ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"], h, stack)?;
            let append = |(name, held): (String, Value<'g>), new: Value<'g>| {
                let held = held.update(0, position, new.permute([2, 0, 1, 3]).cast(held.dtype()));
                g.assign(&name, held);
                held.permute([1, 2, 0, 3])
            };
            let [keys, values] = self.states(g, "said", number, &[stack.positions, 1, stack.heads, head_dim]);
            let said = attend([q, append(keys, k), append(values, v)], &Attention::default().position(position));
            x += layer.linear("self_attn.out_proj", said)?;

            let h = layer.layer_norm("encoder_attn_layer_norm", x, EPSILON)?;
            let [q] = project(&layer, ["encoder_attn.q_proj"], h, stack)?;
            let stored = || self.states(g, "heard", number, &[1, stack.heads, self.encoder.positions, head_dim]);
            let [k, v] = heard.map_or_else(|| stored().map(|(_, held)| held), |all| all[number]);
            x =
                self.mlp(&layer, x + layer.linear("encoder_attn.out_proj", attend([q, k, v], &Attention::default()))?)?;
        }
        let x = own.layer_norm("layer_norm", x, EPSILON)?;
        let logits = match self.is_tied {
            true => x.matmul(own.matrix("embed_tokens")?.transpose(0, 1)),
            false => all.linear("proj_out", x)?,
        };
        Ok(logits.reshape([self.vocabulary.len]))
    }

    fn mlp<'g>(&self, layer: &Parameters<'g>, x: Value<'g>) -> Result<Value<'g>> {
        let hidden = layer.linear("fc1", layer.layer_norm("final_layer_norm", x, EPSILON)?)?;
        Ok(x + layer.linear("fc2", (self.activation)(hidden))?)
    }

    fn parameters<'g>(&'g self, g: &'g Graph) -> Parameters<'g> {
        Parameters::new(g, &*self.weights)
    }

    fn cache_type(&self) -> DType {
        if self.precision == Precision::F16 { DType::F16 } else { DType::F32 }
    }

    /// A layer's KV cache, with the names of its two tensors.
    fn states<'g>(&self, g: &'g Graph, kind: &str, layer: usize, shape: &[usize]) -> [(String, Value<'g>); 2] {
        ["keys", "values"].map(|part| format!("{kind} {part} {layer}")).map(|name| {
            let held = g.state(&name, self.cache_type(), shape);
            (name, held)
        })
    }
}

/// The heads of each of these linear layers.
fn project<'g, const N: usize>(
    layer: &Parameters<'g>,
    names: [&str; N],
    x: Value<'g>,
    stack: &Stack,
) -> Result<[Value<'g>; N]> {
    Ok(layer.linears(names, x)?.map(|y| split_heads(y, stack.heads)))
}

/// `[bands, frames]`, over a range of 2.
fn log_mel(samples: Value<'_>, bands: usize) -> Value<'_> {
    let g = samples.graph();
    let centred = samples.pad(0, FRAME / 2, FRAME / 2 - 1, Border::Reflect);
    let spectra = centred.stft(g.taper(Taper::Hann, FRAME, true), HOP);
    let [re, im] = [0, 1].map(|part| spectra.slice(2, part..=part).squeeze(2));
    // Powers span more than f16 does, so this is no matmul, whose precision may be lowered.
    let filters = g.mel_filters(FRAME, &Mel::new(bands, RATE as f32)).transpose(0, 1).unsqueeze(1);
    let log10 = ((re * re + im * im) * filters).sum(2).maximum(1e-10).log() * std::f32::consts::LOG10_E;
    (log10.maximum(log10.max(..) - 8.0) + 4.0) * 0.25
}
