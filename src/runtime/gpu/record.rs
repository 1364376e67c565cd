//! Encodes work into an app's own encoder, which the app submits when it likes.
//!
//! What the device finds wrong with an encoder, it reports to whoever finishes it. So all that can fail is done
//! before the encoder is touched.

use futures_channel::oneshot;

use super::submit::{Mapping, in_order, padded};
use super::{Buffer, Gpu, Purpose, Recording};
use crate::error::Result;

/// Bytes that reach the host once an encoder's work is done.
pub(crate) struct Arrival {
    pub readback: Buffer,
    len: u64,
    mapped: Mapping,
}

/// The end of an encoder's work.
pub(crate) struct Fence {
    mark: wgpu::Buffer,
    readback: Buffer,
}

impl Fence {
    /// Keeps `held` from being freed or lent again until the work is done. One byte then arrives, which is zero if the
    /// device refused the submission.
    pub fn hold(self, encoder: &mut wgpu::CommandEncoder, mut held: Vec<Buffer>) -> Arrival {
        let (Self { mark, readback }, (sender, mapped)) = (self, oneshot::channel());
        held.push(readback.clone());
        encoder.copy_buffer_to_buffer(&mark, 0, readback.raw(), 0, 4);
        encoder.map_buffer_on_submit(readback.raw(), wgpu::MapMode::Read, .., move |outcome| {
            drop(held);
            _ = sender.send(outcome);
        });
        Arrival { readback, len: 1, mapped }
    }
}

impl Gpu {
    /// The writes and the commands. Data is copied inside the encoder, so that one can hold several runs.
    pub(crate) async fn record(&self, encoder: &mut wgpu::CommandEncoder, recording: &mut Recording<'_>) -> Result<()> {
        let Recording { writes, commands, .. } = recording;
        let prepare = || {
            for command in commands.iter_mut() {
                // The app may have destroyed its buffer, which only a new bind group would show in time.
                if command.buffers.iter().any(|buffer| buffer.is_adopted()) {
                    command.bind_group.forget();
                }
                command.bind(self);
            }
            writes.iter().map(|(.., bytes)| self.filled(bytes, Purpose::Tensor)).collect::<Vec<_>>()
        };
        let staged = self.scoped(|| "recording a run".into(), prepare).await;
        let staged = staged.inspect_err(|_| commands.iter_mut().for_each(|command| command.bind_group.forget()))?;
        for ((buffer, offset, _), staged) in writes.iter().zip(staged) {
            encoder.copy_buffer_to_buffer(&staged, 0, buffer.raw(), *offset, staged.size());
        }
        let order = in_order(commands);
        self.launch(encoder, commands, &order, None);
        Ok(())
    }

    pub(crate) async fn record_read(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        buffer: &Buffer,
        len: u64,
    ) -> Result<Arrival> {
        let (readback, (sender, mapped)) = (self.allocate(padded(len), Purpose::Readback).await?, oneshot::channel());
        encoder.copy_buffer_to_buffer(buffer.raw(), buffer.offset(), readback.raw(), 0, padded(len));
        encoder.map_buffer_on_submit(readback.raw(), wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        Ok(Arrival { readback, len, mapped })
    }

    pub(crate) async fn fence(&self) -> Result<Fence> {
        let mark = self.scoped(|| "recording".into(), || self.filled(&[1], Purpose::Tensor)).await?;
        Ok(Fence { mark, readback: self.allocate(4, Purpose::Readback).await? })
    }

    /// Hands `receive` the bytes, if they have come, and says whether they had. It never waits.
    pub(crate) fn collect(&self, arrival: &mut Arrival, receive: impl FnOnce(&[u8])) -> Result<bool> {
        let failed = |reason: &dyn ToString| self.failure("reading a result", reason.to_string());
        self.look()?;
        let outcome = arrival.mapped.try_recv().map_err(|_| failed(&"its encoder was dropped, and never submitted"))?;
        let Some(outcome) = outcome else { return Ok(false) };
        outcome.map_err(|error| failed(&error))?;
        let bytes = arrival.readback.raw().get_mapped_range(..).map_err(|error| failed(&error))?;
        receive(&bytes[..arrival.len as usize]);
        Ok(true)
    }
}
