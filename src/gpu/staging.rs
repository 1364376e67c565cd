//! A buffer that large writes pass through again and again. wgpu would make a new one for each, and the host's
//! memory takes longer to map than to fill.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Buffer, Gpu, lock};

/// The writes that it is for. Less is quick anyway, and more is too much to keep.
const BYTES: std::ops::RangeInclusive<usize> = 1 << 20..=64 << 20;

pub(super) struct Staging {
    buffer: wgpu::Buffer,
    /// Whether the device is done with it, and the host may fill it.
    is_free: Arc<AtomicBool>,
}

impl Gpu {
    /// Writes whole words: by a copy in `encoder` if the staging buffer is free, and otherwise by the queue.
    pub(super) fn write(&self, encoder: &mut wgpu::CommandEncoder, target: &Buffer, offset: u64, bytes: &[u8]) {
        let suits = cfg!(not(target_family = "wasm")) && BYTES.contains(&bytes.len());
        let Some(Staging { buffer, is_free }) = suits.then(|| self.staged(bytes)).flatten() else {
            return self.0.queue.write_buffer(target.raw(), offset, bytes);
        };
        encoder.copy_buffer_to_buffer(&buffer, 0, target.raw(), offset, bytes.len() as u64);
        let release = move |mapped: Result<(), _>| is_free.store(mapped.is_ok(), Ordering::Release);
        encoder.map_buffer_on_submit(&buffer, wgpu::MapMode::Write, .., release);
    }

    fn staged(&self, bytes: &[u8]) -> Option<Staging> {
        let mut kept = lock(&self.0.staging);
        kept.take_if(|own| own.buffer.size() < bytes.len() as u64);
        let Staging { buffer, is_free } = kept.get_or_insert_with(|| {
            let buffer = self.0.device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: bytes.len().next_multiple_of(*BYTES.start()) as u64,
                usage: wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC,
                mapped_at_creation: true,
            });
            Staging { buffer, is_free: Arc::new(true.into()) }
        });
        is_free.swap(false, Ordering::Acquire).then_some(())?;
        buffer.get_mapped_range_mut(..bytes.len() as u64).ok()?.copy_from_slice(bytes);
        buffer.unmap();
        Some(Staging { buffer: buffer.clone(), is_free: Arc::clone(is_free) })
    }
}
