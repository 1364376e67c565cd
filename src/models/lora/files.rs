//! Reads a LoRA from PEFT's files or from GGUF.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{Lora, LowRank};
use crate::models::settings::Settings;
use crate::{DType, Error, Repository, Result, Tensor, Weights};

pub(in crate::models) const PEFT_CONFIG: &str = "adapter_config.json";
pub(in crate::models) const PEFT_WEIGHTS: &str = "adapter_model.safetensors";

/// PEFT's settings that would make it more than `b @ a`, in ways that its tensors do not show.
const REFUSED: [&str; 6] =
    ["use_dora", "use_qalora", "fan_in_fan_out", "layer_replication", "alora_invocation_tokens", "arrow_config"];

impl Lora {
    /// Reads a GGUF file, or else a folder or a name on the hub, as [`from_repository`](Self::from_repository) does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        match path.file_name().and_then(|name| name.to_str()) {
            Some(PEFT_CONFIG | PEFT_WEIGHTS) => Self::from_repository(&mut Repository::new(path.with_file_name("."))),
            Some(name) if path.is_file() || name.to_lowercase().ends_with(".gguf") => {
                Self::from_gguf(&Weights::open(path)?)
            }
            _ => Self::from_repository(&mut Repository::new(path)),
        }
    }

    /// Reads `adapter_config.json` and `adapter_model.safetensors`, as PEFT saves them.
    pub fn from_repository(repository: &mut Repository) -> Result<Self> {
        let file = repository.open(PEFT_CONFIG)?;
        let config = file.json()?;
        let settings = Settings::new(file.path(), config.as_object());
        if let Some(other) = settings.text("peft_type")?.filter(|&kind| kind != "LORA") {
            return Err(settings.unsupported(format!("an adapter of the type {other}"), "only LORA runs"));
        }
        if let Some(key) = REFUSED.into_iter().find(|key| settings.get(key).is_some_and(|own| *own != false)) {
            return Err(settings.unsupported(key, "only a plain LoRA runs"));
        }
        // These also change the model's own weights.
        let start = settings.get("init_lora_weights").and_then(Json::as_str).unwrap_or_default();
        if ["pissa", "olora", "corda"].iter().any(|own| start.starts_with(own)) {
            return Err(settings.unsupported(format!("a start by {start}"), "have PEFT save it as a plain LoRA"));
        }
        let (alpha, is_stabilized) = (settings.number("lora_alpha")?.unwrap_or(8.0), settings.is_on("use_rslora")?);
        let (patterns, mut alphas) = (settings.within("alpha_pattern"), Vec::new());
        for key in patterns.keys() {
            if key.contains(|c: char| !c.is_alphanumeric() && !"._".contains(c)) {
                return Err(settings.unsupported(format!("the alpha_pattern {key:?}"), "it must be the end of a name"));
            }
            alphas.push((format!(".{key}"), patterns.required(key, Settings::number)?));
        }
        let scale = |name: &str, rank: f64| {
            let own = alphas.iter().find(|(end, _)| format!(".{name}").ends_with(end)).map_or(alpha, |own| own.1);
            own / if is_stabilized { rank.sqrt() } else { rank }
        };
        Self::read(&repository.weights_file(PEFT_WEIGHTS)?, false, scale)
    }

    /// Takes the adapter that llama.cpp's converter writes.
    pub fn from_gguf(weights: &Weights) -> Result<Self> {
        let metadata = Settings::of_gguf(weights);
        if metadata.text("adapter.type")? != Some("lora") {
            return Err(
                metadata.invalid(format!("it is no LoRA in GGUF. For PEFT's, give the folder with {PEFT_CONFIG}"))
            );
        }
        if metadata.has("adapter.alora.invocation_tokens") {
            return Err(metadata.unsupported("an activated LoRA", "only a plain LoRA runs"));
        }
        let alpha = metadata.number("adapter.lora.alpha")?.filter(|&alpha| alpha > 0.0);
        Self::read(weights, true, |_, rank| alpha.map_or(1.0, |alpha| alpha / rank))
    }

    /// `scale` is given a matrix's name and its rank.
    fn read(weights: &Weights, is_gguf: bool, scale: impl Fn(&str, f64) -> f64) -> Result<Self> {
        let ends = if is_gguf { [".weight.lora_a", ".weight.lora_b"] } else { [".lora_A.weight", ".lora_B.weight"] };
        let refusal = |reason: String| Error::file(weights.path(), reason);
        let stem = |name| {
            let stem = ends.iter().find_map(|end| str::strip_suffix(name, end));
            stem.ok_or_else(|| refusal(format!("its tensor {name:?} is not one of a linear layer's two matrices")))
        };
        let stems: BTreeSet<&str> = weights.names().map(stem).collect::<Result<_>>()?;
        // All are asked for first, so that a browser fetches their bytes together.
        let both = |stem| ends.map(|end| weights.get(&format!("{stem}{end}")).and_then(|own| own.read()));
        let mut changes = BTreeMap::new();
        for (stem, [a, b]) in Vec::from_iter(stems.into_iter().map(|stem| (stem, both(stem)))) {
            let (a, b) = (a?.cast(DType::F32), b?.cast(DType::F32));
            let (&[rank @ 1..=usize::MAX, 1..=usize::MAX], &[1..=usize::MAX, same]) = (a.shape(), b.shape()) else {
                return Err(refusal(format!("the two tensors of {stem} are not matrices")));
            };
            if rank != same {
                return Err(refusal(format!("the two matrices of {stem} have the ranks {rank} and {same}")));
            }
            let name = stem.trim_start_matches("base_model.model.");
            let factor = scale(name, rank as f64) as f32;
            let b = Tensor::new(b.shape(), Vec::from_iter(b.as_slice::<f32>()?.iter().map(|own| own * factor)))?;
            // Of a model with towers, transformers has named the text part in two ways.
            changes.insert(name.replacen("language_model.", "", 1), LowRank { a, b, rows: None });
        }
        if changes.is_empty() {
            return Err(refusal("it has no tensors".into()));
        }
        Ok(Self { path: weights.path().into(), is_gguf, changes: Arc::new(changes), taken: BTreeSet::new() })
    }
}
