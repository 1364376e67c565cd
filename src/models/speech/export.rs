//! Takes Whisper's weights out of its ONNX export.
//!
//! The export's own decoder has a cache that grows by a token in each run, and so would need a plan for each.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::models::parameters::NamedWeights;
use crate::{Constant, Error, OnnxModel, Repository, Result};

const ENCODER: &str = "encoder_model";
const DECODERS: [&str; 2] = ["decoder_model_merged", "decoder_model"];

/// By PyTorch's names, from `encoder.` or `decoder.` on.
struct Export {
    weights: HashMap<String, Constant>,
    encoder: PathBuf,
}

/// The weights of a `file` or the usual ones, and the files that they are in.
pub(super) fn or_safetensors(
    repository: &mut Repository,
    file: Option<&str>,
) -> Result<(Box<dyn NamedWeights>, Vec<PathBuf>)> {
    let weights = match file {
        Some(name) if name.to_lowercase().ends_with(".onnx") => return read(repository, name),
        Some(name) => repository.weights_file(name),
        None => repository.weights(),
    };
    if matches!(weights, Err(Error::File { .. })) && file.is_none() {
        for name in [format!("onnx/{ENCODER}.onnx"), format!("{ENCODER}.onnx")] {
            if repository.optional_file(&name)?.is_some() {
                return read(repository, &name);
            }
        }
    }
    weights.map(|own| (own.path().to_owned(), own)).map(|(path, own)| (Box::new(own) as _, vec![path]))
}

fn read(repository: &mut Repository, encoder: &str) -> Result<(Box<dyn NamedWeights>, Vec<PathBuf>)> {
    let refusal = |reason: &str| Error::unsupported(format!("transcribing with {encoder:?}"), reason);
    if !encoder.contains(ENCODER) {
        return Err(refusal("name the export's encoder, such as onnx/encoder_model.onnx. Its decoder lies beside it"));
    }
    let [merged, plain] = DECODERS.map(|name| encoder.replace(ENCODER, name));
    let decoder = if repository.optional_file(&merged)?.is_some() { merged } else { plain };
    let mut export = Export { weights: HashMap::new(), encoder: encoder.into() };
    for (part, name) in [("encoder", encoder), ("decoder", &decoder)] {
        let model = repository.onnx_file(name)?;
        if model
            .operators()
            .any(|(name, _)| ["Quantize", "quantize", "MatMulNBits", "Bnb4"].iter().any(|own| name.contains(own)))
        {
            return Err(refusal("it is quantised. Take the export in f32 or f16, or safetensors"));
        }
        export.add(part, &model);
    }
    // The exporter stores equal tensors once, and a bias that is missing would go unnoticed.
    let biased =
        export.weights.keys().filter(|name| !["k_proj", "embed_", "proj_out"].iter().any(|own| name.contains(own)));
    let mut biases = biased.filter_map(|name| Some(format!("{}bias", name.strip_suffix("weight")?)));
    biases.try_for_each(|name| export.get(&name).map(drop))?;
    Ok((Box::new(export), vec![encoder.into(), decoder.into()]))
}

impl Export {
    /// A matrix is known only by its node, such as `/model/decoder/layers.0/fc1/MatMul`.
    fn add(&mut self, part: &str, model: &OnnxModel) {
        for (name, weight) in model.constants() {
            let name = match name.strip_prefix('/').and_then(|own| own.strip_suffix("/MatMul")) {
                Some(module) => module.replace('/', ".") + ".weight",
                None => name.split("_merged_").next().unwrap_or(name).to_owned(),
            };
            let name = name.trim_start_matches("model.").trim_start_matches(part).trim_start_matches('.');
            let whole = if name.starts_with("proj_out") { name.into() } else { format!("{part}.{name}") };
            self.weights.insert(whole, weight.clone());
        }
    }
}

impl NamedWeights for Export {
    fn get(&self, name: &str) -> Result<Constant> {
        let reason = || format!("the export has no {name:?}. Use Optimum's export as it is, or safetensors");
        self.weights.get(name).cloned().ok_or_else(|| Error::file(&self.encoder, reason()))
    }

    fn has_any(&self, prefix: &str) -> bool {
        self.weights.keys().any(|name| name.starts_with(prefix))
    }

    fn is_transposed(&self) -> bool {
        true
    }
}
