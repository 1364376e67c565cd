//! [`FineTuner`]: which lines each step takes, its learning rate, and the checkpoints of a run.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{FineTuneOptions, Inputs, METADATA, Objective, TrainingData, adapter, classifier, seeded};
use crate::models::language::borrowed;
use crate::models::lora::files::PEFT_WEIGHTS;
use crate::{Cancel, Checkpoint, Error, Gpu, Profile, Progress, Repository, Result, Trainer, Weights};

const CHECKPOINT: &str = "checkpoint.safetensors";
/// The keys of its notes: what tells the run from others, and its report so far.
const NOTES: [&str; 2] = ["finetune.run", "finetune.report"];
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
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
pub struct FineTuner {
    trainer: Trainer,
    objective: Box<dyn Objective>,
    /// The examples to learn, and those to keep aside.
    learnt: Vec<usize>,
    aside: Vec<usize>,
    /// The last pass through the data that was asked for, and its order.
    epoch: (u64, Vec<usize>),
    batch_size: usize,
    learning_rate: f32,
    seed: u64,
    fingerprint: String,
    cancel: Cancel,
    report: FineTuneReport,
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
    /// Loads a GGUF file, a folder or a name on the hub. Lines with labels need an encoder, and others a language model.
    pub fn open(gpu: &Gpu, model: impl AsRef<Path>, data: &TrainingData, options: &FineTuneOptions) -> Result<Self> {
        if data.has_labels() {
            return Self::for_classifier(gpu, &mut Repository::new(model), data, options);
        }
        let named =
            options.clone().base_name(options.base_name.clone().unwrap_or(model.as_ref().display().to_string()));
        Self::for_language_model(gpu, &Checkpoint::open(model)?, data, &named)
    }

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
        Ok(Self::new((Box::new(adapter), trainer), model.fingerprint()?, data, options, (8, 5e-4)))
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
        let mark = trainer.parameters()?.iter().fold(0, |mark, (_, own)| mark ^ xxh3_64(own.as_bytes()));
        Ok(Self::new((Box::new(classifier), trainer), mark, data, options, (16, 1e-4)))
    }

    fn new(
        (objective, trainer): (Box<dyn Objective>, Trainer),
        model_mark: u64,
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
        let fingerprint =
            json!([model_mark, data.fingerprint, steps, batch_size, learning_rate, seed, rank, is_half, format])
                .to_string();
        let lines_kept_aside = aside.iter().map(|&own| data.examples[own].0).collect();
        let report = FineTuneReport { steps, lines_kept_aside, ..FineTuneReport::default() };
        let (epoch, cancel) = ((u64::MAX, Vec::new()), Cancel::default());
        Self { trainer, objective, learnt, aside, epoch, batch_size, learning_rate, seed, fingerprint, cancel, report }
    }

    /// Lets another thread stop [`train`](Self::train) between two steps. That then writes a checkpoint, and gives
    /// [`Error::Cancelled`].
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.cancel = cancel.clone();
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.trainer.on_progress(listener);
    }

    /// Takes all the steps, and writes the result into `folder`: a LoRA as PEFT saves it, or a classifier as transformers does.
    /// `listener` is called after each step.
    ///
    /// Meanwhile the folder has a checkpoint. A run with the same model, data and options goes on from that, and ends with the
    /// same weights as if it had not stopped.
    pub fn train(
        &mut self,
        folder: impl AsRef<Path>,
        mut listener: impl FnMut(&FineTuneReport),
    ) -> Result<FineTuneReport> {
        let (folder, steps) = (folder.as_ref(), self.report.steps);
        let (checkpoint, mut saved) = (folder.join(CHECKPOINT), Instant::now());
        refuse_other_model(folder)?;
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::file(folder, format!("it cannot be made a folder: {error}")))?;
        if checkpoint.exists() && self.trainer.steps() == 0 {
            self.resume(&Weights::open(&checkpoint)?)?;
        } else if self.trainer.steps() == 0 {
            self.validate()?;
        }
        while self.trainer.steps() < steps {
            if self.cancel.is_cancelled() || saved.elapsed() > CHECKPOINT_INTERVAL {
                self.save(&checkpoint)?;
                saved = Instant::now();
                self.cancel.check()?;
            }
            self.step()?;
            if self.trainer.steps().is_multiple_of(steps.div_ceil(VALIDATIONS)) || self.trainer.steps() == steps {
                self.validate()?;
            }
            listener(&self.report);
        }
        if self.report.skipped_steps == steps {
            return Err(Error::data(
                "the loss",
                "it or its gradients were not finite in any step, so nothing was learnt",
            ));
        }
        self.objective.write(folder, self.trainer.parameters()?)?;
        match std::fs::remove_file(&checkpoint) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::file(&checkpoint, error)),
            _ => Ok(self.report.clone()),
        }
    }

    /// How far it has come.
    pub fn report(&self) -> &FineTuneReport {
        &self.report
    }

    /// Takes the next step alone, and gives its loss.
    pub fn step(&mut self) -> Result<f32> {
        let (step, steps) = (self.trainer.steps(), self.report.steps);
        let rise = steps.div_ceil(20);
        let share = if step < rise {
            (step + 1) as f32 / rise as f32
        } else {
            steps.saturating_sub(step) as f32 / (steps - rise + 1) as f32
        };
        self.trainer.set_learning_rate(self.learning_rate * share)?;
        let (batches, last) = self.next_batches()?;
        batches.iter().try_for_each(|batch| self.trainer.accumulate(&borrowed(batch)).map(drop))?;
        let report = self.trainer.step(&borrowed(&last))?;
        self.report.losses.push(report.loss);
        self.report.skipped_steps += u64::from(report.is_skipped);
        Ok(report.loss)
    }

    /// See [`Trainer::profile`]. It is of the last run of the next step.
    pub fn profile(&mut self) -> Result<Profile> {
        let (_, last) = self.next_batches()?;
        self.trainer.profile(&borrowed(&last))
    }

    /// All but the last, and that one. Each pass through the data has its own order, and a step may span two.
    fn next_batches(&mut self) -> Result<(Vec<Inputs>, Inputs)> {
        let (first, count) = (self.trainer.steps() * self.batch_size as u64, self.learnt.len() as u64);
        let example = |place: u64| {
            if self.epoch.0 != place / count {
                self.epoch =
                    (place / count, seeded::shuffled(self.learnt.clone(), self.seed, &(place / count).to_string()));
            }
            self.epoch.1[(place % count) as usize]
        };
        let examples = Vec::from_iter((first..first + self.batch_size as u64).map(example));
        let mut batches = self.objective.batches(&examples)?;
        Ok(batches.pop().map(|last| (batches, last)).expect("an example has tokens"))
    }

    fn validate(&mut self) -> Result<()> {
        if self.aside.is_empty() {
            return Ok(());
        }
        let (batches, mut total) = (self.objective.batches(&self.aside)?, 0.0);
        for batch in &batches {
            total += self.trainer.evaluate(&borrowed(batch))?["loss"].as_slice::<f32>()?[0];
        }
        self.report.validation_losses.push((self.trainer.steps(), total / batches.len() as f32));
        Ok(())
    }

    fn save(&self, path: &Path) -> Result<()> {
        let FineTuneReport { losses, validation_losses, skipped_steps, .. } = &self.report;
        let report =
            json!({ "losses": losses, "validation_losses": validation_losses, "skipped_steps": skipped_steps });
        self.trainer.save(path, &[(NOTES[0], &self.fingerprint), (NOTES[1], &report.to_string())])
    }

    fn resume(&mut self, checkpoint: &Weights) -> Result<()> {
        let [run, report] =
            NOTES.map(|key| checkpoint.metadata_json().get(key).and_then(Json::as_str).unwrap_or_default());
        if run != self.fingerprint {
            let reason = "it is of a run with another model, other data or other options. Delete it to start again";
            return Err(Error::file(checkpoint.path(), reason));
        }
        self.trainer.restore(checkpoint)?;
        let report: Json = report
            .parse()
            .map_err(|error| Error::file(checkpoint.path(), format!("its report is damaged: {error}")))?;
        // JSON has no NaN.
        let (list, loss) = (
            |key: &str| report[key].as_array().into_iter().flatten(),
            |own: &Json| own.as_f64().unwrap_or(f64::NAN) as f32,
        );
        self.report.losses = list("losses").map(loss).collect();
        self.report.validation_losses =
            list("validation_losses").map(|own| (own[0].as_u64().unwrap_or(0), loss(&own[1]))).collect();
        (self.report.skipped_steps, self.report.resumed_steps) =
            (report["skipped_steps"].as_u64().unwrap_or(0), self.trainer.steps());
        Ok(())
    }
}

/// A result may replace an earlier result, but never a model that came from elsewhere.
fn refuse_other_model(folder: &Path) -> Result<()> {
    let is_own =
        |name: &&str| Weights::open(folder.join(name)).is_ok_and(|own| own.metadata_json().contains_key(METADATA[1].0));
    let has = |name: &&str| folder.join(name).exists();
    let weights = ["model.safetensors", PEFT_WEIGHTS];
    match weights.iter().any(|own| has(own) && !is_own(own)) || has(&"config.json") && !has(&weights[0]) {
        true => Err(Error::file(folder, "it holds another model, which the result would spoil. Name a new folder")),
        false => Ok(()),
    }
}

impl fmt::Debug for FineTuner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FineTuner(step {} of {})", self.trainer.steps(), self.report.steps)
    }
}
