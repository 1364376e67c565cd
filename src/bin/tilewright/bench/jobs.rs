//! Times a whole job, from its texts or its recording to its result.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use tilewright::{Audio, Embedder, TranscribeOptions, Transcriber};

use super::timing::{Clock, median};
use super::{Report, to_four_digits};
use crate::console::piped_lines;
use crate::subject::EitherKind;
use crate::{Result, embed};

#[derive(Args)]
#[group(multiple = false, conflicts_with_all = ["expect", "depth", "parallel"])]
pub struct Job {
    /// Time embedding the lines of stdin
    #[arg(long)]
    embed: bool,
    /// Time transcribing this recording, with each window decoded once
    #[arg(long, value_name = "AUDIO")]
    transcribe: Option<PathBuf>,
}

impl Job {
    pub fn is_given(&self) -> bool {
        self.embed || self.transcribe.is_some()
    }

    pub(super) fn run(&self, report: &Report<'_>, path: &Path, flags: &EitherKind, out: &mut impl Write) -> Result {
        flags.is_language(None)?;
        let (work, seconds) = if let Some(recording) = &self.transcribe {
            let (mut repository, options) = flags.within.for_job(path, &flags.running);
            let mut model = Transcriber::from_repository(report.gpu, &mut repository, &options)?;
            let options = TranscribeOptions::default().fallback(false);
            ("transcribe", time(|| model.transcribe(Audio::open(recording)?, &options))?)
        } else {
            let (texts, (mut repository, options)) =
                (piped_lines()?, embed::locate(path, &flags.within, &flags.running));
            let mut model = Embedder::from_repository(report.gpu, &mut repository, &options)?;
            ("embed", time(|| model.embed(&texts))?)
        };
        let work = format!("{} {work}", path.file_name().unwrap_or_default().display());
        match report.json {
            true => Ok(writeln!(out, "{}", report.line(&work, seconds * 1e3, "ms", Clock::Host))?),
            false => Ok(writeln!(out, "{work}, on {}: {} ms", report.gpu.adapter(), to_four_digits(seconds * 1e3))?),
        }
    }
}

fn time<T>(mut job: impl FnMut() -> tilewright::Result<T>) -> Result<f64> {
    job()?;
    median(|| {
        let start = Instant::now();
        job()?;
        Ok(start.elapsed().as_secs_f64())
    })
}
