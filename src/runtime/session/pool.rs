//! The buffers that all of a session's plans share.

use std::collections::HashMap;

use super::StateFault;
use crate::compile::plan::{Place, Transfer};
use crate::error::{Error, Result};
use crate::ir::Port;
use crate::runtime::gpu::{Buffer, Gpu, Purpose};

pub(crate) struct Pool {
    pub gpu: Gpu,
    /// Scratch, the status word, and the inputs and outputs that pass through the host.
    pub tensors: HashMap<Place, Buffer>,
    /// By the place that they read. A run takes them out, so that one which is abandoned halfway
    /// leaves none behind that is still mapped.
    pub readbacks: HashMap<Place, Buffer>,
    /// Those of [queued](super::Session::queue) runs that have been collected.
    #[cfg(feature = "llm")]
    pub spare_words: Vec<Buffer>,
    pub states: HashMap<String, (Port, Vec<Buffer>)>,
    pub state_fault: StateFault,
    /// Outputs that were left on the device. Each is free again once its owner drops it.
    lent: Vec<Buffer>,
    /// How many this run has asked for.
    loans: usize,
}

impl Pool {
    pub fn new(gpu: &Gpu) -> Self {
        let (tensors, readbacks, states, state_fault, lent) = Default::default();
        Self {
            gpu: gpu.clone(),
            tensors,
            readbacks,
            states,
            state_fault,
            lent,
            loans: 0,
            #[cfg(feature = "llm")]
            spare_words: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        let states = self.states.values().flat_map(|(_, buffers)| buffers);
        self.tensors.values().chain(self.readbacks.values()).chain(states).map(Buffer::size).sum()
    }

    /// Frees all that the next run can make again.
    pub fn release(&mut self) {
        self.tensors.clear();
        self.readbacks.clear();
        self.lent.clear();
    }

    /// Makes sure that `place` has a buffer of at least `bytes`.
    pub async fn reserve(&mut self, place: Place, bytes: u64) -> Result<()> {
        if self.tensors.get(&place).is_none_or(|buffer| buffer.size() < bytes) {
            let bytes = if self.tensors.remove(&place).is_some() { self.with_room_to_grow(bytes) } else { bytes };
            self.tensors.insert(place, self.gpu.allocate(bytes, Purpose::Tensor).await?);
        }
        Ok(())
    }

    pub async fn take_readback(&mut self, place: Place, bytes: u64) -> Result<Buffer> {
        match self.readbacks.remove(&place) {
            Some(buffer) if buffer.size() >= bytes => Ok(buffer),
            Some(_) => self.gpu.allocate(self.with_room_to_grow(bytes), Purpose::Readback).await,
            None => self.gpu.allocate(bytes, Purpose::Readback).await,
        }
    }

    /// A buffer that has had to grow once will likely have to again.
    fn with_room_to_grow(&self, bytes: u64) -> u64 {
        (bytes + bytes / 8).next_multiple_of(16).min(self.gpu.capabilities().binding_bytes)
    }

    pub async fn state(&mut self, transfer: &Transfer) -> Result<Vec<Buffer>> {
        let Port { name, dtype, shape } = &transfer.port;
        match self.states.get(name) {
            Some((port, buffer)) if *port == transfer.port => Ok(buffer.clone()),
            Some((held, _)) => Err(Error::Graph {
                node: format!("state {name:?}"),
                reason: format!(
                    "the session holds {} {:?}, but this graph declares {dtype} {shape:?}",
                    held.dtype, held.shape
                ),
            }),
            None => {
                let buffer = self.gpu.zeros_async(*dtype, shape).await?.buffers;
                self.states.insert(name.clone(), (transfer.port.clone(), buffer.clone()));
                Ok(buffer)
            }
        }
    }

    /// A buffer for an output that stays on the device.
    pub async fn lend(&mut self, bytes: u64) -> Result<Buffer> {
        self.loans += 1;
        // A small output that is kept for long must not hold a large buffer.
        let fitting =
            self.lent.iter().filter(|buffer| !buffer.is_shared() && (bytes..=2 * bytes).contains(&buffer.size()));
        if let Some(buffer) = fitting.min_by_key(|buffer| buffer.size()) {
            return Ok(buffer.clone());
        }
        let buffer = self.gpu.allocate(bytes, Purpose::Tensor).await?;
        self.lent.push(buffer.clone());
        Ok(buffer)
    }

    /// After a run, frees the oldest of the buffers that have come back.
    pub fn trim(&mut self) {
        // Enough for a caller who alternates between a few shapes.
        let Some(spares) = Some(4 * std::mem::take(&mut self.loans)).filter(|&spares| spares > 0) else { return };
        let mut surplus = self.lent.iter().filter(|buffer| !buffer.is_shared()).count().saturating_sub(spares);
        self.lent.retain(|buffer| {
            let freed = surplus > 0 && !buffer.is_shared();
            surplus -= usize::from(freed);
            !freed
        });
    }
}
