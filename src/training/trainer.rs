//! [`Trainer`], and the counts that the host keeps between its runs.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::parameters::{Parameters, Part};
use super::step::{self, BATCH, GRADIENT_NORM, HAS_EARLIER, LOSS, LOSS_SCALE, RATES};
use super::{Forward, TrainOptions};
use crate::error::{Error, Result};
use crate::ir::Graph;
use crate::runtime::diagnostics::Profile;
use crate::runtime::gpu::{Gpu, lock};
use crate::runtime::session::{Input, Outputs, Request, Session};
use crate::support::progress::Progress;
use crate::tensor::{Constant, DType, Precision, Tensor};

/// In half precision, the loss scale starts at this, and doubles after so many steps with no overflow.
const FIRST_LOSS_SCALE: f32 = 65536.0;
const GROWTH_INTERVAL: u64 = 2000;

/// Trains a model. Its parameters and the optimiser's moments stay on the device, and a step is one run.
///
/// On one device, the same batches and seed give the same weights, bit for bit.
///
/// ```
/// use tilewright::{Gpu, Tensor, TrainOptions, Trainer};
///
/// let parameters = [("slope", Tensor::scalar(0.0_f32))];
/// let mut trainer = Trainer::new(&Gpu::new()?, parameters, &TrainOptions::sgd(0.1), |forward| {
///     let error = forward.input("x")? * forward.parameter("slope")? - forward.input("y")?;
///     forward.graph().output("loss", (error * error).mean(..));
///     Ok(())
/// })?;
/// let (x, y) = (Tensor::new([2], [1.0_f32, 2.0])?, Tensor::new([2], [3.0_f32, 6.0])?);
/// for _ in 0..20 {
///     trainer.step(&[("x", &x), ("y", &y)])?;
/// }
/// assert!((trainer.parameters()?[0].1.as_slice::<f32>()?[0] - 3.0).abs() < 1e-4);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Trainer {
    pub(super) session: Session,
    pub(super) parameters: Arc<Parameters>,
    pub(super) options: TrainOptions,
    pub(super) counts: Counts,
    #[cfg_attr(target_family = "wasm", allow(dead_code))]
    pub(super) source: Source,
    #[cfg(not(target_family = "wasm"))]
    pub(super) replicas: Option<super::parallel::Replicas>,
}

/// What the session of each device builds its graphs with.
pub(super) type Source = Arc<Mutex<dyn FnMut(&Request) -> Result<Graph> + Send>>;

pub(super) fn session(gpu: &Gpu, source: &Source) -> Session {
    let source = Arc::clone(source);
    gpu.compile_source(move |request| lock(&source)(request))
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    /// Those that were skipped too.
    pub steps: u64,
    pub updates: u64,
    pub batches: u64,
    /// The batches whose gradients wait for the next step, and the sum of their losses.
    pub waiting: u64,
    pub waiting_loss: f32,
    pub loss_scale: f32,
    /// The updates since that changed.
    pub calm: u64,
    /// Set while a run that learns is awaited. It stays so if that call is dropped, since the run may or may not have been made.
    pub is_unsettled: bool,
}

impl Counts {
    pub fn check(&self) -> Result<()> {
        let cause = "a step was dropped while it ran. Restore a checkpoint, or make a new trainer of the parameters";
        if self.is_unsettled { Err(Error::StateSpoiled { cause: cause.into() }) } else { Ok(()) }
    }

    pub fn note_waiting(&mut self, loss: f32) {
        (self.batches, self.waiting, self.waiting_loss) =
            (self.batches + 1, self.waiting + 1, self.waiting_loss + loss);
    }
}

/// What came of a step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepReport {
    /// The mean of its batches' losses, before the update.
    pub loss: f32,
    /// That of all gradients together, before any clipping.
    pub gradient_norm: f32,
    /// Whether the loss or a gradient was not finite, so that the parameters and their moments are as they were.
    pub is_skipped: bool,
    /// The model's outputs, for the last batch.
    pub outputs: Outputs,
}

pub(super) type Inputs<'a> = &'a [(&'a str, &'a dyn Input)];

/// The blocking calls.
#[cfg(not(target_family = "wasm"))]
impl Trainer {
    /// Learns from a batch, and from any that were [accumulated](Self::accumulate), by the mean of their gradients.
    ///
    /// An index or a label that is out of range is an error, and changes nothing.
    pub fn step(&mut self, batch: &[(&str, &dyn Input)]) -> Result<StepReport> {
        crate::block_on(self.step_async(batch))
    }

