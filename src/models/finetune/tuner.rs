//! [`FineTuner`]: which lines each step takes, and its learning rate.

use std::fmt;

use super::{FineTuneOptions, Inputs, Objective, TrainingData, adapter, classifier, seeded};
use crate::models::language::borrowed;
use crate::{Cancel, Checkpoint, Error, Gpu, Progress, Repository, Result, StepReport, Trainer};

/// A tenth of the lines are kept aside, up to this many.
const MOST_ASIDE: usize = 256;
/// How often their loss is found in a run, beside once at its start.
const VALIDATIONS: u64 = 5;

/// Fine-tunes a model on a file of examples. A language model gets a LoRA, and a text encoder becomes a classifier.
///
/// ```no_run
/// use tilewright::{FineTuneOptions, FineTuner, Gpu, TrainingData};
///
/// let data = TrainingData::open("train.jsonl")?;
/// let mut tuner = FineTuner::open(&Gpu::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct", &data, &FineTuneOptions::default())?;
/// tuner.train("adapter", |report| println!("{:?}", report.losses.last()))?;
/// # Ok::<(), tilewright::Error>(())
/// ```
#[cfg_attr(target_family = "wasm", allow(dead_code))]
pub struct FineTuner {
    pub(super) trainer: Trainer,
    pub(super) objective: Box<dyn Objective>,
    /// The examples to learn, and those to keep aside.
    learnt: Vec<usize>,
    aside: Vec<usize>,
    /// The last pass through the data that was asked for, and its order.
    epoch: (u64, Vec<usize>),
    /// The runs of the next step that are done, if it was interrupted.
    accumulated: usize,
    pub(super) devices: usize,
    batch_size: usize,
    learning_rate: f32,
    seed: u64,
    /// All but the model that tells this run from others.
    pub(super) settings: String,
    pub(super) cancel: Cancel,
    pub(super) report: FineTuneReport,
}

/// How far a fine-tuning has come.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FineTuneReport {
    /// How many steps it takes in all.
    pub steps: u64,
    /// That of each step so far: the mean cross-entropy of a learnt token, or of a label.
    pub losses: Vec<f32>,
    /// The loss of the lines that are kept aside, after each of some numbers of steps.
    pub validation_losses: Vec<(u64, f32)>,
    /// The numbers of those lines, from 1. A file of fewer than ten has none.
    pub lines_kept_aside: Vec<usize>,
    /// The steps that changed nothing, because their loss or gradients were not finite.
    pub skipped_steps: u64,
    /// The steps that a checkpoint already had.
    pub resumed_steps: u64,
}

impl FineTuner {
    /// Trains a LoRA of every linear layer but the head and any experts. The model's own weights stay as they are, also if
    /// they are packed. Of a chat, only the assistant's tokens are learnt.
    pub fn for_language_model(
        gpu: &Gpu,
        model: &Checkpoint,
        data: &TrainingData,
        options: &FineTuneOptions,
    ) -> Result<Self> {
        options.check(false)?;
        if data.has_labels() {
            return Err(data.error("its lines have labels, which need an encoder and not a language model"));
        }
        let (adapter, trainer) = adapter::start(gpu, model, data, options)?;
        Ok(Self::new((Box::new(adapter), trainer), data, options, (8, 5e-4)))
    }

    /// Trains all the weights of an encoder, and a new head. Its labels are those of the data, in sorted order.
    pub fn for_classifier(
        gpu: &Gpu,
        model: &mut Repository,
        data: &TrainingData,
        options: &FineTuneOptions,
    ) -> Result<Self> {
        options.check(true)?;
        if !data.has_labels() {
            return Err(data.error("its lines have no labels, which a classifier needs"));
        }
        let (classifier, trainer) = classifier::start(gpu, model, data, options)?;
        Ok(Self::new((Box::new(classifier), trainer), data, options, (16, 1e-4)))
    }

    fn new(
        (objective, trainer): (Box<dyn Objective>, Trainer),
        data: &TrainingData,
        options: &FineTuneOptions,
        (usual_batch, usual_rate): (usize, f32),
    ) -> Self {
        let FineTuneOptions { seed, rank, precision, quantize, .. } = *options;
        let mut learnt = seeded::shuffled((0..data.examples.len()).collect(), seed, "aside");
        let mut aside = learnt.split_off(learnt.len() - (learnt.len() / 10).min(MOST_ASIDE));
        aside.sort_unstable();
        let batch_size = options.batch_size.unwrap_or(usual_batch).min(learnt.len());
        let steps = options.steps.unwrap_or((3 * learnt.len()).div_ceil(batch_size).max(30) as u64);
        let learning_rate = options.learning_rate.unwrap_or(usual_rate);
        let (is_half, format) = (precision == crate::Precision::F16, quantize.map(|own| own.to_string()));
        let settings =
            format!("{:?}", (data.fingerprint, steps, batch_size, learning_rate, seed, rank, is_half, format));
        let lines_kept_aside = aside.iter().map(|&own| data.examples[own].0).collect();
        let report = FineTuneReport { steps, lines_kept_aside, ..FineTuneReport::default() };
        let (epoch, cancel) = ((u64::MAX, Vec::new()), Cancel::default());
        Self {
            trainer,
            objective,
            learnt,
            aside,
            epoch,
            accumulated: 0,
            devices: 1,
            batch_size,
            learning_rate,
            seed,
            settings,
            cancel,
            report,
        }
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.trainer.on_progress(listener);
    }

