//! Carries bytes from one device to another, through the host. wgpu has no copy between devices.

use std::collections::VecDeque;

use futures_channel::oneshot;
use wgpu::MapMode;

use super::submit::{Mapping, Stretch, padded};
use super::{Buffer, Gpu, Purpose, lock};
use crate::error::{Error, Result};

/// While the host copies one chunk, the source sends the next and the target takes the last.
const CHUNK: u64 = 8 << 20;
const UNDER_WAY: usize = 2;

/// A buffer that the host maps. Making one costs more than filling it, so each device keeps its own.
pub(super) struct Staging {
    buffer: Buffer,
    mode: MapMode,
    /// The submission that last used it, and its mapping after that.
    pending: Option<(Option<wgpu::SubmissionIndex>, Mapping)>,
}

/// A device, and what gives its errors its name.
pub(crate) type End<'a> = (&'a Gpu, &'a dyn Fn(Error) -> Error);

/// It waits for the source's work so far. The target has the bytes by its next submission.
pub(crate) fn carry((source, of_source): End, (target, of_target): End, stretches: &[Stretch]) -> Result<()> {
    let mut chunks = stretches.iter().flat_map(|(from, bytes, to, at)| {
        let chunk =
            move |start: u64| (*from, start, *to, at + start - bytes.start, padded(CHUNK.min(bytes.end - start)));
        bytes.clone().step_by(CHUNK as usize).map(chunk)
    });
    let (mut reading, mut writing) = (VecDeque::new(), VecDeque::new());
    loop {
        for (from, start, to, at, len) in chunks.by_ref().take(UNDER_WAY - reading.len()) {
            let mut staging = source.staging(MapMode::Read, len).map_err(of_source)?;
            let own = staging.buffer.clone();
            source.copy_and_map(&mut staging, Some((from, start, &own, 0, len))).map_err(of_source)?;
            reading.push_back((staging, to, at, len));
        }
        let Some((mut read, to, at, len)) = reading.pop_front() else { break };
        if writing.len() == UNDER_WAY {
            target.put_back(writing.pop_front());
        }
        let mut written = target.staging(MapMode::Write, len).map_err(of_target)?;
        source.await_mapping(&mut read).map_err(of_source)?;
        target.await_mapping(&mut written).map_err(of_target)?;
        {
            let from = read.buffer.raw().get_mapped_range(..len).map_err(|error| of_source(source.unmapped(error)))?;
            let to = written.buffer.raw().get_mapped_range_mut(..len);
            to.map_err(|error| of_target(target.unmapped(error)))?.copy_from_slice(&from);
        }
        let own = written.buffer.clone();
        source.unmap(&read).map_err(of_source)?;
        target.unmap(&written).map_err(of_target)?;
        target.copy_and_map(&mut written, Some((&own, 0, to, at, len))).map_err(of_target)?;
        source.put_back([read]);
        writing.push_back(written);
    }
    target.put_back(writing);
    Ok(())
}

impl Gpu {
    /// A kept one grows to the largest chunk that it meets. One to write is mapped, or on its way to that.
    fn staging(&self, mode: MapMode, len: u64) -> Result<Staging> {
        let kept = lock(&self.0.staging).extract_if(.., |own| own.mode == mode).next();
        if let Some(kept) = kept.filter(|own| own.buffer.size() >= len) {
            return Ok(kept);
        }
        let purpose = if mode == MapMode::Write { Purpose::Upload } else { Purpose::Readback };
        let buffer = crate::block_on(self.allocate(len.next_power_of_two().max(256), purpose))?;
        let mut staging = Staging { buffer, mode, pending: None };
        if mode == MapMode::Write {
            self.copy_and_map(&mut staging, None)?;
        }
        Ok(staging)
    }

    /// No more than one copy needs.
    fn put_back(&self, used: impl IntoIterator<Item = Staging>) {
        let mut kept = lock(&self.0.staging);
        for staging in used {
            if kept.iter().filter(|own| own.mode == staging.mode).count() < UNDER_WAY {
                kept.push(staging);
            }
        }
    }

    fn copy_and_map(&self, staging: &mut Staging, copy: Option<(&Buffer, u64, &Buffer, u64, u64)>) -> Result<()> {
        let submit = || {
            let mut encoder = self.0.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
            if let Some((from, start, to, at, len)) = copy {
                encoder.copy_buffer_to_buffer(from.raw(), from.offset() + start, to.raw(), to.offset() + at, len);
            }
            let (submission, (sender, mapping)) = (self.0.queue.submit([encoder.finish()]), oneshot::channel());
            staging.buffer.raw().map_async(staging.mode, .., move |outcome| _ = sender.send(outcome));
            (submission, mapping)
        };
        staging.pending = Some(crate::block_on(self.scoped(|| DOING.into(), submit))?);
        Ok(())
    }

    fn await_mapping(&self, staging: &mut Staging) -> Result<()> {
        let (submission, mapping) = staging.pending.take().expect("it was asked for");
        self.drive(submission)?;
        crate::block_on(mapping).map_err(|error| self.unmapped(error))?.map_err(|error| self.unmapped(error))
    }

    fn unmap(&self, staging: &Staging) -> Result<()> {
        crate::block_on(self.scoped(|| DOING.into(), || staging.buffer.raw().unmap()))
    }

    fn unmapped(&self, reason: impl ToString) -> Error {
        self.failure(DOING, reason)
    }
}

const DOING: &str = "copying a tensor between devices";
