//! What a session works with: its source, plans and buffers. It goes to whichever thread does a run.

use super::Call;
use super::cache::{Cache, Key};
use super::device_tensor::sealed::Given;
use super::execute::{self, Delivery, Finished};
use super::pool::Pool;
use super::prepare::Preparer;
use super::runner::Runner;
use super::source::{Source, Stage, Waiting};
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
        self.cache.begin_run();
        loop {
            self.prepare(&key, source, &ports, answer, call.device_bytes()).await?;
            let (entry, prepared) = self.cache.get(&key);
            let Some(Waiting { next, passes_on, inputs, outputs }) = &entry.waiting else {
                call.conform(&prepared.plan, runner.is_some()).await?;
                return Ok(Resolved { key, call });
            };
            let given = |name: &String| call.inputs.iter().find(|own| own.0 == *name).map(|own| own.1.clone());
            let found = match (passes_on.as_ref().and_then(given), &mut runner) {
                (Some(Given::Host(tensor)), _) => {
                    Tensor::from_bytes(tensor.dtype(), &prepared.plan.outputs[0].port.shape, tensor.as_bytes())?
                }
                (_, None) => {
                    let reason = "a shape or a branch of the model depends on a value that the device computes";
                    return Err(Error::unsupported("recording this run", reason));
                }
                (_, Some(runner)) => {
                    let numbered =
                        inputs.iter().enumerate().filter_map(|(at, name)| Some((at.to_string(), given(name)?)));
                    let mut own = Call { inputs: numbered.collect(), state: call.state.clone() };
                    own.conform(&prepared.plan, true).await?;
                    let Finished { mut host, device, .. } =
                        execute::run(prepared, &mut self.pool, &own, Delivery::Answer, *runner).await?;
                    let left = device.into_iter().map(|(_, tensor)| Given::Device(tensor));
                    call.inputs.extend(outputs[1..].iter().cloned().zip(left));
                    host.0.remove(0).1
                }
            };
            call.inputs.extend(next.handed.iter().map(|(name, tensor)| (name.clone(), Given::Host(tensor.clone()))));
            call.inputs.extract_if(ports.len().., |(name, _)| !next.needs.contains(name)).for_each(drop);
            (key, source, answer) = (Key::After(entry.id, found.as_bytes().to_vec()), next.source.clone(), Some(found));
        }
    }

    /// Runs the last stage.
    pub async fn finish(&mut self, run: Resolved, delivery: Delivery, runner: &mut impl Runner) -> Result<Finished> {
        let (_, prepared) = self.cache.get(&run.key);
        let finished = execute::run(prepared, &mut self.pool, &run.call, delivery, runner).await;
        self.pool.trim();
        finished
    }

    /// Prepares the first stage for inputs that are sorted by name.
    pub(super) async fn warm_up(&mut self, inputs: Vec<Port>, on_device: u64) -> Result<()> {
        self.cache.begin_run();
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
            let mut stage: Stage = source(inputs, answer.clone())?;
            let waiting = stage.take_waiting();
            let name = if waiting.is_some() { stage.schedule.fingerprint() } else { self.cache.new_name() };
            let prepared = match self.cache.has_plan(&name) {
                true => Ok(None),
                false => self.preparer.prepare(stage.schedule, self.pool.bytes() + on_device).await.map(Some),
            };
            match prepared {
                Ok(prepared) => self.cache.insert(key.clone(), name, prepared, waiting),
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
