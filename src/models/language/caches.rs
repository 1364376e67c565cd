//! A cache's tensors, each on the device that has its layer.

use std::ops::Range;
use std::sync::Arc;

use crate::models::layers::Kind;
use crate::{Group, Result, State, Tensor};

/// A clone has the same tensors.
#[derive(Clone)]
pub(super) struct Caches {
    /// By rank.
    pub states: Vec<State>,
    group: Group,
    /// The number of the first tensor of each device but the first.
    starts: Arc<[usize]>,
}

impl Caches {
    pub fn new(group: &Group, starts: Arc<[usize]>) -> Self {
        Self { states: group.gpus().iter().map(State::growing).collect(), group: group.clone(), starts }
    }

    /// Another on the same devices, which holds nothing yet.
    pub fn fresh(&self) -> Self {
        Self::new(&self.group, Arc::clone(&self.starts))
    }

    /// Those that it has so far.
    pub fn tensors(&self) -> Vec<(String, Kind)> {
        self.states.iter().flat_map(State::names).filter_map(|name| Kind::of(&name).map(|kind| (name, kind))).collect()
    }

    /// False once a run has failed while it wrote this.
    pub fn is_sound(&self) -> bool {
        self.states.iter().all(|own| own.validate().is_ok())
    }

    pub fn reset(&self) {
        self.states.iter().for_each(State::reset);
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn remove(&self, name: &str) {
        self.states[self.rank_of(name)].remove(name);
    }

    pub async fn get(&self, name: &str) -> Result<Tensor> {
        let rank = self.rank_of(name);
        self.states[rank].get_async(name).await.map_err(|error| self.group.blame(rank, error))
    }

    pub async fn set(&self, name: &str, tensor: Tensor) -> Result<()> {
        let rank = self.rank_of(name);
        self.states[rank].set_async(name, tensor).await.map_err(|error| self.group.blame(rank, error))
    }

    /// See [`State::copy_rows`].
    pub async fn copy_rows(&self, name: &str, len: usize, at: usize, source: &Self, rows: Range<usize>) -> Result<()> {
        let rank = self.rank_of(name);
        let outcome = self.states[rank].copy_rows_async(name, len, at, &source.states[rank], rows).await;
        outcome.map_err(|error| self.group.blame(rank, error))
    }

    fn rank_of(&self, name: &str) -> usize {
        Kind::number_of(name).map_or(0, |number| self.starts.partition_point(|&start| start <= number))
    }
}
