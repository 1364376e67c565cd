//! Device buffers, and the count of their memory.

use std::sync::{Arc, Mutex, Weak};

use wgpu::BufferUsages;

use super::{Gpu, lock};
use crate::error::Result;

/// What a [`Gpu`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The bytes in its buffers now.
    pub bytes: u64,
    /// The most bytes that they have held at once.
    pub peak_bytes: u64,
    /// The buffers that it has ever made. A warm run adds none.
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
}

/// A buffer, which is freed with its last clone.
#[derive(Clone, Debug)]
pub(crate) struct Buffer(Arc<Allocation>);

#[derive(Clone)]
pub(crate) struct WeakBuffer(Weak<Allocation>);

#[derive(Debug)]
struct Allocation {
    raw: wgpu::Buffer,
    id: u64,
    usage: Arc<Mutex<Usage>>,
}

impl Gpu {
    /// A buffer of zeros.
    pub(crate) async fn allocate(&self, size: u64, purpose: Purpose) -> Result<Buffer> {
        let usage = BufferUsages::COPY_DST
            | match purpose {
                Purpose::Tensor => BufferUsages::STORAGE | BufferUsages::COPY_SRC,
                Purpose::Uniforms => BufferUsages::UNIFORM,
                Purpose::Readback => BufferUsages::MAP_READ,
            };
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let doing = || format!("allocating {size} bytes beside the {} in use", self.usage().bytes);
        let raw = self.scoped(doing, || self.0.device.create_buffer(&descriptor)).await?;

        let mut usage = lock(&self.0.usage);
        usage.allocations += 1;
        usage.bytes += size;
        usage.peak_bytes = usage.peak_bytes.max(usage.bytes);
        Ok(Buffer(Arc::new(Allocation { raw, id: usage.allocations, usage: Arc::clone(&self.0.usage) })))
    }
}

impl Buffer {
    pub fn size(&self) -> u64 {
        self.0.raw.size()
    }

    /// A number that no other buffer of its device has had.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn downgrade(&self) -> WeakBuffer {
        WeakBuffer(Arc::downgrade(&self.0))
    }

    pub(super) fn raw(&self) -> &wgpu::Buffer {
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
        lock(&self.usage).bytes -= self.raw.size();
        self.raw.destroy();
    }
}
