//! An image classifier from its safetensors, which needs no device.

use super::{resnet, vit};
use crate::models::parameters::Parameters;
use crate::models::settings::{ConfigFile, Settings};
use crate::{DType, Graph, Repository, Result, Value, Weights};

type Forward = for<'g> fn(&Parameters<'g>, &Settings, Value<'g>) -> Result<Value<'g>>;

/// timm's other ResNets have the same names for weights that are used otherwise.
const TIMM_RESNETS: [&str; 6] = ["resnet18", "resnet26", "resnet34", "resnet50", "resnet101", "resnet152"];

pub(in crate::models) struct Network {
    forward: Forward,
    pub weights: Weights,
    config: ConfigFile,
}

impl Network {
    /// With the usual weights, or with those of a `file`. `size` is the width and the height of its input.
    pub fn open(repository: &mut Repository, file: Option<&str>, size: [u32; 2]) -> Result<Self> {
        let config = ConfigFile::read(repository)?;
        let settings = config.settings();
        let (key, is_plain) =
            (if settings.has("architecture") { "architecture" } else { "model_type" }, is_plain(&settings)?);
        let forward: Forward = match settings.required(key, Settings::text)? {
            "vit" => vit::forward,
            "resnet" => resnet::of_transformers,
            name if TIMM_RESNETS.contains(&name) && is_plain => resnet::of_timm,
            name if TIMM_RESNETS.contains(&name) => {
                return Err(settings.unsupported("its model_args or its pooling", "with those it needs an ONNX export"));
            }
            other => {
                let reason = format!(
                    "it needs an ONNX export. These do not: vit, resnet, and timm's {}",
                    TIMM_RESNETS.join(", ")
                );
                return Err(settings.unsupported(format!("the image classifier {other:?}"), &reason));
            }
        };
        let weights = if let Some(file) = file { repository.weights_file(file) } else { repository.weights() }?;
        let own = Self { forward, weights, config };
        own.graph(&[1, 3, size[1] as usize, size[0] as usize]).map(|_| own)
    }

    /// From `pixel_values` of this shape to `logits`.
    pub(super) fn graph(&self, shape: &[usize]) -> Result<Graph> {
        let g = Graph::new();
        let pixels = g.input("pixel_values", DType::F32, shape);
        g.output("logits", (self.forward)(&Parameters::new(&g, &self.weights), &self.config.settings(), pixels)?);
        self.config.checked(g)
    }
}

/// Whether timm builds it with no argument that changes its layers.
fn is_plain(config: &Settings) -> Result<bool> {
    let arguments = config.within("model_args");
    let is_harmless = |key: &str| ["in_chans", "num_classes", "global_pool"].contains(&key) || key.starts_with("drop_");
    let poolings = [config.text("global_pool")?, arguments.text("global_pool")?];
    Ok(arguments.keys().all(is_harmless) && poolings.iter().flatten().all(|&own| own == "avg"))
}
