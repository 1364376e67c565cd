//! The model that a command measures or looks into, with its inputs.

use std::path::{Path, PathBuf};

use clap::Args;
use tilewright::{Gpu, Session};

use crate::Result;
use crate::language::Loading;
use crate::model::{Running, Within};
use crate::samples::{Filled, Samples};

/// What `profile` and `check` take.
#[derive(Args)]
#[group(args = ["model"])]
pub struct Subject {
    /// An ONNX file, a folder, or a name on the hub
    pub model: PathBuf,
    #[command(flatten)]
    samples: Samples,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

impl Subject {
    pub fn load(&self, open: impl FnOnce() -> tilewright::Result<Gpu>) -> Result<(Gpu, Session, Filled)> {
        let model = self.within.open(&self.model)?;
        model.validate()?;
        let (filled, gpu) = (self.samples.fill(&model)?, open()?);
        let session = self.running.load(&gpu, &model)?;
        Ok((gpu, session, filled))
    }
}

/// What `bench` and `tune` take, beside a model of either kind.
#[derive(Args)]
pub struct EitherKind {
    #[command(flatten)]
    pub samples: Samples,
    #[command(flatten)]
    pub running: Running,
    #[command(flatten)]
    pub within: Within,
    #[command(flatten, next_help_heading = "For a language model")]
    pub loading: Loading,
}

impl EitherKind {
    /// Whether it is a language model, if there is a model. Flags for another kind are refused.
    pub fn is_language(&self, model: Option<&Path>) -> Result<Option<bool>> {
        match model.map(|path| self.within.is_weights(path)) {
            None | Some(true) if self.samples.is_given() => {
                Err("--input, --inputs and --dim are for ONNX models".into())
            }
            None | Some(false) if self.loading.is_given() => {
                Err("--quantize and --context are for language models".into())
            }
            kind => Ok(kind),
        }
    }
}
