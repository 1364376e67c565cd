//! A run that hands on each output as soon as the work for it has been submitted.

use std::mem::take;
use std::sync::mpsc::Sender;
use std::time::Duration;

use super::{Delivery, DeviceTensor, Input, Outputs, Run, Runner, Session};
use crate::compile::Place;
use crate::error::Result;
use crate::runtime::gpu::Recording;

/// An output, with its name and the number that its run was given.
pub(crate) type Streamed = (usize, String, DeviceTensor);

impl Session {
    /// As [`run_on_device`](Self::run_on_device). Another thread's work on an output that it receives comes between this
    /// run's submissions, and so need not wait for the rest.
    pub(crate) fn stream(
        &mut self,
        inputs: &[(&str, &dyn Input)],
        number: usize,
        to: Sender<Streamed>,
    ) -> Result<Outputs<DeviceTensor>> {
        Ok(crate::block_on(self.execute(inputs, Delivery::Device, Streamer { number, to }))?.0.device)
    }
}

struct Streamer {
    number: usize,
    to: Sender<Streamed>,
}

impl Runner for Streamer {
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let Run { gpu, plan, mut recording, buffers, .. } = run;
        let mut ends = Vec::from_iter((0..plan.outputs.len()).map(|output| (0, output)));
        for (number, dispatch) in plan.dispatches.iter().enumerate() {
            for place in &dispatch.places {
                if let Place::Output { index, .. } = *place {
                    ends[index].0 = number + 1;
                }
            }
        }
        ends.sort_unstable();
        let mut done = 0;
        for (end, output) in ends {
            let (writes, commands) = (take(&mut recording.writes), recording.commands.drain(..end - done).collect());
            let part =
                Recording { writes, commands, mutex: recording.mutex, pace: recording.pace, ..Recording::default() };
            gpu.submit(part, |_, _| {}).await?;
            _ = self.to.send((self.number, plan.outputs[output].port.name.clone(), buffers.output(output).clone()));
            done = end;
        }
        gpu.submit(recording, receive).await
    }
}
