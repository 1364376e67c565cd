//! Runs that are read later, so that the next can be queued first and the device never waits for the host.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::device_tensor::Arriving;
use super::pool::Spares;
use super::{Delivery, DeviceTensor, Executor, Input, Outputs, Run, Runner, Session, State, StateFault};
use crate::compile::Place;
use crate::error::{Error, Result};
use crate::runtime::gpu::{Awaited, Buffer, Gpu, lock};
use crate::support::background::{MaybeSend, unblock};

/// A run that is under way: see [`Session::queue`].
///
/// If it is dropped, the run goes on, and whatever next runs on the session's state or reads it waits for that first.
#[must_use = "a run's results, and its errors, come from `wait`"]
pub struct Queued {
    pub(super) outputs: Outputs<DeviceTensor>,
    pub(super) arrival: Arc<Mutex<Arrival>>,
    state: State,
}

/// A queued run until it is read, and then what it gave, if a [relay](super::relay) has read it.
#[derive(Default)]
pub(super) struct Arrival {
    pub submitted: Option<Submitted>,
    pub outcome: Option<Result<Outputs>>,
}

pub(super) struct Submitted {
    awaited: Awaited,
    /// The places that are read, in order.
    reads: Vec<Place>,
    /// The buffers that those pass through, and any status word.
    borrowed: Vec<Buffer>,
    spares: Spares,
    status: Option<Arc<Status>>,
    state_fault: Option<StateFault>,
}

/// A run's status word, and the errors that it can stand for.
pub(super) struct Status(pub Buffer, pub Arc<[Error]>);

impl Submitted {
    /// Waits, and hands `receive` the bytes of each output by its number.
    pub async fn finish(self, gpu: &Gpu, mut receive: impl FnMut(usize, &[u8])) -> Result<()> {
        let mut status = Ok(());
        let receive = |read: usize, bytes: &[u8]| match self.reads[read] {
            Place::Output { index, .. } => receive(index, bytes),
            _ => status = self.status.iter().try_for_each(|own| super::reported(bytes, &own.1)),
        };
        let outcome = gpu.finish(self.awaited, receive).await.and(status);
        outcome.inspect_err(|error| self.state_fault.iter().for_each(|fault| fault.record(error)))?;
        self.spares.give_back(self.borrowed);
        Ok(())
    }

    /// Waits, and gives the host's copies of its outputs.
    pub async fn read(self, gpu: &Gpu, outputs: &Outputs<DeviceTensor>) -> Result<Outputs> {
        let mut arriving = Vec::from_iter(outputs.iter().map(|(_, own)| Arriving::new(&own.transfer)));
        self.finish(gpu, |index, bytes| arriving[index].receive(bytes)).await?;
        let arrived = outputs.iter().zip(arriving).map(|((name, _), own)| Ok((name.to_owned(), own.finish()?)));
        arrived.collect::<Result<_>>().map(Outputs)
    }
}

impl Session {
    /// Starts a run, and returns without waiting for it. Its outputs can go straight into the next run, which can so be
    /// queued before this one is read. The device then never waits for the host.
    ///
    /// It does wait for any value that a shape depends on, and while the session has over a frame's worth of work queued.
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
        crate::block_on(self.queue_async(inputs))
    }

    /// The async form of [`queue`](Self::queue).
    pub async fn queue_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Queued> {
        self.queue_by(inputs, |queue| queue).await
    }

    /// `wrap` may put another runner around the one that queues.
    pub(super) async fn queue_by<R: Runner + Into<Queue>>(
        &mut self,
        inputs: &[(&str, &dyn Input)],
        wrap: impl FnOnce(Queue) -> R + MaybeSend + 'static,
    ) -> Result<Queued> {
        let call = self.call(inputs)?;
        let queue = async |executor: &mut Executor| {
            let (state, mut runner) =
                (call.state.clone(), wrap(Queue { spares: executor.pool.spares.clone(), submitted: None }));
            let outputs = executor.execute(call, Delivery::Later, &mut runner).await?.device;
            let submitted = runner.into().submitted;
            state.watch(submitted.as_ref().filter(|run| run.state_fault.is_some()).and_then(|run| run.status.as_ref()));
            Ok(Queued { outputs, arrival: Arc::new(Mutex::new(Arrival { submitted, outcome: None })), state })
        };
        self.executor.lend(queue).await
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
        crate::block_on(self.wait_async())
    }

    /// The async form of [`wait`](Self::wait).
    pub async fn wait_async(self) -> Result<Outputs> {
        unblock(async || self.read().await).await
    }

    async fn read(self) -> Result<Outputs> {
        let Arrival { submitted, outcome } = std::mem::take(&mut *lock(&self.arrival));
        match submitted {
            Some(own) => own.read(self.state.gpu(), &self.outputs).await,
            None => outcome.expect("a relay has read it"),
        }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.state.leave_unread(lock(&self.arrival).submitted.take());
    }
}

impl fmt::Debug for Queued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queued").field("outputs", &self.outputs).finish_non_exhaustive()
    }
}

pub(super) struct Queue {
    spares: Spares,
    submitted: Option<Submitted>,
}

impl Runner for Queue {
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        let Run { gpu, plan, recording, buffers, state_fault, delivery } = run;
        if delivery == Delivery::Answer {
            return gpu.submit(recording, receive).await;
        }
        let (reads, mut borrowed): (Vec<_>, Vec<_>) =
            buffers.reads().iter().map(|(place, to, _)| (*place, to.clone())).unzip();
        let word = reads.contains(&Place::Status).then(|| buffers.get(Place::Status));
        borrowed.extend(word.cloned());
        let status = word.map(|word| Arc::new(Status(word.clone(), plan.errors.clone())));
        let (awaited, spares) = (gpu.begin(recording).await?, self.spares.clone());
        self.submitted = Some(Submitted { awaited, reads, borrowed, spares, status, state_fault });
        Ok(None)
    }
}
