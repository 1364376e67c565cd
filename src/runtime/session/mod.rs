//! A source of graphs, its weights and state on the device, its cached plans, and `run`.

mod cache;
mod call;
#[cfg(not(target_family = "wasm"))]
mod crossing;
mod device_tensor;
#[cfg(not(target_family = "wasm"))]
mod dump;
mod execute;
mod executor;
mod outputs;
mod pool;
mod prepare;
mod queued;
#[cfg(not(target_family = "wasm"))]
mod relay;
mod request;
mod runner;
pub(crate) mod source;
mod state;
#[cfg(not(target_family = "wasm"))]
mod streaming;
mod surveys;
#[cfg(not(target_family = "wasm"))]
mod tune;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use device_tensor::readable;
pub use device_tensor::{DeviceTensor, Input};
pub(crate) use execute::{Buffers, Delivery, Finished, reported};
pub(crate) use executor::Executor;
pub use outputs::Outputs;
pub use queued::Queued;
pub use request::Request;
pub(crate) use runner::{Run, Runner, Submit};
pub use state::State;
pub(crate) use state::StateFault;
#[cfg(not(target_family = "wasm"))]
pub(crate) use streaming::Streamed;
#[cfg(not(target_family = "wasm"))]
pub use tune::{TunedProblem, Tuning};

use self::call::Call;
use self::device_tensor::sealed::Given;
use self::source::Source;
use crate::compile::Plan;
use crate::error::{Error, Result};
use crate::ir::{Graph, Port};
use crate::kernels;
use crate::runtime::gpu::{Gpu, lock};
use crate::support::background::MaybeSend;
use crate::support::lendable::Lendable;
use crate::support::order::sort_by;
use crate::support::progress::{Listener, Progress};
use crate::tensor::{TensorInfo, checked_len};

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
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
    state: State,
    listener: Arc<Mutex<Listener>>,
    pub(crate) executor: Lendable<Executor>,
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
    /// Runs on named inputs, each a [`Tensor`](crate::Tensor) or a [`DeviceTensor`], and waits once for the outputs.
    pub fn run(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs> {
        crate::block_on(self.run_async(inputs))
    }

    /// Runs, and leaves the outputs on the device. Each is the caller's until it is dropped, and
    /// then a later run reuses its memory.
    ///
    /// This returns as soon as the work is queued, unless the graph takes indices, which it waits
    /// to check. A session queues about a frame's worth of work at a time.
    pub fn run_on_device(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs<DeviceTensor>> {
        crate::block_on(self.run_on_device_async(inputs))
    }

    /// Compiles the pipelines and uploads the weights for inputs of these shapes, and runs nothing.
    /// A session can move to another thread for this.
    ///
    /// It takes the dtypes from [`inputs`](Self::inputs). Where a shape depends on data, it gets only
    /// as far as that: run such a model once instead.
    pub fn warm_up(&mut self, shapes: &[(&str, &[usize])]) -> Result<()> {
        crate::block_on(self.warm_up_async(shapes))
    }

    /// The plan for these inputs. Its pipelines are compiled and its weights uploaded. Where a shape
    /// depends on data, the run is done up to its last plan, and this is that one.
    pub fn plan(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<&Plan> {
        crate::block_on(self.plan_async(inputs))
    }

    /// Runs, and gives the time that the dispatches took by the device's clock, without transfers.
    /// It is a whole run, so it moves any state on. It needs the `timestamps` feature of
    /// [`AdapterInfo`](crate::AdapterInfo).
    pub fn time(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Duration> {
        crate::block_on(self.time_async(inputs))
    }
}

impl Session {
    pub(crate) fn new(gpu: &Gpu, source: Source, inputs: Vec<TensorInfo>, outputs: Vec<TensorInfo>) -> Self {
        let executor = Box::new(Executor::new(gpu, source));
        let listener = Arc::clone(&executor.preparer.listener);
        Self { inputs, outputs, state: State::new(gpu), listener, executor: Lendable::Here(executor) }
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
    /// a [warm-up](Self::warm_up) does. An `_async` form calls it on another thread.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        *lock(&self.listener) = Box::new(listener);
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
        sort_by(&mut ports, |a, b| a.name.cmp(&b.name));
        let on_device = self.state.bytes();
        self.executor.lend(async move |executor| executor.warm_up(ports, on_device).await).await
    }

    /// The async form of [`run`](Self::run).
    pub async fn run_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs> {
        Ok(self.execute(inputs, Delivery::Host, Submit).await?.0.host)
    }

    /// The async form of [`run_on_device`](Self::run_on_device).
    pub async fn run_on_device_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs<DeviceTensor>> {
        Ok(self.execute(inputs, Delivery::Device, Submit).await?.0.device)
    }

    /// The async form of [`plan`](Self::plan).
    pub async fn plan_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<&Plan> {
        let call = self.call(inputs)?;
        let resolved = self.executor.lend(async |executor| executor.resolve(call, Some(&mut Submit)).await).await?;
        Ok(&self.executor.get().await.cache.get(&resolved.key).1.plan)
    }

    /// The async form of [`time`](Self::time).
    pub async fn time_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Duration> {
        self.gpu().check_timestamps()?;
        Ok(self.execute(inputs, Delivery::Time, Submit).await?.0.elapsed.unwrap_or_default())
    }

    /// Makes the next run find zeros in every state. After a run that assigns state has failed, no other starts until then.
    pub fn reset_state(&mut self) {
        self.state.reset();
    }

    /// What its graphs' [states](Graph::state) hold.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Makes later runs use this state, which must be of the same [`Gpu`]. The old one lasts as long as a clone of it does.
    pub fn set_state(&mut self, state: &State) -> Result<()> {
        if state.gpu() != self.gpu() {
            return Err(Error::input("state", "it lies on another `Gpu`"));
        }
        self.state = state.clone();
        Ok(())
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        self.state.gpu()
    }

    /// A whole run, off the caller's thread. It gives the runner back, with what that has gathered.
    pub(crate) async fn execute<R: Runner + MaybeSend + 'static>(
        &mut self,
        inputs: &[(&str, &dyn Input)],
        delivery: Delivery,
        mut runner: R,
    ) -> Result<(Finished, R)> {
        let call = self.call(inputs)?;
        self.executor
            .lend(async move |executor| Ok((executor.execute(call, delivery, &mut runner).await?, runner)))
            .await
    }

    /// The inputs in the order of their names, with the state.
    pub(crate) fn call(&self, inputs: &[(&str, &dyn Input)]) -> Result<Call> {
        let mut inputs = Vec::from_iter(inputs.iter().map(|&(name, input)| (name.to_owned(), input.given())));
        sort_by(&mut inputs, |a, b| a.0.cmp(&b.0));
        if let Some(twice) = inputs.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::input(&twice[0].0, "it is given twice"));
        }
        match inputs.iter().find(|(_, given)| matches!(given, Given::Device(tensor) if tensor.gpu != *self.gpu())) {
            Some((name, _)) => Err(Error::input(name, "it lies on another `Gpu`")),
            None => Ok(Call { inputs, state: self.state.clone() }),
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("gpu", self.gpu()).finish_non_exhaustive()
    }
}
