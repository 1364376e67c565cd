//! How the commands name a model, and show it loading.

use std::path::Path;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use tilewright::{Gpu, LoadOptions, OnnxModel, Progress, Repository, Session, Task};

use crate::Result;

/// Which file of a folder or of a model on the hub.
#[derive(Args)]
pub struct Within {
    /// The ONNX file in the folder or on the hub [default: onnx/model.onnx, or model.onnx]
    #[arg(long, value_name = "PATH")]
    pub file: Option<String>,
    /// A branch, tag or commit on the hub [default: main]
    #[arg(long)]
    revision: Option<String>,
}

#[derive(Args)]
pub struct Running {
    /// With f16, an f32 model's products run on tensor cores, with f32 sums and about three digits
    #[arg(long, value_enum, default_value = "f32")]
    precision: Precision,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F16,
}

impl Within {
    pub fn repository(&self, model: &Path) -> Repository {
        self.revision.iter().fold(Repository::new(model).on_progress(progress_bar()), |repository, revision| {
            repository.revision(revision)
        })
    }

    /// A hub name has an owner, and no extension of a model's.
    pub fn open(&self, model: &Path) -> Result<OnnxModel> {
        let is_name = model.components().count() == 2 && model.is_relative() && !model.exists() && !is_onnx(model);
        Ok(match &self.file {
            _ if !model.is_dir() && !is_name => OnnxModel::open(model),
            Some(file) => self.repository(model).onnx_file(file),
            None => self.repository(model).onnx(),
        }?)
    }
}

pub fn is_onnx(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
}

impl Running {
    pub fn precision(&self) -> tilewright::Precision {
        match self.precision {
            Precision::F32 => tilewright::Precision::Model,
            Precision::F16 => tilewright::Precision::F16,
        }
    }

    pub fn options(&self) -> LoadOptions {
        LoadOptions::default().precision(self.precision())
    }

    pub fn load(&self, gpu: &Gpu, model: &OnnxModel) -> Result<Session> {
        let mut session = gpu.load_with(model, &self.options())?;
        session.on_progress(progress_bar());
        Ok(session)
    }
}

/// Draws on a terminal. Elsewhere, it says only that a large download has begun.
fn progress_bar() -> impl FnMut(Progress) + Send {
    let mut bar = ProgressBar::hidden();
    move |Progress { task, done, total, .. }| {
        if done == 0 {
            let template = match task {
                Task::Downloading => "downloading {bar:30} {bytes} of {total_bytes}, {eta} left",
                Task::Uploading => "uploading   {bar:30} {bytes} of {total_bytes}",
                _ => "compiling   {bar:30} {pos} of {len}",
            };
            bar = ProgressBar::new(total)
                .with_style(ProgressStyle::with_template(template).expect("the templates are sound"));
            if bar.is_hidden() && task == Task::Downloading && total > 1 << 20 {
                eprintln!("downloading {}", indicatif::HumanBytes(total));
            }
        }
        if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
    }
}
