//! The settings that decoders have in common, from a `config.json` or from a GGUF file's metadata.

mod gguf;
mod rope;
mod transformers;

pub(super) use self::rope::RopeConfig;
pub(super) use self::transformers::rope_settings;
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
    /// That of the layers with a sliding window, if they have their own.
    pub local_rope: Option<RopeConfig>,
    /// Whether a norm's weights are stored as their difference from one.
    pub norms_lack_one: bool,
    /// Whether the files also hold a vision or audio tower, which is left out.
    pub has_towers: bool,
    /// Whether the embedding table gives the logits, if no other tensor does.
    pub may_be_tied: bool,
    /// The rows and columns that one scale of an 8-bit float matrix is for, if they are in tiles.
    pub scale_tile: Option<[usize; 2]>,
}

/// What an architecture's files leave unsaid: the defaults of its class in transformers, and llama.cpp's layout.
pub(super) struct Defaults {
    /// None if a file must say.
    pub heads: Option<usize>,
    /// None for as many as there are heads.
    pub kv_heads: Option<usize>,
    /// None for an equal share of the hidden size.
    pub head_dim: Option<usize>,
    pub context: usize,
    pub epsilon: f64,
    pub rope_theta: f64,
    /// None unless the layers with a sliding window have their own RoPE.
    pub local_rope_theta: Option<f64>,
    /// Whether transformers follows `partial_rotary_factor`.
    pub rotates_part: bool,
    pub is_tied: bool,
    /// Whether transformers stores a norm's weights as their difference from one. llama.cpp's converter adds it.
    pub norms_lack_one: bool,
    /// Whether llama.cpp reads YaRN's finer settings.
    pub gguf_has_all_of_yarn: bool,
    /// Whether llama.cpp's converter reorders the queries and keys, so that RoPE's pairs are neighbours.
    pub gguf_interleaves: bool,
}

impl Config {
    pub fn read(settings: &Settings, defaults: &Defaults) -> Result<Self> {
        let is_causal = settings.flag(settings.key(["attention.causal", "is_causal"]))? != Some(false);
        if !is_causal || settings.is_on("use_bidirectional_attention")? {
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
        if !config.local_rope.iter().chain([rope]).all(RopeConfig::is_finite) {
            return Err(settings.invalid("its rotary base and scaling give no finite frequencies"));
        }
        Ok(config)
    }

    /// The numbers in all of a token's queries, and in all of its keys.
    pub fn q_and_kv_sizes(&self) -> [usize; 2] {
        [self.heads, self.kv_heads].map(|heads| heads.saturating_mul(self.head_dim))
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
        // llama.cpp ignores `attention.sliding_window` for most, and a GGUF file cannot say that it is switched off.
        let window = settings.count("sliding_window")?.or(usual_window).filter(|&keys| keys > 0 && !settings.is_gguf);
        let listed = |layer: usize| kinds.as_ref().map(|kinds| kinds[layer] == "sliding_attention");
        Ok((0..self.layers).map(|layer| window.filter(|_| slides(layer, listed(layer)))).collect())
    }
}
