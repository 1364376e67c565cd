//! How the commands name a model, and show it loading.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use tilewright::{
    Checkpoint, Error, Gpu, LoadOptions, ModelKind, ModelOptions, OnnxModel, Progress, Repository, Session, Task,
    Weights,
};

use crate::files::has_extension;
use crate::{Result, with};

/// Which file of a folder or of a model on the hub.
#[derive(Args, Clone, Default)]
pub struct Within {
    /// Which of the model's files to use, in a folder or on the hub
    #[arg(long, value_name = "PATH")]
    pub file: Option<String>,
    /// A branch, tag or commit on the hub [default: main]
    #[arg(long)]
    revision: Option<String>,
    /// Ask the hub for a newer version of a model that is in the cache
    #[arg(long)]
    refresh: bool,
    /// See [`Repository::headers_only`].
    #[arg(skip)]
    pub headers_only: bool,
}

#[derive(Args)]
pub struct Running {
    /// With f16, an f32 model's matmuls run on tensor cores, with f32 sums and about three digits
    #[arg(long, value_enum)]
    pub precision: Option<Precision>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Precision {
    F32,
    F16,
}

impl From<Precision> for tilewright::Precision {
    fn from(flag: Precision) -> Self {
        match flag {
            Precision::F32 => Self::F32,
            Precision::F16 => Self::F16,
        }
    }
}

impl Within {
    pub fn repository(&self, model: &Path) -> Repository {
        let repository = Repository::new(model).on_progress(progress_bar()).refresh(self.refresh);
        with(repository.headers_only(self.headers_only), self.revision.as_ref(), Repository::revision)
    }

    /// A file that is given by its path has its settings beside it, or beside its `onnx` folder.
    pub fn locate(&self, model: &Path) -> (Repository, Option<String>) {
        let parent = model
            .parent()
            .filter(|_| model.is_file())
            .map(|own| if own == Path::new("") { Path::new(".") } else { own });
        let Some(parent) = parent else { return (self.repository(model), self.file.clone()) };
        let name = model.file_name().unwrap_or_default().to_string_lossy();
        match parent.ends_with("onnx")
            && !parent.join("config.json").exists()
            && !parent.join("preprocessor_config.json").exists()
        {
            true => (self.repository(&parent.join("..")), Some(format!("onnx/{name}"))),
            false => (self.repository(parent), Some(name.into())),
        }
    }

    pub fn for_job(&self, model: &Path, running: &Running) -> (Repository, ModelOptions) {
        let (repository, file) = self.locate(model);
        (repository, with(ModelOptions::default().load(running.options()), file, ModelOptions::file))
    }

    /// What it is for, if its settings say so and it is no language model.
    pub fn job_kind(&self, model: &Path) -> Option<ModelKind> {
        let is_described =
            is_repository(model) && !self.file.as_ref().is_some_and(|own| has_extension(Path::new(own), &["gguf"]));
        is_described
            .then(|| ModelKind::of(&mut self.repository(model)).ok()?)
            .flatten()
            .filter(|&own| own != ModelKind::LanguageModel)
    }

    /// Whether it is a file of weights or a language model, rather than ONNX.
    pub fn is_weights(&self, model: &Path) -> bool {
        let file = self.file.as_ref().filter(|_| is_repository(model)).map_or(model, Path::new);
        if file != model || !is_repository(model) {
            // The hub's cache, and other tools, keep GGUF files under names with no extension.
            return has_extension(file, &["gguf", "safetensors", "json"])
                || !has_extension(file, &["onnx"]) && Weights::open(file).is_ok();
        }
        // A language model may have an ONNX export beside it. One that is damaged is known by having none.
        let lacks = |error: Option<Error>| matches!(error, Some(Error::File { path, .. }) if path == model);
        let error = Checkpoint::from_repository(&mut self.repository(model).headers_only(true)).err();
        let is_described = || self.repository(model).file("config.json").is_ok();
        error.is_none()
            || (!lacks(error) && model.is_dir() || is_described()) && lacks(self.repository(model).onnx().err())
    }

    pub fn open(&self, model: &Path) -> Result<OnnxModel> {
        Ok(match &self.file {
            _ if !is_repository(model) => OnnxModel::open(model),
            Some(file) => self.repository(model).onnx_file(file),
            None => self.repository(model).onnx(),
        }?)
    }
}

/// A folder, or a name on the hub, which has an owner and no extension of a model's.
pub fn is_repository(model: &Path) -> bool {
    let is_file = model.exists() || has_extension(model, &MODEL_EXTENSIONS);
    model.is_dir() || model.components().count() == 2 && model.is_relative() && !is_file
}

/// Parses the first argument of a job, in whose place people put its input.
pub fn job_model(given: &str) -> std::result::Result<PathBuf, &'static str> {
    match Path::new(given) {
        path if path.is_file() && !has_extension(path, &MODEL_EXTENSIONS) => {
            Err("it is no model. The model comes first")
        }
        path => Ok(path.into()),
    }
}

pub const MODEL_EXTENSIONS: [&str; 3] = ["onnx", "gguf", "safetensors"];

impl Running {
    pub fn precision(&self) -> tilewright::Precision {
        self.precision.map(Into::into).unwrap_or_default()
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
pub fn progress_bar() -> impl FnMut(Progress) + Send {
    let (mut bar, mut shown) = (ProgressBar::hidden(), None);
    move |Progress { task, done, total, .. }| {
        if shown.replace(task) != Some(task) || done == 0 {
            let template = match task {
                Task::Downloading => "downloading {bar:30} {bytes} of {total_bytes}, {eta} left",
                Task::Uploading => "uploading   {bar:30} {bytes} of {total_bytes}",
                Task::Running => "running     {bar:30} {pos} of {len}, {eta} left",
                Task::Transcribing => "transcribing {bar:30} {percent}%, {eta} left",
                _ => "compiling   {bar:30} {pos} of {len}",
            };
            bar = ProgressBar::new(total)
                .with_style(ProgressStyle::with_template(template).expect("the templates are sound"));
            if bar.is_hidden() && task == Task::Downloading && total > 1 << 20 {
                note!("downloading {}", indicatif::HumanBytes(total));
            }
        }
        bar.set_length(total);
        if done < total { bar.set_position(done) } else { bar.finish_and_clear() }
    }
}
