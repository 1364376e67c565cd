//! `tilewright tune`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tilewright::{Gpu, TunedProblem, Tuning};

use crate::devices::Devices;
use crate::subject::EitherKind;
use crate::{Result, language, tensors};

#[derive(Args)]
pub struct Tune {
    /// An ONNX file, a language model, a folder, or a name on the hub [default: tune for the device as a whole]
    model: Option<PathBuf>,
    #[command(flatten)]
    flags: EitherKind,
}

/// Where every command looks for a tuning.
pub fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("TILEWRIGHT_TUNING").or_else(|| Some(caches()?.join("tilewright")))
}

impl Tune {
    pub fn run(&self, devices: &Devices, out: &mut impl Write) -> Result {
        if devices.portable {
            return Err("tuning needs the device's clock, so run it without --portable".into());
        }
        let folder = folder().ok_or("there is no home folder to store a tuning in: set TILEWRIGHT_TUNING")?;
        std::fs::create_dir_all(&folder)
            .map_err(|error| format!("{} cannot be a folder: {}", folder.display(), error.kind()))?;
        let gpu = devices.open()?;
        note!("Timing kernels on {}. That takes seconds on a GPU, and minutes on a CPU.", gpu.adapter());
        let Tuning { problems, file, .. } = self.search(&gpu)?;
        if problems.is_empty() {
            return Ok(writeln!(
                out,
                "There is nothing to tune: this run has no dense matmul, convolution or attention."
            )?);
        }
        let width = problems.iter().map(|problem| problem.name.len()).max().unwrap_or(0).max(7);
        let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
        writeln!(out, "{:width$}  {:>10}  {:>10}  choice", "problem", "before, us", "after, us")?;
        for TunedProblem { name, choice, before, after, .. } in &problems {
            writeln!(out, "{name:width$}  {:10.1}  {:10.1}  {choice}", microseconds(*before), microseconds(*after))?;
        }
        Ok(writeln!(out, "Stored in {}", file.unwrap_or(folder).display())?)
    }

    fn search(&self, gpu: &Gpu) -> Result<Tuning> {
        let flags @ EitherKind { samples, running, within, loading } = &self.flags;
        let is_language = flags.is_language(self.model.as_deref())?;
        let Some(path) = &self.model else { return Ok(gpu.tune()?) };
        if is_language == Some(true) {
            let checkpoint = language::checkpoint(path, within)?;
            return Ok(loading.load(&gpu.into(), &checkpoint, running.precision, None)?.tune()?);
        }
        let model = within.open(path)?;
        let (mut session, filled) = (running.load(gpu, &model)?, samples.fill(&model)?);
        Ok(session.tune(&tensors::borrowed(&filled.named)).map_err(|error| filled.blame(error))?)
    }
}