    /// How far it has come.
    pub fn report(&self) -> &FineTuneReport {
        &self.report
    }

    /// Whether it has taken all its steps.
    pub fn is_finished(&self) -> bool {
        self.trainer.steps() >= self.report.steps
    }

    /// Takes the next step, and now and then finds the loss of the lines that are kept aside. The [report](Self::report)
    /// has both.
    pub async fn advance_async(&mut self) -> Result<()> {
        self.validate_if_due().await?;
        if !self.is_finished() {
            self.learn().await?;
        }
        self.validate_if_due().await
    }

    /// The name and the bytes of each file of the result so far.
    pub async fn files_async(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let FineTuneReport { steps, losses, validation_losses, skipped_steps, .. } = &self.report;
        let mut latest = losses.last().into_iter().chain(validation_losses.last().map(|own| &own.1));
        if skipped_steps == steps || latest.any(|own| !own.is_finite()) {
            let reason = "it or its gradients are not finite, so there is no result. Try a lower learning rate, or f32 precision";
            return Err(Error::data("the loss", reason));
        }
        self.objective.files(&self.trainer.parameters_async().await?)
    }

    pub(super) async fn learn(&mut self) -> Result<f32> {
        let (step, steps) = (self.trainer.steps(), self.report.steps);
        let rise = steps.div_ceil(20);
        let share = if step < rise {
            (step + 1) as f32 / rise as f32
        } else {
            steps.saturating_sub(step) as f32 / (steps - rise + 1) as f32
        };
        self.trainer.set_learning_rate(self.learning_rate * share)?;
        let (batches, last) = self.next_batches()?;
        let report = self.learn_from(&batches, &last).await?;
        self.report.losses.push(report.loss);
        self.report.skipped_steps += u64::from(report.is_skipped);
        Ok(report.loss)
    }

    async fn learn_from(&mut self, batches: &[Inputs], last: &Inputs) -> Result<StepReport> {
        #[cfg(not(target_family = "wasm"))]
        if self.devices > 1 {
            let all = Vec::from_iter(batches.iter().chain([last]).map(|own| borrowed(own)));
            return self.trainer.step_parallel(&Vec::from_iter(all.iter().map(Vec::as_slice)));
        }
        while let Some(batch) = batches.get(self.accumulated) {
            self.trainer.accumulate_async(&borrowed(batch)).await?;
            self.accumulated += 1;
        }
        self.trainer.step_async(&borrowed(last)).await.inspect(|_| self.accumulated = 0)
    }

    /// All but the last, and that one. Each pass through the data has its own order, and a step may span two.
    pub(super) fn next_batches(&mut self) -> Result<(Vec<Inputs>, Inputs)> {
        let (first, count) = (self.trainer.steps() * self.batch_size as u64, self.learnt.len() as u64);
        let example = |place: u64| {
            if self.epoch.0 != place / count {
                self.epoch =
                    (place / count, seeded::shuffled(self.learnt.clone(), self.seed, &(place / count).to_string()));
            }
            self.epoch.1[(place % count) as usize]
        };
        let examples = Vec::from_iter((first..first + self.batch_size as u64).map(example));
        let mut batches = self.objective.batches(&examples, self.devices)?;
        Ok(batches.pop().map(|last| (batches, last)).expect("an example has tokens"))
    }

    async fn validate_if_due(&mut self) -> Result<()> {
        let (step, FineTuneReport { steps, validation_losses, .. }) = (self.trainer.steps(), &self.report);
        let is_due = self.is_finished() || step.is_multiple_of(steps.div_ceil(VALIDATIONS));
        if !is_due || self.aside.is_empty() || validation_losses.last().is_some_and(|own| own.0 == step) {
            return Ok(());
        }
        let (batches, mut total) = (self.objective.batches(&self.aside, 1)?, 0.0);
        for batch in &batches {
            total += self.trainer.evaluate_async(&borrowed(batch)).await?["loss"].as_slice::<f32>()?[0];
        }
        self.report.validation_losses.push((step, total / batches.len() as f32));
        Ok(())
    }
}

impl fmt::Debug for FineTuner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FineTuner(step {} of {})", self.trainer.steps(), self.report.steps)
    }
}
