//! `tilewright profile`.

mod html;
mod json;
mod report;
mod table;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use self::report::Report;
use crate::devices::Devices;
use crate::model::MODEL_EXTENSIONS;
use crate::subject::Subject;
use crate::{Result, WARM_UP, files};

const RUNS: usize = 5;

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    subject: Subject,
    /// Write a trace in Chrome's format, which Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
    /// Write a report with a timeline and a roofline plot
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print one JSON document, in place of the table
    #[arg(long)]
    json: bool,
}

impl Profile {
    pub fn run(self, devices: &Devices, out: &mut impl Write) -> Result {
        for path in self.trace.iter().chain(&self.html) {
            files::check_folder(path)?;
            if files::has_extension(path, &MODEL_EXTENSIONS) || *path == self.subject.model || self.trace == self.html {
                return Err(format!("{}: a report would overwrite a model, or the other report", path.display()).into());
            }
        }
        let (gpu, mut run) = self.subject.load(devices)?;
        run.profile()?;
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            run.profile()?;
        }
        let mut runs = (0..RUNS).map(|_| run.profile()).collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(tilewright::Profile::device_time);

        let (model, profile) = (self.subject.model.display().to_string(), runs.swap_remove(RUNS / 2));
        let report = Report { model, adapter: gpu.adapter(), profile, peaks: gpu.peaks()? };
        if let Some(path) = &self.trace {
            files::write(path, json::trace(&report).to_string().as_bytes())?;
        }
        if let Some(path) = &self.html {
            files::write(path, html::page(&report)?.as_bytes())?;
        }
        if self.json { Ok(writeln!(out, "{:#}", json::document(&report))?) } else { table::print(&report, out) }
    }
}
