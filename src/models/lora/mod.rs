//! LoRA: a low-rank change to some of a model's matrices, which is added as they run. So they stay packed, and shared.

pub(super) mod files;
mod low_rank;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub(super) use self::low_rank::LowRank;
use super::config::Config;
use super::loader::Names;
use crate::{Error, Result};

/// A LoRA adapter, as PEFT saves it or in GGUF. It needs no device. See
/// [`LanguageModel::with_lora`](crate::LanguageModel::with_lora).
#[derive(Clone)]
pub struct Lora {
    path: PathBuf,
    is_gguf: bool,
    /// By the name of the matrix that each changes, without `.weight`.
    changes: Arc<BTreeMap<String, LowRank>>,
    /// Those that a loader has asked for.
    taken: BTreeSet<String>,
}

impl Lora {
    /// One that is to be trained. Each change has its matrix's name in transformers, and then its `a` and its `b`.
    #[cfg(feature = "text")]
    pub(super) fn untrained(changes: impl Iterator<Item = (String, [crate::Tensor; 2])>) -> Self {
        let changes =
            changes.map(|(name, [a, b])| (name, LowRank { rows: Some((0..b.shape()[0] as i32).collect()), a, b }));
        Self {
            path: "a LoRA in PEFT's format".into(),
            is_gguf: false,
            changes: Arc::new(changes.collect()),
            taken: BTreeSet::new(),
        }
    }

    /// The change to a matrix of a layer, or of none.
    pub(super) fn take(
        &mut self,
        layer: Option<usize>,
        [gguf, transformers]: Names,
        shape: &[usize],
        config: &Config,
    ) -> Result<Option<LowRank>> {
        let name = match (layer, self.is_gguf) {
            (None, is_gguf) => if is_gguf { gguf } else { transformers }.to_owned(),
            (Some(layer), true) => format!("blk.{layer}.{gguf}"),
            (Some(layer), false) => format!("model.layers.{layer}.{transformers}"),
        };
        let Some(change) = self.changes.get(&name) else { return Ok(None) };
        if change.shape() != shape {
            let reason = format!("it is for another model: its {name} is {:?}, not {shape:?}", change.shape());
            return Err(Error::file(&self.path, reason));
        }
        self.taken.insert(name);
        if self.is_gguf == config.is_gguf || !config.gguf_interleaves || !["attn_q", "attn_k"].contains(&gguf) {
            return Ok(Some(change.clone()));
        }
        // In GGUF, the two halves of each head take turns.
        let (head_dim, half) = (config.rope.head_dim, config.rope.head_dim / 2);
        let source = |own: usize| if config.is_gguf { own / 2 + own % 2 * half } else { own % half * 2 + own / half };
        LowRank::from_outputs(&[Some(change)], shape[0], |row| (0, row - row % head_dim + source(row % head_dim)))
    }

    /// Refuses a change that no layer took, since leaving that out would change the result.
    pub(super) fn finish(&self, must_be_gguf: Option<bool>) -> Result<()> {
        if must_be_gguf.is_some_and(|is_gguf| is_gguf != self.is_gguf) {
            return Err(Error::unsupported(self.path.display(), "this model takes a LoRA only in its own format"));
        }
        match self.changes.keys().find(|name| !self.taken.contains(*name)) {
            Some(name) => {
                Err(Error::file(&self.path, format!("it changes {name}, which is no linear layer of this model")))
            }
            None => Ok(()),
        }
    }

    /// All that tells it from another.
    pub(super) fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.changes.iter().flat_map(|(name, own)| [name.as_bytes(), own.a.as_bytes(), own.b.as_bytes()])
    }
}

impl fmt::Debug for Lora {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lora({} matrices of {})", self.changes.len(), self.path.display())
    }
}
