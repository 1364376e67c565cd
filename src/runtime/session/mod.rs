//! A source of graphs, its weights and state on the device, its cached plans, and `run`.

mod cache;
mod device_tensor;
#[cfg(not(target_family = "wasm"))]
mod dump;
mod execute;
mod outputs;
mod pool;
mod prepare;
mod queued;
mod request;
mod runner;
pub(crate) mod source;
mod state;
mod surveys;
#[cfg(not(target_family = "wasm"))]
mod tune;

use std::fmt;
use std::time::Duration;

pub(crate) use device_tensor::readable;
pub use device_tensor::{DeviceTensor, Input};
pub(crate) use execute::{Buffers, Delivery, reported};
pub use outputs::Outputs;
pub use queued::Queued;
pub use request::Request;
pub(crate) use runner::{Run, Runner};
pub use state::State;
pub(crate) use state::StateFault;
#[cfg(not(target_family = "wasm"))]
pub use tune::{TunedProblem, Tuning};

use self::cache::{Cache, Key};
use self::device_tensor::sealed::Given;
use self::execute::Finished;
use self::pool::Pool;
use self::prepare::Preparer;
use self::runner::Submit;
use self::source::{Source, Stage};
use crate::compile::Plan;
use crate::error::{Error, Result};
use crate::ir::{Graph, Port};
use crate::kernels;
use crate::runtime::gpu::Gpu;
use crate::support::progress::Progress;
use crate::tensor::{Tensor, TensorInfo, checked_len};

/// A model that is ready to run: its weights and state on the device, and a plan for each set of
/// input shapes that it has lately seen.
///
/// The first run with new shapes makes a plan, and compiles and uploads what is missing. Later runs
/// allocate no tensor memory.
///
/// ```
/// use tilewright::{DType, Gpu, Graph, Tensor};
///
/// let g = Graph::new();
/// g.output("y", g.input("x", DType::F32, [3]).relu() * 2.0);
/// let mut session = Gpu::new()?.compile(g)?;
///
/// let x = Tensor::new([3], [-1.0_f32, 0.5, 2.0])?;
/// assert_eq!(session.run(&[("x", &x)])?["y"].as_slice::<f32>()?, [0.0, 1.0, 4.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Session {
    source: Source,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    cache: Cache,
    pub(crate) preparer: Preparer,
    pub(crate) pool: Pool,
}

impl Gpu {
    /// A session for one graph, with fixed input shapes. Returns the graph's first mistake, if any.
    #[track_caller]
    pub fn compile(&self, graph: Graph) -> Result<Session> {
        let schedule = kernels::lower(&graph.finish()?)?;
        let info = |port: &Port| TensorInfo::fixed(&port.name, port.dtype, &port.shape);
        let inputs = schedule.inputs.iter().map(info).collect();
        let outputs = schedule.outputs.iter().map(|output| info(&output.port)).collect();
        Ok(Session::new(self, Request::source(move |_| Ok(schedule.clone())), inputs, outputs))
    }

    /// A session whose inputs may change shape. `source` builds the graph for each new set of shapes.
    ///
    /// Make weights outside the closure, so that every graph holds the same ones and they are
    /// uploaded once. For the same request, the closure must build the same graph.
    ///
    /// ```
    /// use tilewright::{DType, Gpu, Graph, Tensor};
    ///
    /// let mut session = Gpu::new()?.compile_source(|request| {
    ///     let g = Graph::new();
    ///     g.output("total", g.input("x", DType::I32, request.shape("x")?).sum(..));
    ///     Ok(g)
    /// });
    /// for len in [3, 1000] {
    ///     let x = Tensor::new([len], vec![2; len])?;
    ///     assert_eq!(session.run(&[("x", &x)])?["total"].as_slice::<i32>()?, [2 * len as i32]);
    /// }
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn compile_source(&self, mut source: impl FnMut(&mut Request) -> Result<Graph> + Send + 'static) -> Session {
        let source = Request::source(move |request| kernels::lower(&source(request)?.finish()?));
        Session::new(self, source, Vec::new(), Vec::new())
    }
}

