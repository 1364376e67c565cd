//! Runs that are read later, so that the next can be queued first and the device never waits for the host.

use std::time::Duration;

use super::{Delivery, DeviceTensor, Input, Run, Runner, Session};
use crate::compile::plan::Place;
use crate::error::Result;
use crate::runtime::gpu::{Awaited, Buffer, Purpose};

/// A run whose one output is one word.
pub(crate) struct Queued {
    pub output: DeviceTensor,
    readback: Buffer,
    awaited: Awaited,
}

impl Session {
    /// The caller answers for every index of the run, whose status is not read.
    pub(crate) async fn queue(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Queued> {
        let readback = match self.pool.spare_words.pop() {
            Some(spare) => spare,
            None => self.gpu().allocate(4, Purpose::Readback).await?,
        };
        let mut runner = Queue { readback, awaited: None };
        let output = self.execute(inputs, Delivery::Device, &mut runner).await?.device.0.remove(0).1;
        Ok(Queued { output, readback: runner.readback, awaited: runner.awaited.expect("a run has a last stage") })
    }

    pub(crate) async fn collect(&mut self, Queued { readback, awaited, .. }: Queued) -> Result<i32> {
        let mut word = 0;
        self.gpu().finish(awaited, |_, bytes| word = bytemuck::pod_read_unaligned(bytes)).await?;
        self.pool.spare_words.push(readback);
        Ok(word)
    }
}

struct Queue {
    readback: Buffer,
    awaited: Option<Awaited>,
}

impl Runner for Queue {
    const WAITS: bool = false;

    async fn run(&mut self, run: Run<'_>, _: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let mut recording = run.recording;
        recording.reads = vec![(run.buffers.get(Place::Output { index: 0, piece: 0 }), &self.readback, 4)];
        self.awaited = Some(run.gpu.begin(recording).await?);
        Ok(None)
    }
}
