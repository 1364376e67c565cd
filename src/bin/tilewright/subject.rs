//! The ONNX model that `profile` and `check` look into, with its inputs.

use std::path::PathBuf;

use clap::Args;
use tilewright::{Gpu, Session};

use crate::Result;
use crate::model::{Running, Within};
use crate::samples::{Filled, Samples};

#[derive(Args)]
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
        model.check()?;
        let (filled, gpu) = (self.samples.fill(&model)?, open()?);
        let session = self.running.load(&gpu, &model)?;
        Ok((gpu, session, filled))
    }
}
