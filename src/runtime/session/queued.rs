//! Runs that are read later, so that the next can be queued first and the device never waits for the host.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::device_tensor::Arriving;
use super::pool::Spares;
use super::{Delivery, DeviceTensor, Input, Outputs, Run, Runner, Session, StateFault};
use crate::compile::Place;
use crate::error::{Error, Result};
use crate::runtime::gpu::{Awaited, Buffer, Gpu, Purpose};

/// A run that is under way: see [`Session::queue`]. If it is dropped, the run goes on, and a bad index in it goes unreported.
#[must_use = "a run's results, and its errors, come from `wait`"]
pub struct Queued {
    outputs: Outputs<DeviceTensor>,
    submitted: Submitted,
    spares: Spares,
}

struct Submitted {
    gpu: Gpu,
    awaited: Awaited,
    /// The places that are read, in order.
    reads: Vec<Place>,
    /// The buffers that those pass through, and any status word.
    borrowed: Vec<Buffer>,
    errors: Arc<[Error]>,
    state_fault: Option<StateFault>,
}

impl Session {
    /// Starts a run, and returns without waiting for it. Its outputs can go straight into the next run, which can so be
    /// queued before this one is read. The device then never waits for the host.
    ///
    /// It does wait for any value that a shape depends on.
    ///
    /// ```
    /// use tilewright::{DType, Gpu, Graph, Tensor};
    ///
    /// let g = Graph::new();
    /// g.output("y", g.input("x", DType::I32, []) * 2);
    /// let mut session = Gpu::new()?.compile(g)?;
    ///
    /// let mut current = session.queue(&[("x", &Tensor::scalar(1))])?;
    /// for expected in [2, 4, 8] {
    ///     let next = session.queue(&[("x", &current.outputs()["y"])])?;
    ///     assert_eq!(current.wait()?["y"].as_slice::<i32>()?, [expected]);
    ///     current = next;
    /// }
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    #[cfg(not(target_family = "wasm"))]
    pub fn queue(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Queued> {
        pollster::block_on(self.queue_async(inputs))
    }

    /// The async form of [`queue`](Self::queue).
    pub async fn queue_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Queued> {
        let mut queue = Queue { spares: self.pool.spares.clone(), submitted: None };
        let outputs = self.execute(inputs, Delivery::Later, &mut queue).await?.device;
        Ok(Queued { outputs, submitted: queue.submitted.expect("a run has a last stage"), spares: queue.spares })
    }
}

impl Queued {
    /// Its outputs on the device, which any later run can take.
    pub fn outputs(&self) -> &Outputs<DeviceTensor> {
        &self.outputs
    }

    /// Waits for this run, and not for later ones, and gives its outputs on the host.
    #[cfg(not(target_family = "wasm"))]
    pub fn wait(self) -> Result<Outputs> {
        pollster::block_on(self.wait_async())
    }

    /// The async form of [`wait`](Self::wait).
    pub async fn wait_async(self) -> Result<Outputs> {
        let Self { outputs, submitted: Submitted { gpu, awaited, reads, borrowed, errors, state_fault }, spares } =
            self;
        let (mut arriving, mut status) =
            (Vec::from_iter(outputs.iter().map(|(_, own)| Arriving::new(&own.transfer))), Ok(()));
        let receive = |read: usize, bytes: &[u8]| match reads[read] {
            Place::Output { index, .. } => arriving[index].receive(bytes),
            _ => status = super::reported(bytes, &errors),
        };
        let outcome = gpu.finish(awaited, receive).await.and(status);
        outcome.inspect_err(|error| state_fault.iter().for_each(|fault| fault.record(error)))?;
        spares.give_back(borrowed);
        let arrived = outputs.iter().zip(arriving).map(|((name, _), own)| Ok((name.to_owned(), own.finish()?)));
        arrived.collect::<Result<_>>().map(Outputs)
    }
}

impl fmt::Debug for Queued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queued").field("outputs", &self.outputs).finish_non_exhaustive()
    }
}

struct Queue {
    spares: Spares,
    submitted: Option<Submitted>,
}

impl Runner for Queue {
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let Run { gpu, plan, mut recording, buffers, state_fault, delivery } = run;
        if delivery == Delivery::Answer {
            return gpu.submit(recording, receive).await;
        }
        let mut wanted = Vec::from_iter((!plan.errors.is_empty()).then_some((Place::Status, 4)));
        for (index, output) in plan.outputs.iter().enumerate() {
            wanted.extend(output.data_bytes().enumerate().map(|(piece, len)| (Place::Output { index, piece }, len)));
        }
        let mut borrowed = Vec::new();
        for &(_, len) in &wanted {
            borrowed.push(self.spares.take(gpu, len, Purpose::Readback).await?);
        }
        recording.reads =
            wanted.iter().zip(&borrowed).map(|(&(place, len), to)| (buffers.get(place), to, len)).collect();
        let (awaited, reads) = (gpu.begin(recording).await?, wanted.iter().map(|&(place, _)| place).collect());
        borrowed.extend((!plan.errors.is_empty()).then(|| buffers.get(Place::Status).clone()));
        self.submitted =
            Some(Submitted { gpu: gpu.clone(), awaited, reads, borrowed, errors: plan.errors.clone(), state_fault });
        Ok(None)
    }
}
