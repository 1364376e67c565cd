//! A source of graphs, its weights and state on the device, its cached plans, and `run`.

mod cache;
mod device_tensor;
mod execute;
mod outputs;
mod pool;
mod prepare;
mod request;

use std::fmt;
use std::time::Duration;

pub use device_tensor::{DeviceTensor, Input};
pub use outputs::Outputs;
pub use request::Request;

use self::cache::{Cache, Key};
use self::device_tensor::sealed::Given;
use self::execute::{Delivery, Finished};
use self::pool::Pool;
use self::prepare::Preparer;
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::graph::{Graph, Program};
use crate::plan::Plan;
use crate::tensor::Tensor;

type Source = Box<dyn FnMut(&mut Request) -> Result<Program> + Send>;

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
    cache: Cache,
    pub(crate) preparer: Preparer,
    pub(crate) pool: Pool,
}

impl Gpu {
    /// A session for one graph, with fixed input shapes. Returns the graph's first mistake, if any.
    #[track_caller]
    pub fn compile(&self, graph: Graph) -> Result<Session> {
        let program = graph.finish()?;
        Ok(Session::new(self, Box::new(move |_| Ok(program.clone()))))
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
        Session::new(self, Box::new(move |request| source(request)?.finish()))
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

    /// The plan for these inputs. Its pipelines are compiled and its weights uploaded, so this also
    /// warms the session up.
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
    fn new(gpu: &Gpu, source: Source) -> Self {
        Self { source, cache: Cache::default(), preparer: Preparer::new(gpu), pool: Pool::new(gpu) }
    }

    /// The async form of [`run`](Self::run).
    pub async fn run_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs> {
        Ok(self.execute(inputs, Delivery::Host).await?.host)
    }

    /// The async form of [`run_on_device`](Self::run_on_device).
    pub async fn run_on_device_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Outputs<DeviceTensor>> {
        Ok(self.execute(inputs, Delivery::Device).await?.device)
    }

    /// The async form of [`plan`](Self::plan).
    pub async fn plan_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<&Plan> {
        let key = self.resolve(&self.named(inputs)?).await?;
        Ok(&self.cache.get(&key).prepared.plan)
    }

    /// The async form of [`time`](Self::time).
    pub async fn time_async(&mut self, inputs: &[(&str, &dyn Input)]) -> Result<Duration> {
        if !self.pool.gpu.capabilities().timestamps {
            let reason = "the device was opened without timestamp queries".into();
            return Err(Error::Unsupported { what: "timing on the device".into(), reason });
        }
        Ok(self.execute(inputs, Delivery::Time).await?.elapsed.unwrap_or_default())
    }

    /// Makes the next run find zeros in every state.
    pub fn reset_state(&mut self) {
        self.pool.states.clear();
    }

    async fn execute(&mut self, inputs: &[(&str, &dyn Input)], delivery: Delivery) -> Result<Finished> {
        let inputs = self.named(inputs)?;
        let key = self.resolve(&inputs).await?;
        execute::run(&mut self.cache.get(&key).prepared, &mut self.pool, &inputs, delivery).await
    }

    /// The inputs in the order of their names.
    fn named<'a>(&self, inputs: &[(&'a str, &'a dyn Input)]) -> Result<Vec<(&'a str, Given<'a>)>> {
        let mut named: Vec<_> = inputs.iter().map(|&(name, input)| (name, input.given())).collect();
        named.sort_by_key(|&(name, _)| name);
        if let Some(twice) = named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::input(twice[0].0, "it is given twice"));
        }
        match named.iter().find(|(_, given)| matches!(given, Given::Device(tensor) if !tensor.gpu.is(&self.pool.gpu))) {
            Some((name, _)) => Err(Error::input(name, "it lies on another `Gpu`")),
            None => Ok(named),
        }
    }

    /// The key of the cached plan that gives the outputs. Runs those that answer the source's
    /// questions on the way there.
    async fn resolve(&mut self, inputs: &[(&str, Given<'_>)]) -> Result<Key> {
        let mut key =
            Key { inputs: inputs.iter().map(|(name, given)| given.port(name)).collect(), answers: Vec::new() };
        let mut answers: Vec<Tensor> = Vec::new();
        loop {
            if !self.cache.contains(&key) {
                let (program, is_question) = Request::put_to(&mut self.source, &key.inputs, &answers)?;
                let prepared = self.preparer.prepare(program).await?;
                self.cache.insert(key.clone(), prepared, is_question);
            }
            let entry = self.cache.get(&key);
            if !entry.is_question {
                return Ok(key);
            }
            for (_, answer) in execute::run(&mut entry.prepared, &mut self.pool, inputs, Delivery::Host).await?.host {
                key.answers.push(answer.as_bytes().to_vec());
                answers.push(answer);
            }
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("gpu", &self.pool.gpu).finish_non_exhaustive()
    }
}
