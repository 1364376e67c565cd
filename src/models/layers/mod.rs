//! The layers that architectures share. Each takes `[tokens, features]`.
//!
//! They join and reorder weights where that saves a dispatch, so an architecture need not think of it.

mod attention;
mod cache;
mod decoder;
mod delta_net;
mod experts;
mod linear;
mod mlp;
mod norm;
mod rope;
mod short_conv;

pub(super) use attention::{AttentionParts, KeysAndValues, Scores, SelfAttention, Temperature};
#[cfg(feature = "text")]
pub(super) use cache::Whole;
pub(super) use cache::{Cache, CacheForm, Kept, Kind, Positions, Recall, Stage};
pub(super) use decoder::{Decoder, FeedForward, Layer, Mixer, Model, PreNormLayer};
pub(super) use delta_net::{DeltaNet, DeltaNetSizes};
pub(super) use experts::Experts;
pub(super) use linear::{Linear, Pair};
pub(super) use mlp::{Gate, GatedMlp, geglu, swiglu};
pub(super) use norm::RmsNorm;
pub(super) use rope::Rope;
pub(super) use short_conv::ShortConv;
