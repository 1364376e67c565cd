//! The model that a command measures or looks into, with its inputs.

use std::path::{Path, PathBuf};

use clap::Args;
use tilewright::{Check, Gpu, LanguageModel, Profile, Session};

use crate::devices::Devices;
use crate::language::{self, Loading};
use crate::model::{Running, Within};
use crate::samples::{Filled, Samples};
use crate::{Result, tensors};

const USUAL_DEPTH: usize = 128;

/// What `profile` and `check` take.
#[derive(Args)]
#[group(args = ["model"])]
pub struct Subject {
    /// An ONNX file, a language model, a folder, or a name on the hub
    pub model: PathBuf,
    #[command(flatten)]
    flags: EitherKind,
    /// The tokens that the run reads: 1 as in decoding, or up to 512 as in a prompt [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
    tokens: Option<u16>,
    /// The tokens in the cache before that run [default: 128, or as many as fit]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
}

/// One run of a model, which can be repeated.
pub enum Run {
    Onnx(Session, Filled),
    /// It reads so many tokens at the end of the text.
    Language(Box<LanguageModel>, Vec<u32>, usize),
}

impl Subject {
    pub fn load(&self, devices: &Devices) -> Result<(Gpu, Run)> {
        let flags @ EitherKind { samples, running, within, loading } = &self.flags;
        if flags.is_language(Some(&self.model))? == Some(true) {
            let (checkpoint, tokens) = (language::checkpoint(&self.model, within)?, self.tokens.map_or(1, usize::from));
            let usual = USUAL_DEPTH.min(checkpoint.context_limit().saturating_sub(tokens));
            let text = language::random_text(&checkpoint, self.depth.map_or(usual, |own| own as usize) + tokens)?;
            let group = devices.open_all()?;
            let model = loading.load(&group, &checkpoint, running.precision, Some(text.len()))?;
            return Ok((group.gpus()[0].clone(), Run::Language(Box::new(model), text, tokens)));
        }
        if self.tokens.is_some() || self.depth.is_some() {
            return Err("--tokens and --depth are for language models".into());
        }
        let model = within.open(&self.model)?;
        model.validate()?;
        let (filled, gpu) = (samples.fill(&model)?, devices.open()?);
        let session = running.load(&gpu, &model)?;
        Ok((gpu, Run::Onnx(session, filled)))
    }
}

impl Run {
    pub fn profile(&mut self) -> Result<Profile> {
        match self {
            Self::Onnx(session, filled) => {
                session.profile(&tensors::borrowed(&filled.named)).map_err(|error| filled.blame(error).into())
            }
            Self::Language(model, text, tokens) => Ok(model.profile(text, *tokens)?),
        }
    }

    pub fn check(&mut self) -> Result<Check> {
        match self {
            Self::Onnx(session, filled) => {
                session.check(&tensors::borrowed(&filled.named)).map_err(|error| filled.blame(error).into())
            }
            Self::Language(model, text, tokens) => Ok(model.check(text, *tokens)?),
        }
    }
}

/// What those, `bench` and `tune` take, beside a model of either kind.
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
                Err("--quantize, --context, --cache-format and --split are for language models".into())
            }
            kind => Ok(kind),
        }
    }
}
