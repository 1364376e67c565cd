//! One file for each architecture, and the table that finds them by name.

mod gemma2;
mod gemma3;
mod gemma4;
mod gpt_oss;
mod granite;
mod lfm2;
mod llama;
mod ministral3;
mod mistral;
mod mixtral;
mod phi3;
mod qwen2;
mod qwen3;
mod qwen3_5;
mod qwen3_moe;
mod smollm3;

use std::sync::Arc;

use super::config::{Config, Defaults, Mixture};
use super::layers::*;
use super::loader::{Loader, Names};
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
    ("gemma2", Some("gemma2"), gemma2::configure),
    ("gemma3_text", Some("gemma3"), gemma3::configure),
    ("gemma4_text", Some("gemma4"), gemma4::configure),
    ("gemma4_unified_text", None, gemma4::configure_unified),
    ("gpt_oss", Some("gpt-oss"), gpt_oss::configure),
    ("granite", Some("granite"), granite::configure),
    ("granitemoe", Some("granitemoe"), granite::configure_moe),
    ("lfm2", Some("lfm2"), lfm2::configure),
    ("llama", Some("llama"), llama::configure),
    ("ministral", None, mistral::configure),
    ("ministral3", Some("mistral3"), ministral3::configure),
    ("mistral", None, mistral::configure),
    ("mixtral", None, mixtral::configure),
    ("phi3", Some("phi3"), phi3::configure),
    ("qwen2", Some("qwen2"), qwen2::configure),
    ("qwen3", Some("qwen3"), qwen3::configure),
    ("qwen3_5_moe_text", Some("qwen35moe"), qwen3_5::configure_moe),
    ("qwen3_5_text", Some("qwen35"), qwen3_5::configure),
    ("qwen3_moe", Some("qwen3moe"), qwen3_moe::configure),
    ("smollm3", Some("smollm3"), smollm3::configure),
];

/// Those that have towers beside a language model, and the `model_type` of that, unless their file names one.
const WITH_TOWERS: &[(&str, &str)] = &[
    ("gemma3", "gemma3_text"),
    ("gemma4", "gemma4_text"),
    ("gemma4_unified", "gemma4_unified_text"),
    ("mistral3", "mistral"),
    ("qwen3_5", "qwen3_5_text"),
    ("qwen3_5_moe", "qwen3_5_moe_text"),
];

#[cfg(feature = "text")]
pub(super) fn has(model_type: &str) -> bool {
    ARCHITECTURES.iter().any(|own| own.0 == model_type)
}

/// The architecture that a `config.json` or a GGUF file's metadata names, with that name.
pub(super) fn configure(settings: &Settings) -> Result<(&'static str, Arc<dyn Architecture>)> {
    let wanted = settings.required(settings.key(["general.architecture", "model_type"]), Settings::text)?;
    let (settings, wanted) = match WITH_TOWERS.iter().find(|own| own.0 == wanted && !settings.is_gguf) {
        Some((_, usual)) => (&settings.text_part(), settings.text_part().text("model_type")?.unwrap_or(usual)),
        None => (settings, wanted),
    };
    let known = ARCHITECTURES
        .iter()
        .filter_map(|&(own, gguf, configure)| Some((if settings.is_gguf { gguf? } else { own }, configure)));
    let Some((name, configure)) = known.clone().find(|(name, _)| *name == wanted) else {
        let with_towers = WITH_TOWERS.iter().filter(|_| !settings.is_gguf).map(|own| own.0);
        let names = Vec::from_iter(known.map(|(name, _)| name).chain(with_towers)).join(", ");
        return Err(settings.unsupported(
            format!("the architecture {wanted:?}"),
            &format!("the language models that run are {names}"),
        ));
    };
    Ok((name, if settings.is_gguf { configure(&settings.under(name)) } else { configure(settings) }?))
}

/// Refuses an activation that is none of `names`.
fn expect_activation(settings: &Settings, key: &str, names: &[&str]) -> Result<()> {
    let refusal =
        |other| settings.unsupported(format!("the activation {other:?}"), &format!("this family uses {}", names[0]));
    settings.text(key)?.filter(|name| !names.contains(name)).map_or(Ok(()), |other| Err(refusal(other)))
}
