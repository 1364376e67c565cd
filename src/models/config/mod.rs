//! The settings that decoders have in common, from a `config.json` or from a GGUF file's metadata.

mod gguf;
mod rope;
mod transformers;

pub(super) use self::rope::RopeConfig;
use super::settings::Settings;
use crate::Result;

const MOST_LAYERS: usize = 1024;
const LONGEST_HEAD: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Config {
    /// Which names its tensors have.
    pub is_gguf: bool,
    pub layers: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// The most tokens that it was made to read.
    pub context: usize,
    pub epsilon: f32,
    pub rope: RopeConfig,
    /// Whether the embedding table gives the logits, if no other tensor does.
    pub may_be_tied: bool,
    /// The rows and columns that one scale of an 8-bit float matrix is for, if they are in tiles.
    pub scale_tile: Option<[usize; 2]>,
}

/// What an architecture's files leave unsaid: the defaults of its class in transformers, and llama.cpp's layout.
pub(super) struct Defaults {
    /// None for as many as there are heads.
    pub kv_heads: Option<usize>,
    /// None for an equal share of the hidden size.
    pub head_dim: Option<usize>,
    pub context: usize,
    pub rope_theta: f64,
    pub is_tied: bool,
    /// Whether llama.cpp's converter reorders the queries and keys, so that RoPE's pairs are neighbours.
    pub gguf_interleaves: bool,
}

impl Config {
    pub fn read(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        if settings.flag(if settings.is_gguf { "attention.causal" } else { "is_causal" })? == Some(false) {
            return Err(settings.unsupported("attention in both directions", "only causal models run"));
        }
        let config =
            if settings.is_gguf { gguf::read(settings, defaults) } else { transformers::read(settings, defaults) }?;
        let Self { heads, kv_heads, head_dim, ref rope, .. } = config;
        if !heads.is_multiple_of(kv_heads) {
            return Err(settings.invalid(format!("{heads} heads cannot share {kv_heads} heads of keys")));
        }
        let rotated = 2 * rope.frequencies.len();
        if !head_dim.is_multiple_of(2) || rotated > head_dim {
            return Err(
                settings.invalid(format!("a head of {head_dim} does not fall into pairs, to rotate {rotated} of them"))
            );
        }
        if !rope.frequencies.iter().all(|frequency| frequency.is_finite()) || !rope.amplitude.is_finite() {
            return Err(settings.invalid("its rotary base and scaling give no finite frequencies"));
        }
        Ok(config)
    }

    /// Each layer's sliding window, if it has one. `slides` is given a layer's number, and what `layer_types` says of it.
    pub fn windows(
        &self,
        settings: &Settings,
        usual_window: Option<usize>,
        slides: impl Fn(usize, Option<bool>) -> bool,
    ) -> Result<Vec<Option<usize>>> {
        let kinds = settings.texts("layer_types")?;
        if let Some(other) = kinds.iter().flatten().find(|kind| !["full_attention", "sliding_attention"].contains(kind))
        {
            return Err(settings.unsupported(format!("a layer of {other:?}"), "full and sliding attention run"));
        }
        if kinds.as_ref().is_some_and(|kinds| kinds.len() < self.layers) {
            return Err(settings.invalid(format!("its layer_types are too few for {} layers", self.layers)));
        }
        let usual_window = usual_window.filter(|_| !settings.has("sliding_window"));
        // llama.cpp ignores `attention.sliding_window` for these, and a GGUF file cannot say that it is switched off.
        let window = settings.count("sliding_window")?.or(usual_window).filter(|&keys| keys > 0 && !settings.is_gguf);
        let listed = |layer: usize| kinds.as_ref().map(|kinds| kinds[layer] == "sliding_attention");
        Ok((0..self.layers).map(|layer| window.filter(|_| slides(layer, listed(layer)))).collect())
    }
}
