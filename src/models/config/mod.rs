//! The settings that decoders have in common, from a `config.json` or from a GGUF file's metadata.

mod gguf;
mod mixture;
mod rope;
mod transformers;

pub(super) use self::mixture::Mixture;
pub(super) use self::rope::RopeConfig;
pub(super) use self::transformers::{global_rope, rope_settings};
use super::settings::Settings;
use crate::Result;

const LONGEST_HEAD: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Config {
    /// Which names its tensors have.
    pub is_gguf: bool,
    pub layers: usize,
    pub hidden_size: usize,
    pub heads: usize,
    /// These two are for each layer.
    pub intermediate_sizes: Vec<usize>,
    pub kv_heads: Vec<usize>,
    /// The most tokens that it was made to read.
    pub context: usize,
    pub epsilon: f32,
    /// It also has the `head_dim`.
    pub rope: RopeConfig,
    /// That of the layers with a sliding window, if they have their own.
    pub local_rope: Option<RopeConfig>,
    /// Whether a norm's weights are stored as their difference from one.
    pub norms_lack_one: bool,
    /// See [`Defaults::gguf_interleaves`].
    pub gguf_interleaves: bool,
    /// Whether the files also hold a vision or audio tower, which is left out.
    pub has_towers: bool,
    /// The layers past the last, which only draft further tokens (MTP) and are left out too.
    pub draft_layers: usize,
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
    /// None if a file must say.
    pub intermediate_size: Option<usize>,
    pub context: usize,
    /// That from before any RoPE scaling, if it does not come from the scaling's own settings.
    pub original_context: Option<f64>,
    pub epsilon: f64,
    pub rope_theta: f64,
    /// None unless the layers with a sliding window have their own RoPE.
    pub local_rope_theta: Option<f64>,
    /// None unless transformers follows `partial_rotary_factor`.
    pub rotated_share: Option<f64>,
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
        // With "vision", only the tokens of an image see each other.
        if !is_causal || settings.get("use_bidirectional_attention").is_some_and(|own| *own != false && own != "vision")
        {
            return Err(settings.unsupported("attention in both directions", "only causal models run"));
        }
        if settings.is_gguf { gguf::read(settings, defaults) } else { transformers::read(settings, defaults) }?
            .checked(settings)
    }

    pub fn checked(self, settings: &Settings) -> Result<Self> {
        if let Some(odd) = self.kv_heads.iter().find(|&&own| own > 0 && !self.heads.is_multiple_of(own)) {
            return Err(settings.invalid(format!("{} heads cannot share {odd} heads of keys", self.heads)));
        }
        for rope in self.local_rope.iter().chain([&self.rope]) {
            let (head_dim, rotated) = (rope.head_dim, 2 * rope.frequencies.len());
            if !head_dim.is_multiple_of(2) || rotated > head_dim {
                let reason = format!("a head of {head_dim} does not fall into pairs, to rotate {rotated} of them");
                return Err(settings.invalid(reason));
            }
            if !rope.is_finite() {
                return Err(settings.invalid("its rotary base and scaling give no finite frequencies"));
            }
        }
        Ok(self)
    }

    /// The numbers in all of a token's queries, and in all of its keys.
    pub fn q_and_kv_sizes(&self, layer: usize, head_dim: usize) -> [usize; 2] {
        [self.heads, self.kv_heads[layer].max(1)].map(|heads| heads.saturating_mul(head_dim))
    }

    /// For each layer, whether `layer_types` says that it is of the `other` kind, and not of full attention.
    pub fn layers_of(&self, settings: &Settings, other: &str) -> Result<Option<Vec<bool>>> {
        let Some(kinds) = settings.texts("layer_types")? else { return Ok(None) };
        if let Some(odd) = kinds.iter().find(|&&kind| kind != "full_attention" && kind != other) {
            return Err(settings
                .unsupported(format!("a layer of {odd:?}"), &format!("this family has full_attention and {other}")));
        }
        let too_few = || settings.invalid(format!("its layer_types are too few for {} layers", self.layers));
        Ok(Some(kinds.get(..self.layers).ok_or_else(too_few)?.iter().map(|&kind| kind == other).collect()))
    }

    /// Each layer's sliding window, if it has one. `slides` is given a layer's number, and what `layer_types` says of it.
    pub fn windows(
        &self,
        settings: &Settings,
        usual_window: Option<usize>,
        slides: impl Fn(usize, Option<bool>) -> bool,
    ) -> Result<Vec<Option<usize>>> {
        let kinds = self.layers_of(settings, "sliding_attention")?;
        let usual_window = usual_window.filter(|_| !settings.has("sliding_window"));
        // llama.cpp ignores `attention.sliding_window` for most, and a GGUF file cannot say that it is switched off.
        let window = settings.count("sliding_window")?.or(usual_window).filter(|&keys| keys > 0 && !settings.is_gguf);
        let listed = |layer: usize| kinds.as_ref().map(|kinds| kinds[layer]);
        Ok((0..self.layers).map(|layer| window.filter(|_| slides(layer, listed(layer)))).collect())
    }

    /// The same, for a family whose window llama.cpp honours too. Unless its file lists them, the last of each `period` of
    /// layers is global. `usual` is the window in GGUF, where 0 is none, and in transformers.
    pub fn alternating_windows(
        &self,
        settings: &Settings,
        period: usize,
        usual: [usize; 2],
    ) -> Result<Vec<Option<usize>>> {
        let pattern = settings.key(["attention.sliding_window_pattern", "sliding_window_pattern"]);
        let alternating = |period| Vec::from_iter((1..=self.layers).map(|count| !count.is_multiple_of(period)));
        let slides = match settings.get(pattern) {
            // In transformers, layers that simply take turns have no such setting.
            _ if period == 2 && !settings.is_gguf => alternating(period),
            Some(own) if own.is_array() => {
                settings.required(pattern, |settings, key| settings.flags(key, self.layers))?
            }
            _ => alternating(settings.size(pattern, Some(period), usize::MAX)?),
        };
        if !settings.is_gguf {
            return self.windows(settings, Some(usual[1]), |layer, listed| listed.unwrap_or(slides[layer]));
        }
        let base = settings.number("rope.freq_base")?.unwrap_or(1e4);
        if self.local_rope.is_none() && settings.number("rope.freq_base_swa")?.is_some_and(|own| own != base) {
            return Err(settings.unsupported("a rope.freq_base_swa of its own", "this family has one RoPE"));
        }
        let window = settings.count("attention.sliding_window")?.unwrap_or(usual[0]);
        Ok(slides.into_iter().map(|slides| (slides && window > 0).then_some(window)).collect())
    }
}
