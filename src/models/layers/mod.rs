//! The layers that architectures share. Each takes `[tokens, features]`.
//!
//! They join and reorder weights where that saves a dispatch, so an architecture need not think of it.

mod attention;
mod decoder;
mod kv_cache;
mod linear;
mod mlp;
mod norm;
mod rope;

pub(super) use attention::{AttentionParts, Scores, SelfAttention, Temperature};
pub(super) use decoder::{Decoder, Layer, Model};
pub(super) use kv_cache::{CacheSize, KvCache};
pub(super) use linear::Linear;
pub(super) use mlp::{Activation, GatedMlp};
pub(super) use norm::RmsNorm;
pub(super) use rope::Rope;
