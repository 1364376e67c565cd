//! The buffers that all of a session's plans share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::compile::Place;
use crate::error::Result;
use crate::runtime::gpu::{Buffer, Gpu, Pace, Purpose, lock};

pub(crate) struct Pool {
    pub gpu: Gpu,
    /// Scratch, the status word, and the inputs and outputs that pass through the host.
    pub tensors: HashMap<Place, Buffer>,
    /// By the place that they read. A run takes them out, so that one which is abandoned halfway
    /// leaves none behind that is still mapped.
    pub readbacks: HashMap<Place, Buffer>,
    /// The same for timestamps. A new one for each run would leave the device idle, and its clock would drop.
    pub timer: Option<Buffer>,
    pub spares: Spares,
    pub pace: Pace,
    /// Outputs that were left on the device. Each is free again once its owner drops it.
    lent: Vec<Buffer>,
    /// How many this run has asked for.
    loans: usize,
}

impl Pool {
    pub fn new(gpu: &Gpu) -> Self {
        let (tensors, readbacks, spares, lent) = Default::default();
        Self { gpu: gpu.clone(), tensors, readbacks, timer: None, spares, pace: Pace::new(gpu), lent, loans: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.tensors.values().chain(self.readbacks.values()).map(Buffer::size).sum()
    }

    /// Frees all that the next run can make again.
    pub fn release(&mut self) {
        self.tensors.clear();
        self.readbacks.clear();
        self.lent.clear();
        lock(&self.spares.0).clear();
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

/// The readback buffers and status words of [queued](super::Session::queue) runs that have ended well. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Spares(Arc<Mutex<Vec<Buffer>>>);

impl Spares {
    pub async fn take(&self, gpu: &Gpu, len: u64, purpose: Purpose) -> Result<Buffer> {
        let bytes = len.max(1).next_multiple_of(16);
        let spare = lock(&self.0)
            .extract_if(.., |spare| spare.size() == bytes && spare.is_readable() == matches!(purpose, Purpose::Tensor))
            .next();
        if let Some(spare) = spare { Ok(spare) } else { gpu.allocate(bytes, purpose).await }
    }

    /// It keeps enough for a few runs like this one.
    pub fn give_back(&self, buffers: Vec<Buffer>) {
        let (mut spares, most) = (lock(&self.0), 4 * buffers.len());
        spares.splice(..0, buffers);
        spares.truncate(most);
    }
}