    /// Keeps a batch's gradients for the next step, and gives its loss. That makes a large batch of several small ones.
    pub fn accumulate(&mut self, batch: &[(&str, &dyn Input)]) -> Result<f32> {
        crate::block_on(self.accumulate_async(batch))
    }

    /// The model's outputs, with no dropout and with the running statistics. It changes nothing, and needs no loss.
    pub fn evaluate(&mut self, batch: &[(&str, &dyn Input)]) -> Result<Outputs> {
        crate::block_on(self.evaluate_async(batch))
    }

    /// Copies the parameters to the host, as f32. They are in the order in which they were given, with any statistics last.
    pub fn parameters(&self) -> Result<Vec<(String, Tensor)>> {
        crate::block_on(self.parameters_async())
    }

    /// Does all the work of a step, and gives the time of each dispatch. Only the running statistics change.
    pub fn profile(&mut self, batch: &[(&str, &dyn Input)]) -> Result<Profile> {
        crate::block_on(self.profile_async(batch))
    }
}

impl Trainer {
    /// `parameters` are floats by their names, which the first run uploads. Those whose names end in `running_mean` or
    /// `running_var` are a [batch norm's](Forward::batch_norm) statistics, and the rest are trained.
    ///
    /// `model` builds the forward pass, for each new set of input shapes. It gives the graph an output called `loss`.
    pub fn new(
        gpu: &Gpu,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<Constant>)>,
        options: &TrainOptions,
        mut model: impl FnMut(&mut Forward<'_>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        options.check()?;
        let named = parameters.into_iter().map(|(name, tensor)| (name.into(), tensor.into()));
        let (parameters, options) = (Arc::new(Parameters::new(named)?), *options);
        let shared = Arc::clone(&parameters);
        let source: Source =
            Arc::new(Mutex::new(move |request: &Request| step::graph(&mut model, &shared, &options, request)));
        let loss_scale = if options.precision == Precision::F16 { FIRST_LOSS_SCALE } else { 1.0 };
        Ok(Self {
            session: session(gpu, &source),
            parameters,
            options,
            counts: Counts { loss_scale, ..Counts::default() },
            source,
            #[cfg(not(target_family = "wasm"))]
            replicas: None,
        })
    }

    /// Sets that of the steps from now on. It costs no new plan, so a schedule may call it before each.
    pub fn set_learning_rate(&mut self, learning_rate: f32) -> Result<()> {
        let options = TrainOptions { learning_rate, ..self.options };
        options.check().map(|()| self.options = options)
    }

    /// How many steps it has taken or skipped. A checkpoint has that too, so it says where a run goes on.
    pub fn steps(&self) -> u64 {
        self.counts.steps
    }

