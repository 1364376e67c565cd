//! What a session works with: its source, plans and buffers. It goes to whichever thread does a run.

use super::Call;
use super::cache::{Cache, Key};
use super::device_tensor::sealed::Given;
use super::execute::{self, Delivery, Finished};
use super::pool::Pool;
use super::prepare::Preparer;
use super::runner::Runner;
use super::source::{Source, Stage};
use crate::error::{Error, Result};
use crate::ir::Port;
use crate::runtime::gpu::Gpu;
use crate::support::background::ensure_wanted;
use crate::tensor::Tensor;

pub(crate) struct Executor {
    source: Source,
    pub(super) cache: Cache,
    pub preparer: Preparer,
    pub pool: Pool,
}

/// A run whose last stage is planned. The call also has what the stages before left on the device.
pub(crate) struct Resolved {
    pub(super) key: Key,
    call: Call,
}

impl Executor {
    pub(super) fn new(gpu: &Gpu, source: Source) -> Self {
        Self { source, cache: Cache::default(), preparer: Preparer::new(gpu), pool: Pool::new(gpu) }
    }

    pub async fn execute(&mut self, call: Call, delivery: Delivery, runner: &mut impl Runner) -> Result<Finished> {
        let resolved = self.resolve(call, Some(runner)).await?;
        self.finish(resolved, delivery, runner).await
    }

    /// Runs every stage but the last. With no runner, a model that has such stages is refused.
    pub async fn resolve(&mut self, mut call: Call, mut runner: Option<&mut impl Runner>) -> Result<Resolved> {
        let ports: Vec<Port> = call.inputs.iter().map(|(name, given)| given.port(name)).collect();
        let (mut key, mut source, mut answer) = (Key::First(ports.clone()), self.source.clone(), None);
        loop {
            self.prepare(&key, source, &ports, answer, call.device_bytes()).await?;
            let entry = self.cache.get(&key);
            call.conform(&entry.prepared.plan, runner.is_some()).await?;
            let Some(next) = entry.next.clone() else { return Ok(Resolved { key, call }) };
            let passed_on = call.inputs.iter().find(|(name, _)| Some(name) == entry.passes_on.as_ref());
            let found = match (passed_on, &mut runner) {
                (Some((_, Given::Host(tensor))), _) => {
                    Tensor::from_bytes(tensor.dtype(), &entry.prepared.plan.outputs[0].port.shape, tensor.as_bytes())?
                }
                (_, None) => {
                    let reason = "a shape or a branch of the model depends on a value that the device computes";
                    return Err(Error::unsupported("recording this run", reason));
                }
                (_, Some(runner)) => {
                    let Finished { mut host, device, .. } =
                        execute::run(&mut entry.prepared, &mut self.pool, &call, Delivery::Answer, *runner).await?;
                    call.inputs.extend(device.into_iter().map(|(name, tensor)| (name, Given::Device(tensor))));
                    host.0.remove(0).1
                }
            };
            call.inputs.extract_if(ports.len().., |(name, _)| !next.needs.contains(name)).for_each(drop);
            (key, source, answer) = (Key::After(entry.id, found.as_bytes().to_vec()), next.source, Some(found));
        }
    }

    /// Runs the last stage.
    pub async fn finish(&mut self, run: Resolved, delivery: Delivery, runner: &mut impl Runner) -> Result<Finished> {
        let prepared = &mut self.cache.get(&run.key).prepared;
        let finished = execute::run(prepared, &mut self.pool, &run.call, delivery, runner).await;
        self.pool.trim();
        finished
    }

    /// Prepares the first stage for inputs that are sorted by name.
    pub(super) async fn warm_up(&mut self, inputs: Vec<Port>, on_device: u64) -> Result<()> {
        self.prepare(&Key::First(inputs.clone()), self.source.clone(), &inputs, None, on_device).await
    }

    /// `on_device` is the bytes of the inputs and the state that are there already.
    async fn prepare(
        &mut self,
        key: &Key,
        source: Source,
        inputs: &[Port],
        answer: Option<Tensor>,
        on_device: u64,
    ) -> Result<()> {
        let mut is_released = false;
        loop {
            if self.is_outdated() {
                self.cache.edition = self.pool.gpu.edition();
                self.cache.clear();
            }
            if self.cache.contains(key) {
                return Ok(());
            }
            ensure_wanted()?;
            let stage: Stage = source(inputs, answer.clone())?;
            let passes_on = stage.passes_on();
            match self.preparer.prepare(stage.schedule, self.pool.bytes() + on_device).await {
                Ok(prepared) => self.cache.insert(key.clone(), prepared, stage.next, passes_on),
                Err(Error::Shader { .. }) if self.is_outdated() => {}
                Err(error) if error.is_of_memory() && !std::mem::replace(&mut is_released, true) => {
                    self.pool.release();
                    self.cache.keep_only_the_latest();
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Whether the device has lost a feature since.
    fn is_outdated(&self) -> bool {
        self.cache.edition != self.pool.gpu.edition()
    }
}
