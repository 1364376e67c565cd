//! Device buffers, and the count of their memory.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use wgpu::BufferUsages;

use super::{Gpu, lock};
use crate::error::{Error, Result};

/// What a [`Gpu`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The bytes in its buffers now.
    pub bytes: u64,
    /// The most bytes that they have held at once.
    pub peak_bytes: u64,
    /// The buffers that it has ever made. A warm run adds none, but a recorder makes one for each texture that it
    /// reads, for each result that it sends to the host, and for itself.
    pub allocations: u64,
    /// The pipelines that it has compiled.
    pub pipelines: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Tensor,
    Uniforms,
    /// What the host maps to read a result.
    Readback,
    /// What the host maps to write.
    #[cfg(not(target_family = "wasm"))]
    Upload,
    Timestamps,
}

/// A buffer, which is freed with its last clone.
#[derive(Clone, Debug)]
pub(crate) struct Buffer(Arc<Allocation>);

#[derive(Clone)]
pub(crate) struct WeakBuffer(Weak<Allocation>);

#[derive(Debug)]
struct Allocation {
    raw: wgpu::Buffer,
    /// All of it, unless it is the app's.
    range: Range<u64>,
    id: u64,
    /// None for the app's, which is neither counted nor destroyed.
    claim: Option<Claim>,
}

/// Bytes that count as in use until this is dropped.
#[derive(Debug)]
struct Claim(Arc<Mutex<Usage>>, u64);

impl Gpu {
    /// A buffer of zeros.
    pub(crate) async fn allocate(&self, size: u64, purpose: Purpose) -> Result<Buffer> {
        let claim = self.claim(size)?;
        let doing = || format!("allocating {size} bytes beside the {} in use", self.usage().bytes - size);
        let mut raw = self.scoped(doing, || self.create_buffer(size, purpose)).await;
        // The driver gets a dropped buffer back only when its last run is seen to be done.
        if cfg!(not(target_family = "wasm")) && matches!(raw, Err(Error::OutOfMemory { .. })) {
            self.drive(None)?;
            raw = self.scoped(doing, || self.create_buffer(size, purpose)).await;
        }
        let (buffer, mut usage) = (Buffer::new(raw?, 0..size, Some(claim)), lock(&self.0.usage));
        usage.allocations += 1;
        usage.peak_bytes = usage.peak_bytes.max(usage.bytes);
        Ok(buffer)
    }

    fn claim(&self, size: u64) -> Result<Claim> {
        let mut usage = lock(&self.0.usage);
        self.check_budget("the work", usage.bytes + size)?;
        usage.bytes += size;
        Ok(Claim(Arc::clone(&self.0.usage), size))
    }

    pub(crate) fn check_budget(&self, what: &str, needed: u64) -> Result<()> {
        match self.0.budget {
            Some(budget) if needed > budget => Err(Error::OverBudget { what: what.to_owned(), needed, budget }),
            _ => Ok(()),
        }
    }

    pub(super) fn create_buffer(&self, size: u64, purpose: Purpose) -> wgpu::Buffer {
        let usage = match purpose {
            Purpose::Tensor => BufferUsages::COPY_DST | BufferUsages::STORAGE | BufferUsages::COPY_SRC,
            Purpose::Uniforms => BufferUsages::COPY_DST | BufferUsages::UNIFORM,
            Purpose::Readback => BufferUsages::COPY_DST | BufferUsages::MAP_READ,
            #[cfg(not(target_family = "wasm"))]
            Purpose::Upload => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            Purpose::Timestamps => BufferUsages::COPY_DST | BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
        };
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        // A handle lists its buffers, to unmap them if the device is destroyed, and each drop goes through that list.
        // A tensor is never mapped, so it takes a handle of its own, and many weights are freed in linear time.
        #[cfg(not(target_family = "wasm"))]
        if let (Purpose::Tensor, Some(core)) = (purpose, self.0.device.as_core()) {
            return wgpu::Device::from_core(core).create_buffer(&descriptor);
        }
        self.0.device.create_buffer(&descriptor)
    }

    /// A buffer for one use, which wgpu frees after it. Filling it through a mapping would panic on a lost device.
    pub(super) fn filled(&self, bytes: &[u8], purpose: Purpose) -> wgpu::Buffer {
        let buffer = self.create_buffer(bytes.len().next_multiple_of(4) as u64, purpose);
        self.write(&buffer, 0, bytes);
        buffer
    }

    /// It lands before the next submission.
    pub(crate) async fn write_later(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.scoped(|| "uploading".into(), || self.write(buffer.raw(), buffer.offset(), bytes)).await
    }

    /// A write takes whole words, so the last is filled up with zeros.
    pub(super) fn write(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks::<4>();
        self.0.queue.write_buffer(buffer, offset, words.as_flattened());
        if !rest.is_empty() {
            self.0.queue.write_buffer(buffer, offset + 4 * words.len() as u64, &[rest, &[0; 3]].concat()[..4]);
        }
    }
}

impl Buffer {
    fn new(raw: wgpu::Buffer, range: Range<u64>, claim: Option<Claim>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Allocation { raw, range, id: MADE.fetch_add(1, Ordering::Relaxed), claim }))
    }

    /// A part of the app's buffer.
    pub fn adopt(raw: &wgpu::Buffer, range: Range<u64>) -> Self {
        Self::new(raw.clone(), range, None)
    }

    pub fn size(&self) -> u64 {
        self.0.range.end - self.0.range.start
    }

    /// Where it starts in [`raw`](Self::raw).
    pub fn offset(&self) -> u64 {
        self.0.range.start
    }

    pub fn is_adopted(&self) -> bool {
        self.0.claim.is_none()
    }

    pub fn is_readable(&self) -> bool {
        self.0.raw.usage().contains(BufferUsages::COPY_SRC)
    }

    pub(super) fn binding(&self, bytes: Range<u64>) -> wgpu::BindingResource<'_> {
        let (offset, size) = (self.offset() + bytes.start, NonZeroU64::new(bytes.end - bytes.start));
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: self.raw(), offset, size })
    }

    /// A number that no other buffer has had.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn downgrade(&self) -> WeakBuffer {
        WeakBuffer(Arc::downgrade(&self.0))
    }

    pub fn raw(&self) -> &wgpu::Buffer {
        &self.0.raw
    }
}

impl WeakBuffer {
    pub fn upgrade(&self) -> Option<Buffer> {
        self.0.upgrade().map(Buffer)
    }
}

impl Drop for Allocation {
    /// An old bind group, or a browser's collector, would otherwise keep the memory. Work that is
    /// already submitted still finishes.
    fn drop(&mut self) {
        if self.claim.is_some() {
            self.raw.destroy();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.0).bytes -= self.1;
    }
}
