//! `tilewright tune`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use indicatif::ProgressBar;
use tilewright::{Gpu, TunedProblem, Tuning};

use crate::language::{self, Loading};
use crate::model::{Running, Within};
use crate::samples::Samples;
use crate::{Result, tensors};

#[derive(Args)]
pub struct Tune {
    /// An ONNX file, a language model, a folder, or a name on the hub [default: tune for the device as a whole]
    model: Option<PathBuf>,
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
    #[command(flatten, next_help_heading = "For a language model")]
    loading: Loading,
}

impl Tune {
    pub fn run(&self, gpu: &Gpu, out: &mut impl Write) -> Result {
        let spinner = ProgressBar::new_spinner().with_message(format!("Timing kernels on {}", gpu.adapter()));
        spinner.enable_steady_tick(Duration::from_millis(200));
        let tuning = self.search(gpu);
        spinner.finish_and_clear();

        let Tuning { problems, file, .. } = tuning?;
        let width = problems.iter().map(|problem| problem.name.len()).max().unwrap_or(0).max(7);
        let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
        writeln!(out, "{:width$}  {:>10}  {:>10}  choice", "problem", "before, us", "after, us")?;
        for TunedProblem { name, choice, before, after, .. } in &problems {
            writeln!(out, "{name:width$}  {:10.1}  {:10.1}  {choice}", microseconds(*before), microseconds(*after))?;
        }
        let file = file.ok_or("there is no home folder to store this in: set TILEWRIGHT_TUNING")?;
        Ok(writeln!(out, "Stored in {}", file.display())?)
    }

    fn search(&self, gpu: &Gpu) -> Result<Tuning> {
        let is_language = self.model.as_ref().map(|path| self.within.is_weights(path));
        if is_language != Some(false) && self.samples.is_given()? {
            return Err("--input, --inputs and --dim are for ONNX models".into());
        }
        if is_language != Some(true) && self.loading.is_given() {
            return Err("--quantize and --context are for language models".into());
        }
        let Some(path) = &self.model else { return Ok(gpu.tune()?) };
        if is_language == Some(true) {
            let checkpoint = language::checkpoint(path, &self.within)?;
            return Ok(self.loading.load(gpu, &checkpoint, self.running.precision, None)?.tune()?);
        }
        let model = self.within.open(path)?;
        let (mut session, filled) = (self.running.load(gpu, &model)?, self.samples.fill(&model)?);
        Ok(session.tune(&tensors::borrowed(&filled.named)).map_err(|error| filled.blame(error))?)
    }
}
