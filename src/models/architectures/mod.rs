//! One file for each architecture, and the table that finds them by name.

mod llama;
mod mistral;
mod qwen2;
mod qwen3;
mod smollm3;

use std::sync::Arc;

use super::config::{Config, Defaults};
use super::layers::*;
use super::loader::Loader;
use super::settings::Settings;
use crate::{Result, Value};

/// An architecture with its settings read. That needs no weights, so a model is refused before they are downloaded.
pub(super) trait Architecture: Send + Sync {
    fn config(&self) -> &Config;

    /// Builds its layers. Whatever tensor it does not ask for is refused.
    fn load(&self, loader: &mut Loader) -> Result<Box<dyn Model>>;
}

type Configure = fn(&Settings) -> Result<Arc<dyn Architecture>>;

/// Each one's `model_type` in transformers, and its name in GGUF, if it has its own.
const ARCHITECTURES: &[(&str, Option<&str>, Configure)] = &[
    ("llama", Some("llama"), llama::configure),
    ("mistral", None, mistral::configure),
    ("qwen2", Some("qwen2"), qwen2::configure),
    ("qwen3", Some("qwen3"), qwen3::configure),
    ("smollm3", Some("smollm3"), smollm3::configure),
];

/// The architecture that a `config.json` or a GGUF file's metadata names, with that name.
pub(super) fn configure(settings: &Settings) -> Result<(&'static str, Arc<dyn Architecture>)> {
    let wanted =
        settings.required(if settings.is_gguf { "general.architecture" } else { "model_type" }, Settings::text)?;
    let known = ARCHITECTURES
        .iter()
        .filter_map(|&(own, gguf, configure)| Some((if settings.is_gguf { gguf? } else { own }, configure)));
    let Some((name, configure)) = known.clone().find(|(name, _)| *name == wanted) else {
        let names = Vec::from_iter(known.map(|(name, _)| name)).join(", ");
        return Err(
            settings.unsupported(format!("the architecture {wanted:?}"), &format!("the ones that run are {names}"))
        );
    };
    Ok((name, if settings.is_gguf { configure(&settings.under(name)) } else { configure(settings) }?))
}
