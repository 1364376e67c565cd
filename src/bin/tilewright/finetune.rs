//! `tilewright finetune`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tilewright::{Cancel, Error, FineTuneOptions, FineTuneReport, FineTuner, Group, ModelKind, TrainingData};

use crate::devices::Devices;
use crate::language::{Quantize, checkpoint};
use crate::model::{Precision, Within, is_repository, progress_bar};
use crate::{Result, with};

#[derive(Args)]
pub struct Finetune {
    /// A language model or a text encoder: a GGUF file, a folder, or a name on the hub
    model: PathBuf,
    /// One example a line: {"messages": [..]} or {"text": ".."} for a LoRA, or {"text": "..", "label": ..} for a classifier
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// Where the result goes. A run that was stopped goes on from its checkpoint there
    #[arg(long, value_name = "FOLDER")]
    output: PathBuf,
    /// [default: three times through the data, and at least 30]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The rank of a LoRA [default: 16]
    #[arg(long, value_name = "R")]
    rank: Option<usize>,
    /// The highest of the run [default: 5e-4 for a LoRA, 1e-4 for a classifier]
    #[arg(long, value_name = "X")]
    learning_rate: Option<f32>,
    /// The lines of a step [default: 8 for a LoRA, 16 for a classifier]
    #[arg(long, value_name = "N")]
    batch_size: Option<usize>,
    /// It decides the new weights, the order of the lines, and which are kept aside
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// With f16, products are of f16 and the trained weights stay f32 [default: f32]
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    /// Pack a language model's float weights as they load
    #[arg(long, value_enum, value_name = "FORMAT")]
    quantize: Option<Quantize>,
    /// Compute a language model's layers twice, to save memory [default: where they would keep over 2 GiB]
    #[arg(long)]
    recompute: bool,
    #[command(flatten)]
    within: Within,
    /// Print one JSON document, with the loss of every step
    #[arg(long)]
    json: bool,
}

impl Finetune {
    pub fn run(self, devices: &Devices, out: &mut impl Write) -> Result {
        let (data, cancel) = (TrainingData::open(&self.data)?, Cancel::default());
        let (mut tuner, group) = self.tuner(&data, devices)?;
        tuner.set_group(&group)?;
        tuner.set_cancel(&cancel);
        tuner.on_progress(progress_bar());
        ctrlc::set_handler(move || if cancel.is_cancelled() { std::process::exit(130) } else { cancel.cancel() })?;
        let report = tuner.train(&self.output, progress()).map_err(|error| match error {
            Error::Cancelled { .. } => {
                format!("it was stopped. The same command goes on from the checkpoint in {}", self.output.display())
            }
            other => other.to_string(),
        })?;
        if self.json {
            return Ok(writeln!(out, "{}", document(&report))?);
        }
        if let [(_, first), .., (_, last)] = report.validation_losses[..] {
            writeln!(
                out,
                "The loss on the lines that were kept aside ({}) went from {first:.4} to {last:.4}.",
                report.lines_kept_aside.len()
            )?;
        }
        let [model, output] = [&self.model, &self.output].map(|path| match path.display().to_string() {
            spaced if spaced.contains(' ') => format!("\"{spaced}\""),
            plain => plain,
        });
        Ok(match data.has_labels() {
            true => writeln!(out, "Use the classifier with: tilewright classify {output} TEXT"),
            false => writeln!(out, "Use the LoRA with: tilewright chat {model} --lora {output}"),
        }?)
    }

    fn tuner(&self, data: &TrainingData, devices: &Devices) -> Result<(FineTuner, Group)> {
        let mut options = with(FineTuneOptions::default().seed(self.seed), self.steps, FineTuneOptions::steps);
        options = with(options, self.rank, FineTuneOptions::rank);
        options = with(options, self.learning_rate, FineTuneOptions::learning_rate);
        options = with(options, self.batch_size, FineTuneOptions::batch_size);
        options = with(options, self.precision.map(Into::into), FineTuneOptions::precision);
        options = with(options, self.quantize.map(Into::into), FineTuneOptions::quantize);
        options = with(options, self.recompute.then_some(true), FineTuneOptions::recompute);
        if data.has_labels() {
            if !is_repository(&self.model) || self.within.file.is_some() {
                return Err("lines with labels train an encoder, which is a folder or a name on the hub, with its usual weights".into());
            }
            let (group, mut model) = (devices.open_all()?, self.within.repository(&self.model));
            return Ok((FineTuner::for_classifier(&group.gpus()[0], &mut model, data, &options)?, group));
        }
        if let Some(ModelKind::Embedder | ModelKind::TextClassifier) = self.within.job_kind(&self.model) {
            return Err(format!("{}: its lines have no \"label\", which an encoder needs", self.data.display()).into());
        }
        let (model, options) =
            (checkpoint(&self.model, &self.within)?, options.base_name(self.model.display().to_string()));
        let group = devices.open_all()?;
        Ok((FineTuner::for_language_model(&group.gpus()[0], &model, data, &options)?, group))
    }
}

/// A bar on a terminal, and in any case a line for each tenth of the steps and for each validation.
fn progress() -> impl FnMut(&FineTuneReport) {
    let style = ProgressStyle::with_template("training    {bar:30} step {pos} of {len}, {msg}, {eta} left")
        .expect("it is sound");
    let (mut bar, mut said) = (None, 0);
    move |FineTuneReport { steps, losses, validation_losses, resumed_steps, .. }| {
        let step = losses.len() as u64;
        let bar = bar.get_or_insert_with(|| {
            said = *resumed_steps as usize;
            match validation_losses.first() {
                _ if *resumed_steps > 0 => note!("going on from the checkpoint of step {resumed_steps}"),
                Some((_, loss)) => note!("before training: loss {loss:.4} on the lines kept aside"),
                None => {}
            }
            ProgressBar::new(*steps).with_style(style.clone()).with_position(step)
        });
        let recent = &losses[said.min(losses.len().saturating_sub(1))..];
        let loss = format!("loss {:.4}", recent.iter().sum::<f32>() / recent.len() as f32);
        let aside = validation_losses
            .last()
            .filter(|own| own.0 == step)
            .map(|own| format!(", and {:.4} on the lines kept aside", own.1));
        if aside.is_some() || step.is_multiple_of(steps.div_ceil(10)) || step == *steps {
            bar.suspend(|| note!("step {step} of {steps}: {loss}{}", aside.unwrap_or_default()));
            said = losses.len();
        }
        bar.set_message(loss);
        if step < *steps { bar.set_position(step) } else { bar.finish_and_clear() }
    }
}

fn document(report: &FineTuneReport) -> serde_json::Value {
    let validations = report.validation_losses.iter().map(|(step, loss)| json!({ "step": step, "loss": loss }));
    json!({
        "losses": report.losses,
        "validation_losses": Vec::from_iter(validations),
        "lines_kept_aside": report.lines_kept_aside,
        "skipped_steps": report.skipped_steps,
        "resumed_steps": report.resumed_steps,
    })
}
