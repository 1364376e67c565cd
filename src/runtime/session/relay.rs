//! A queued run that takes outputs of queued runs on other devices.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::device_tensor::departing;
use super::queued::{Arrival, Queue};
use super::{Delivery, DeviceTensor, Input, Outputs, Queued, Run, Runner, Session};
use crate::compile::Place;
use crate::error::{Error, Result};
use crate::runtime::gpu::lock;
use crate::support::background::block_on;
use crate::tensor::Tensor;

impl Session {
    /// As [`queue`](Self::queue), where some inputs are outputs of queued runs on other devices. Each of `relayed` is the name
    /// of an input, such a run, and the name of its output.
    ///
    /// This run is encoded while those go on. It then waits for them, and their errors are its own. No shape may depend on
    /// those inputs, or on anything that the device computes.
    pub fn queue_after(&mut self, inputs: &[(&str, &dyn Input)], relayed: &[(&str, &Queued, &str)]) -> Result<Queued> {
        block_on(self.queue_after_async(inputs, relayed))
    }

    /// The async form of [`queue_after`](Self::queue_after).
    pub async fn queue_after_async(
        &mut self,
        inputs: &[(&str, &dyn Input)],
        relayed: &[(&str, &Queued, &str)],
    ) -> Result<Queued> {
        let (mut relays, mut stand_ins) = (Vec::new(), Vec::new());
        for &(input, Queued { outputs, arrival, .. }, output) in relayed {
            let own =
                outputs.get(output).ok_or_else(|| Error::input(input, format!("its run has no output {output:?}")))?;
            let bytes = vec![0; own.shape().iter().product::<usize>() * own.dtype().size()];
            stand_ins.push((input, Tensor::from_bytes(own.dtype(), own.shape(), &bytes)?));
            relays.push(Relay {
                input: input.into(),
                output: output.into(),
                outputs: outputs.clone(),
                arrival: Arc::clone(arrival),
            });
        }
        let all = Vec::from_iter(inputs.iter().copied().chain(stand_ins.iter().map(|(name, own)| (*name, own as _))));
        self.queue_by(&all, |queue| Relaying { queue, relays }).await
    }
}

struct Relay {
    input: String,
    output: String,
    outputs: Outputs<DeviceTensor>,
    arrival: Arc<Mutex<Arrival>>,
}

impl Relay {
    /// It leaves what it has read for the run's own wait.
    fn wait(&self) -> Result<Tensor> {
        let (mut arrival, own) = (lock(&self.arrival), &self.outputs[self.output.as_str()]);
        if let Some(submitted) = arrival.submitted.take() {
            arrival.outcome = Some(block_on(submitted.read(&own.gpu, &self.outputs)));
        }
        // With neither, the run's handle has gone since this call's future was dropped.
        Ok(arrival.outcome.clone().unwrap_or(Err(Error::Cancelled))?[self.output.as_str()].clone())
    }
}

struct Relaying {
    queue: Queue,
    relays: Vec<Relay>,
}

impl From<Relaying> for Queue {
    fn from(runner: Relaying) -> Self {
        runner.queue
    }
}

impl Runner for Relaying {
    async fn run(&mut self, mut run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        if run.delivery == Delivery::Answer {
            return Err(Error::unsupported(
                "relaying a run's inputs",
                "a shape or a branch depends on a value that the device computes",
            ));
        }
        let mut awaited = Vec::new();
        for relay in std::mem::take(&mut self.relays) {
            let Some(index) = run.plan.inputs.iter().position(|own| own.port.name == relay.input) else { continue };
            let transfer = &run.plan.inputs[index];
            let buffers =
                Vec::from_iter((0..transfer.pieces.len()).map(|piece| run.buffers.get(Place::Input { index, piece })));
            awaited.push((relay, transfer, buffers));
        }
        run.recording.late = Some(Box::new(move || {
            let mut writes = Vec::new();
            for (relay, transfer, buffers) in awaited {
                writes.extend(buffers.into_iter().zip(departing(transfer, &relay.wait()?).map(Cow::into_owned)));
            }
            Ok(writes)
        }));
        self.queue.run(run, receive).await
    }
}