/// The blocking calls.
#[cfg(not(target_family = "wasm"))]
impl Session {
    /// Runs on named inputs, each a [`Tensor`] or a [`DeviceTensor`], and waits once for the outputs.
    pub fn run(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs> {
        pollster::block_on(self.run_async(inputs))
    }

    /// Runs, and leaves the outputs on the device. Each is the caller's until it is dropped, and
    /// then a later run reuses its memory.
    ///
    /// This returns as soon as the work is queued, unless the graph takes indices, which it waits
    /// to check. lavapipe queues only one run, so there it waits for the one before.
    pub fn run_on_device(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs<DeviceTensor>> {
        pollster::block_on(self.run_on_device_async(inputs))
    }

    /// Compiles the pipelines and uploads the weights for inputs of these shapes, and runs nothing.
    /// A session can move to another thread for this.
    ///
    /// It takes the dtypes from [`inputs`](Self::inputs). Where a shape depends on data, it gets only
    /// as far as that: run such a model once instead.
    pub fn warm_up(&mut self, shapes: &[(&str, &[usize])]) -> Result<()> {
        pollster::block_on(self.warm_up_async(shapes))
    }

    /// The plan for these inputs. Its pipelines are compiled and its weights uploaded. Where a shape
    /// depends on data, the run is done up to its last plan, and this is that one.
    pub fn plan(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<&Plan> {
        pollster::block_on(self.plan_async(inputs))
    }

    /// Runs, and gives the time that the dispatches took by the device's clock, without transfers.
    /// It is a whole run, so it moves any state on. It needs the `timestamps` feature of
    /// [`AdapterInfo`](crate::AdapterInfo).
    pub fn time(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Duration> {
        pollster::block_on(self.time_async(inputs))
    }
}

impl Session {
    pub(crate) fn new(gpu: &Gpu, source: Source, inputs: Vec<TensorInfo>, outputs: Vec<TensorInfo>) -> Self {
        Self { source, inputs, outputs, cache: Cache::default(), preparer: Preparer::new(gpu), pool: Pool::new(gpu) }
    }

    /// The inputs that the model declares. A [source](Gpu::compile_source) declares none.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.inputs
    }

    /// The outputs that the model declares. A [source](Gpu::compile_source) declares none.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.outputs
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled, which the first run or
    /// a [warm-up](Self::warm_up) does.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.preparer.listener = Box::new(listener);
    }

    /// The async form of [`warm_up`](Self::warm_up).
    pub async fn warm_up_async(&mut self, shapes: &[(&str, &[usize])]) -> Result<()> {
        let port = |&(name, shape): &(&str, &[usize])| {
            checked_len(shape).map_err(|reason| Error::input(name, reason))?;
            let dtype = self.inputs.iter().find(|input| input.name == name).and_then(|input| input.dtype);
            let dtype =
                dtype.ok_or_else(|| Error::input(name, "the model declares no such input, or not its dtype"))?;
            Ok(Port { name: name.to_owned(), dtype, shape: shape.to_vec() })
        };
        let mut ports: Vec<Port> = shapes.iter().map(port).collect::<Result<_>>()?;
        ports.sort_by(|a, b| a.name.cmp(&b.name));
        self.prepare(&Key::First(ports.clone()), self.source.clone(), &ports, None, 0).await
    }

    /// The async form of [`run`](Self::run).
    pub async fn run_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs> {
        Ok(self.execute(inputs, Delivery::Host, &mut Submit).await?.host)
    }

    /// The async form of [`run_on_device`](Self::run_on_device).
    pub async fn run_on_device_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs<DeviceTensor>> {
        Ok(self.execute(inputs, Delivery::Device, &mut Submit).await?.device)
    }

    /// The async form of [`plan`](Self::plan).
    pub async fn plan_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<&Plan> {
        let (key, _) = self.resolve(&self.named(inputs)?, &mut Submit).await?;
        Ok(&self.cache.get(&key).prepared.plan)
    }

    /// The async form of [`time`](Self::time).
    pub async fn time_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Duration> {
        self.gpu().check_timestamps()?;
        Ok(self.execute(inputs, Delivery::Time, &mut Submit).await?.elapsed.unwrap_or_default())
    }

    /// Makes the next run find zeros in every state. After a run that assigns state has failed, no other starts until then.
    pub fn reset_state(&mut self) {
        self.pool.state.reset();
    }

    /// What its graphs' [states](Graph::state) hold.
    pub fn state(&self) -> &State {
        &self.pool.state
    }

    /// Makes later runs use this state, which must be of the same [`Gpu`]. The old one lasts as long as a clone of it does.
    pub fn set_state(&mut self, state: &State) -> Result<()> {
        if !state.gpu().is(self.gpu()) {
            return Err(Error::input("state", "it lies on another `Gpu`"));
        }
        self.pool.state = state.clone();
        Ok(())
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.pool.gpu
    }

    pub(crate) async fn execute(
        &mut self,
        inputs: &[(&str, &dyn Input)],
        delivery: Delivery,
        runner: &mut impl Runner,
    ) -> Result<Finished> {
        let inputs = self.named(inputs)?;
        let (key, carried) = self.resolve(&inputs, runner).await?;
        let (prepared, inputs) = (&mut self.cache.get(&key).prepared, with(&inputs, &carried));
        let finished = execute::run(prepared, &mut self.pool, &inputs, delivery, runner).await;
        self.pool.trim();
        finished
    }

    /// The inputs in the order of their names.
    fn named<'a>(&self, inputs: &[(&'a str, &'a dyn Input)]) -> Result<Vec<(&'a str, Given<'a>)>> {
        let mut named: Vec<_> = inputs.iter().map(|&(name, input)| (name, input.given())).collect();
        named.sort_by(|a, b| a.0.cmp(b.0));
        if let Some(twice) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::input(twice[0].0, "it is given twice"));
        }
        match named.iter().find(|(_, given)| matches!(given, Given::Device(tensor) if !tensor.gpu.is(&self.pool.gpu))) {
            Some((name, _)) => Err(Error::input(name, "it lies on another `Gpu`")),
            None => Ok(named),
        }
    }

    /// Runs every stage but the last. Gives that one's key, and what the others left for it.
    async fn resolve<R: Runner>(&mut self, inputs: &[(&str, Given<'_>)], runner: &mut R) -> Result<(Key, Carried)> {
        let ports: Vec<Port> = inputs.iter().map(|(name, given)| given.port(name)).collect();
        let (mut key, mut source, mut answer, mut carried) =
            (Key::First(ports.clone()), self.source.clone(), None, Carried::new());
        loop {
            let on_device = with(inputs, &carried).iter().map(|(_, given)| given.device_bytes()).sum();
            self.prepare(&key, source, &ports, answer, on_device).await?;
            let entry = self.cache.get(&key);
            let Some(next) = entry.next.clone() else { return Ok((key, carried)) };
            let found = match inputs.iter().find(|(name, _)| Some(*name) == entry.passes_on.as_deref()) {
                Some((_, Given::Host(tensor))) => {
                    Tensor::from_bytes(tensor.dtype(), &entry.prepared.plan.outputs[0].port.shape, tensor.as_bytes())?
                }
                _ if !R::WAITS => {
                    let reason = "a shape or a branch of the model depends on a value that the device computes";
                    return Err(Error::unsupported("recording this run", reason));
                }
                _ => {
                    let (prepared, inputs) = (&mut entry.prepared, with(inputs, &carried));
                    let mut finished =
                        execute::run(prepared, &mut self.pool, &inputs, Delivery::Answer, runner).await?;
                    carried.extend(finished.device);
                    finished.host.0.remove(0).1
                }
            };
            carried.retain(|(name, _)| next.needs.contains(name));
            (key, source, answer) = (Key::After(entry.id, found.as_bytes().to_vec()), next.source, Some(found));
        }
    }

    /// `on_device` is the bytes of the inputs that are there already.
    async fn prepare(
        &mut self,
        key: &Key,
        source: Source,
        inputs: &[Port],
        answer: Option<Tensor>,
        on_device: u64,
    ) -> Result<()> {
        let mut is_released = false;
        while !self.cache.contains(key) {
            let stage: Stage = source(inputs, answer.clone())?;
            let passes_on = stage.passes_on();
            match self.preparer.prepare(stage.schedule, self.pool.bytes() + on_device).await {
                Ok(prepared) => self.cache.insert(key.clone(), prepared, stage.next, passes_on),
                Err(error) if error.is_of_memory() && !std::mem::replace(&mut is_released, true) => {
                    self.pool.release();
                    self.cache.keep_only_the_latest();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// What earlier stages of a run left on the device.
type Carried = Vec<(String, DeviceTensor)>;

fn with<'a>(inputs: &[(&'a str, Given<'a>)], carried: &'a Carried) -> Vec<(&'a str, Given<'a>)> {
    inputs.iter().copied().chain(carried.iter().map(|(name, tensor)| (name.as_str(), Given::Device(tensor)))).collect()
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("gpu", &self.pool.gpu).finish_non_exhaustive()
    }
}
