//! A whole run into a folder, which has a checkpoint meanwhile.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use super::{FineTuneOptions, FineTuneReport, FineTuner, METADATA, TrainingData};
use crate::models::language::borrowed;
use crate::models::lora::files::PEFT_WEIGHTS;
use crate::models::saving::write;
use crate::{Cancel, Checkpoint, Error, Gpu, Group, Profile, Repository, Result, Weights, block_on};

const CHECKPOINT: &str = "checkpoint.safetensors";
/// The keys of its notes: what tells the run from others, and its report so far.
const NOTES: [&str; 2] = ["finetune.run", "finetune.report"];
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);

/// The blocking calls.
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

    /// Shares each step's lines among the members of a group, whose first must be its own device. The losses are those of one
    /// device. [`advance_async`](Self::advance_async) then blocks. See [`Trainer::step_parallel`](crate::Trainer::step_parallel).
    pub fn set_group(&mut self, group: &Group) -> Result<()> {
        self.trainer.set_group(group).map(|()| self.devices = group.gpus().len())
    }

    /// Lets another thread stop [`train`](Self::train) between two steps. That then writes a checkpoint, and gives
    /// [`Error::Cancelled`].
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.cancel = cancel.clone();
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
        let (folder, fingerprint) = (folder.as_ref(), format!("{} {}", self.objective.fingerprint()?, self.settings));
        let (checkpoint, mut saved) = (folder.join(CHECKPOINT), Instant::now());
        let names = self.objective.file_names();
        refuse_other_model(folder, &names)?;
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::file(folder, format!("it cannot be made a folder: {error}")))?;
        if checkpoint.exists() {
            self.resume(&Weights::open(&checkpoint)?, &fingerprint)?;
        }
        while !self.is_finished() {
            if self.cancel.is_cancelled() || saved.elapsed() > CHECKPOINT_INTERVAL {
                self.save(&checkpoint, &fingerprint)?;
                saved = Instant::now();
                self.cancel.check()?;
            }
            block_on(self.advance_async())?;
            listener(&self.report);
        }
        let files = match block_on(self.files_async()) {
            // It would only stand in the way of a run with a lower learning rate.
            Err(error @ Error::Data { .. }) => return remove(&checkpoint).and(Err(error)),
            other => other?,
        };
        // A file that only an earlier result has, such as another kind of tokenizer, would be taken for this one's.
        names
            .iter()
            .filter(|&name| files.iter().all(|own| own.0 != *name))
            .try_for_each(|name| remove(&folder.join(name)))?;
        files.iter().try_for_each(|(name, bytes)| write(&folder.join(name), bytes))?;
        remove(&checkpoint).map(|()| self.report.clone())
    }

    /// Takes the next step alone, and gives its loss.
    pub fn step(&mut self) -> Result<f32> {
        block_on(self.learn())
    }

    /// See [`Trainer::profile`](crate::Trainer::profile). It is of the last run of the next step.
    pub fn profile(&mut self) -> Result<Profile> {
        let (_, last) = self.next_batches()?;
        self.trainer.profile(&borrowed(&last))
    }

    fn save(&self, path: &Path, fingerprint: &str) -> Result<()> {
        let FineTuneReport { losses, validation_losses, skipped_steps, .. } = &self.report;
        let report =
            json!({ "losses": losses, "validation_losses": validation_losses, "skipped_steps": skipped_steps });
        self.trainer.save(path, &[(NOTES[0], fingerprint), (NOTES[1], &report.to_string())])
    }

    fn resume(&mut self, checkpoint: &Weights, fingerprint: &str) -> Result<()> {
        let [run, report] =
            NOTES.map(|key| checkpoint.metadata_json().get(key).and_then(Json::as_str).unwrap_or_default());
        if run != fingerprint {
            let reason = "it is of a run with another model, other data or other options. Delete it to start again";
            return Err(Error::file(checkpoint.path(), reason));
        }
        if self.trainer.steps() > 0 {
            return Ok(());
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

/// A result may replace an earlier result of its kind, but nothing else. `names` are those of its files.
fn refuse_other_model(folder: &Path, names: &[&str]) -> Result<()> {
    let is_earlier =
        Weights::open(folder.join(names[0])).is_ok_and(|own| own.metadata_json().contains_key(METADATA[1].0));
    match names.iter().chain(&["config.json", PEFT_WEIGHTS]).find(|name| !is_earlier && folder.join(name).exists()) {
        Some(name) => Err(Error::file(folder, format!("it holds another model's {name}. Name a new folder"))),
        None => Ok(()),
    }
}

fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::file(path, error)),
        _ => Ok(()),
    }
}
