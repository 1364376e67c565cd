//! The one description that every supported architecture is read into.

mod gguf;
mod rotary;
mod transformers;

pub(super) use rotary::Rotary;

use super::settings::Settings;
use crate::error::Result;

const MOST_LAYERS: usize = 1024;
const DEEPEST_HEAD: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Config {
    pub architecture: String,
    pub layers: Vec<LayerConfig>,
    pub width: usize,
    /// The width inside the feed-forward part.
    pub hidden: usize,
    pub heads: usize,
    /// The heads of keys and values.
    pub shared_heads: usize,
    /// The size of one head.
    pub depth: usize,
    /// The most tokens that it was made to read.
    pub context: usize,
    pub epsilon: f32,
    pub rotary: Rotary,
    /// Whether the embedding table gives the logits, if no other tensor does.
    pub may_be_tied: bool,
    pub biases: Biases,
    /// The rows and columns that one scale of an 8-bit float matrix is for, if they are in tiles.
    pub scale_tile: Option<[usize; 2]>,
}

/// Which matmuls add their bias, if the file has one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Biases {
    /// Those of the queries, keys and values.
    pub projections: bool,
    pub output: bool,
    pub feed_forward: bool,
    pub head: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LayerConfig {
    pub window: Option<usize>,
    pub is_rotary: bool,
}

fn architecture<'a>(settings: &Settings<'a>, key: &str, known: &[&str]) -> Result<&'a str> {
    match settings.required(key, Settings::text)? {
        name if known.contains(&name) => Ok(name),
        name => Err(settings
            .unsupported(format!("the architecture {name:?}"), &format!("the ones that run are {}", known.join(", ")))),
    }
}

/// A count from 1 to `most`, by default `default`.
fn size(settings: &Settings, key: &str, default: Option<usize>, most: usize) -> Result<usize> {
    match settings.required(key, |settings, key| Ok(settings.count(key)?.or(default)))? {
        0 => Err(settings.invalid(format!("its {key} is 0"))),
        size if size > most => Err(settings.unsupported(format!("a {key} of {size}"), &format!("the limit is {most}"))),
        size => Ok(size),
    }
}

impl Config {
    fn checked(self, settings: &Settings) -> Result<Self> {
        let Self { heads, shared_heads, depth, .. } = self;
        if !heads.is_multiple_of(shared_heads) {
            return Err(settings.invalid(format!("{heads} heads cannot share {shared_heads} heads of keys")));
        }
        let turned = 2 * self.rotary.frequencies.len();
        if !depth.is_multiple_of(2) || turned > depth {
            return Err(
                settings.invalid(format!("a head of {depth} does not fall into pairs, to turn {turned} of them"))
            );
        }
        if !self.rotary.frequencies.iter().all(|frequency| frequency.is_finite()) || !self.rotary.amplitude.is_finite()
        {
            return Err(settings.invalid("its rotary base and scaling give no finite frequencies"));
        }
        Ok(self)
    }
}
