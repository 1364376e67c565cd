//! What a source is told, and what it may ask.

use std::sync::{Arc, Mutex, PoisonError};

use super::source::{Next, Source, Stage, find, refuse_unknown};
use crate::error::{Error, Result};
use crate::ir::{Port, Value};
use crate::kernels::{Schedule, lower};
use crate::tensor::{DType, Tensor};

/// The run that a source is asked to build a graph for: see [`Gpu::compile_source`](crate::Gpu::compile_source).
#[derive(Debug)]
pub struct Request {
    pub(crate) inputs: Vec<Port>,
    answers: std::vec::IntoIter<Tensor>,
    question: Option<Schedule>,
}

impl Request {
    /// The shape of one of the run's inputs.
    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        Ok(find(&self.inputs, name)?.shape.clone())
    }

    /// The dtype of one of the run's inputs.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        Ok(find(&self.inputs, name)?.dtype)
    }

    /// What `value` is in this run, for a shape or a branch that depends on data.
    ///
    /// The first call returns [`Error::Pending`]: pass it on with `?`. The session then computes
    /// the value and calls the source again. Each read costs every run a wait, and each distinct
    /// answer costs a plan, so read small values.
    ///
    /// ```
    /// use tilewright::{DType, Gpu, Graph, Tensor};
    ///
    /// let mut session = Gpu::new()?.compile_source(|request| {
    ///     let g = Graph::new();
    ///     let x = g.input("x", DType::F32, request.shape("x")?);
    ///     let peak = request.read(x.argmax(0))?.as_slice::<i64>()?[0];
    ///     g.output("rise", x.slice(0, ..=peak));
    ///     Ok(g)
    /// });
    /// let x = Tensor::new([4], [1.0_f32, 5.0, 2.0, 0.0])?;
    /// assert_eq!(session.run(&[("x", &x)])?["rise"].as_slice::<f32>()?, [1.0, 5.0]);
    /// # Ok::<(), tilewright::Error>(())
    /// ```
    pub fn read(&mut self, value: Value<'_>) -> Result<Tensor> {
        if let Some(answer) = self.answers.next() {
            return Ok(answer);
        }
        if self.question.is_none() {
            self.question = Some(lower(&value.program()?)?);
        }
        Err(Error::Pending)
    }

    /// A source that calls `build` from its start for each stage, with all the answers so far.
    pub(super) fn source(build: impl FnMut(&mut Self) -> Result<Schedule> + Send + 'static) -> Source {
        replaying(Arc::new(Mutex::new(build)), Vec::new())
    }
}

type Build = Arc<Mutex<dyn FnMut(&mut Request) -> Result<Schedule> + Send>>;

fn replaying(build: Build, earlier: Vec<Tensor>) -> Source {
    Arc::new(move |inputs, answer| {
        let answers: Vec<Tensor> = earlier.iter().cloned().chain(answer).collect();
        let mut request = Request { inputs: inputs.to_vec(), answers: answers.clone().into_iter(), question: None };
        let built = build.lock().unwrap_or_else(PoisonError::into_inner)(&mut request);
        let rest =
            || Next { source: replaying(Arc::clone(&build), answers), needs: Arc::default(), handed: Vec::new() };
        let next = request.question.is_some().then(rest);
        let schedule = request.question.map_or(built, Ok)?;

        // A source that stops to ask may not have declared all of its inputs yet.
        if next.is_none() {
            refuse_unknown(inputs, schedule.inputs.iter().map(|port| &port.name))?;
        }
        for Port { name, dtype, shape } in &schedule.inputs {
            let given = find(inputs, name)?;
            if (given.dtype, &given.shape) != (*dtype, shape) {
                let reason = format!("expected {dtype} {shape:?}, but got {} {:?}", given.dtype, given.shape);
                return Err(Error::input(name, reason));
            }
        }
        Ok(Stage { schedule, next })
    })
}