    /// See [`Session::on_progress`].
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.session.on_progress(listener);
    }

    /// The async form of [`step`](Self::step). If it is dropped midway, the trainer learns no more until it is restored.
    pub async fn step_async(&mut self, batch: &[(&str, &dyn Input)]) -> Result<StepReport> {
        let own = self.inputs_of_update(self.counts.waiting_loss.is_finite())?;
        let mut outputs = self.learn(&together(batch, &own)).await?;
        let gradient_norm = number(&outputs, GRADIENT_NORM)?;
        outputs.0.retain(|(name, _)| name != GRADIENT_NORM);
        self.conclude(gradient_norm, outputs)
    }

    /// Counts a step whose last batch gave `outputs`.
    pub(super) fn conclude(&mut self, gradient_norm: f32, outputs: Outputs) -> Result<StepReport> {
        let Counts { steps, updates, batches, waiting, waiting_loss, mut loss_scale, calm, .. } = self.counts;
        let (loss, is_skipped) =
            ((waiting_loss + number(&outputs, LOSS)?) / (waiting + 1) as f32, !gradient_norm.is_finite());
        let calm = if is_skipped { 0 } else { (calm + 1) % GROWTH_INTERVAL };
        match self.options.precision {
            Precision::F16 if is_skipped && loss_scale > 1.0 && loss.is_finite() => loss_scale /= 2.0,
            Precision::F16 if !is_skipped && calm == 0 => loss_scale = (2.0 * loss_scale).min(FIRST_LOSS_SCALE.powi(2)),
            _ if is_skipped => {
                let what = if loss.is_finite() { "a gradient" } else { "its loss" };
                log::warn!("step {} changed nothing, because {what} is not finite", steps + 1);
            }
            _ => {}
        }
        let (steps, updates, batches) = (steps + 1, updates + u64::from(!is_skipped), batches + 1);
        self.counts = Counts { steps, updates, batches, loss_scale, calm, ..Counts::default() };
        Ok(StepReport { loss, gradient_norm, is_skipped, outputs })
    }

    /// The async form of [`accumulate`](Self::accumulate).
    pub async fn accumulate_async(&mut self, batch: &[(&str, &dyn Input)]) -> Result<f32> {
        let mut own = self.inputs_of_batch(0);
        own.push((HAS_EARLIER, Tensor::scalar(self.counts.waiting > 0)));
        let loss = number(&self.learn(&together(batch, &own)).await?, LOSS)?;
        self.counts.note_waiting(loss);
        Ok(loss)
    }

    /// The async form of [`evaluate`](Self::evaluate).
    pub async fn evaluate_async(&mut self, batch: &[(&str, &dyn Input)]) -> Result<Outputs> {
        self.run(batch).await
    }

    /// The async form of [`parameters`](Self::parameters).
    pub async fn parameters_async(&self) -> Result<Vec<(String, Tensor)>> {
        self.parameters.upload(self.session.state()).await?;
        self.parameters.read(self.session.state(), Part::Weights).await
    }

    /// The async form of [`profile`](Self::profile).
    pub async fn profile_async(&mut self, batch: &[(&str, &dyn Input)]) -> Result<Profile> {
        let own = self.inputs_of_update(false)?;
        self.parameters.upload(self.session.state()).await?;
        let outcome = self.session.profile_async(&together(batch, &own)).await;
        survived(&self.session, outcome)
    }

    async fn learn(&mut self, inputs: Inputs<'_>) -> Result<Outputs> {
        self.counts.check()?;
        self.counts.is_unsettled = true;
        let outcome = self.run(inputs).await;
        self.counts.is_unsettled = false;
        outcome
    }

    async fn run(&mut self, inputs: Inputs<'_>) -> Result<Outputs> {
        self.parameters.upload(self.session.state()).await?;
        let outcome = self.session.run_async(inputs).await;
        survived(&self.session, outcome)
    }

    /// For the next batch, or for one that comes so many `later`.
    pub(super) fn inputs_of_batch(&self, later: usize) -> Vec<(&'static str, Tensor)> {
        let (number, scale) = (self.counts.batches as i64 + later as i64, self.counts.loss_scale);
        vec![(BATCH, Tensor::scalar(number)), (LOSS_SCALE, Tensor::scalar(scale))]
    }

    fn inputs_of_update(&self, takes_effect: bool) -> Result<Vec<(&'static str, Tensor)>> {
        let mut inputs = self.inputs_of_batch(0);
        inputs.push((RATES, self.rates(takes_effect)?));
        inputs.extend((self.counts.waiting > 0).then(|| (HAS_EARLIER, Tensor::scalar(true))));
        Ok(inputs)
    }

    /// Unless the update `takes_effect`, the gradients' norm will be a NaN.
    pub(super) fn rates(&self, takes_effect: bool) -> Result<Tensor> {
        let (TrainOptions { is_adam, learning_rate, betas, weight_decay, .. }, counts) = (self.options, self.counts);
        let [first, second] = betas.map(|beta| 1.0 - f64::from(beta).powf((counts.updates + 1) as f64));
        let unscale = if takes_effect { 1.0 / (counts.loss_scale * (counts.waiting + 1) as f32) } else { f32::NAN };
        let step_size = if is_adam { learning_rate / first as f32 } else { learning_rate };
        let rates = [unscale, step_size, 1.0 - learning_rate * weight_decay, second.powf(-0.5) as f32];
        Tensor::new([rates.len()], rates)
    }
}

/// A run that finds an index out of range writes the state back as it was.
pub(super) fn survived<T>(session: &Session, outcome: Result<T>) -> Result<T> {
    if let Err(Error::Data { .. }) = outcome {
        session.state().forget_fault();
    }
    outcome
}

pub(super) fn together<'a>(batch: Inputs<'a>, own: &'a [(&'static str, Tensor)]) -> Vec<(&'a str, &'a dyn Input)> {
    batch.iter().copied().chain(own.iter().map(|(name, tensor)| (*name, tensor as _))).collect()
}

pub(super) fn number(outputs: &Outputs, name: &str) -> Result<f32> {
    Ok(outputs[name].cast(DType::F32).as_slice::<f32>()?[0])
}

impl fmt::Debug for Trainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer").field("steps", &self.counts.steps).finish_non_exhaustive()
    }
}
