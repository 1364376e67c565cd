//! Text encoders of BERT's kind, from transformers' own files. Each architecture is a function from tokens to what its head gives.

mod bert;
mod distilbert;
mod layers;
mod modernbert;
mod mpnet;
mod roberta;

use serde_json::Value as Json;

use super::kind::ModelKind;
use super::parameters::{NamedWeights, Parameters};
use super::settings::{ConfigFile, Settings};
use crate::{DType, Graph, Repository, Result, Value, Weights};

/// What follows the last layer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Head {
    /// Nothing, which leaves `[texts, tokens, hidden_size]`.
    None,
    /// Logits `[texts, labels]`.
    Sequence,
    /// Logits `[texts, tokens, labels]`.
    Tokens,
}

/// All but the last are `[texts, tokens]`.
#[derive(Clone, Copy)]
struct Tokens<'g> {
    ids: Value<'g>,
    /// Which of a pair of texts each is in.
    types: Value<'g>,
    /// False for the padding.
    mask: Value<'g>,
    /// The flat indices of those that are no padding, if the layers are to leave that out. Any more at the end are spare.
    kept: Option<Value<'g>>,
}

type Forward = for<'g> fn(&Parameters<'g>, &Settings, Tokens<'g>, Head) -> Result<Value<'g>>;

#[derive(Clone, Copy)]
struct Architecture {
    model_type: &'static str,
    forward: Forward,
    /// The positions before that of the first token.
    unused_positions: usize,
    classifier: Classifier,
}

/// How transformers saves one with a head for the whole text.
#[derive(Clone, Copy)]
pub(super) struct Classifier {
    /// What its class's name starts with.
    pub class: &'static str,
    /// The submodule that the encoder is.
    pub base: &'static str,
    /// The head's layers. The last gives the logits.
    pub head: &'static [(&'static str, HeadLayer)],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HeadLayer {
    Linear,
    LinearWithoutBias,
    Norm,
}

const ARCHITECTURES: [Architecture; 7] = [
    bert::ARCHITECTURE,
    roberta::variant("camembert", "Camembert"),
    distilbert::ARCHITECTURE,
    modernbert::ARCHITECTURE,
    mpnet::ARCHITECTURE,
    roberta::variant("roberta", "Roberta"),
    roberta::variant("xlm-roberta", "XLMRoberta"),
];

/// As an ONNX export has them.
pub(super) const INPUTS: [&str; 3] = ["input_ids", "token_type_ids", "attention_mask"];
/// One more, which a run may have.
pub(super) const KEPT: &str = "kept";

impl Head {
    pub fn of(job: ModelKind) -> Self {
        match job {
            ModelKind::Reranker | ModelKind::TextClassifier => Self::Sequence,
            ModelKind::EntityFinder => Self::Tokens,
            _ => Self::None,
        }
    }

    pub fn output(self) -> &'static str {
        if self == Self::None { "last_hidden_state" } else { "logits" }
    }
}

impl Architecture {
    fn of(config: &Settings) -> Result<Self> {
        let name = config.required("model_type", Settings::text)?;
        ARCHITECTURES.into_iter().find(|own| own.model_type == name).ok_or_else(|| {
            let known = ARCHITECTURES.map(|own| own.model_type).join(", ");
            config.unsupported(
                format!("the text encoder {name:?}"),
                &format!("it needs an ONNX export. These do not: {known}"),
            )
        })
    }
}

/// The tokens that a model's table of positions has room for, if its `config.json` tells.
pub(super) fn most_tokens(config: &Json) -> Option<usize> {
    let known = ARCHITECTURES.iter().find(|own| config["model_type"] == own.model_type)?;
    Some(usize::try_from(config["max_position_embeddings"].as_u64()?).ok()?.saturating_sub(known.unused_positions))
}

/// One with its weights, which needs no device.
pub(super) struct Pretrained {
    architecture: Architecture,
    pub weights: Weights,
    pub config: ConfigFile,
    head: Head,
    pub most_tokens: usize,
}

impl Pretrained {
    /// With the usual weights, or with those of a `file`.
    pub fn open(repository: &mut Repository, file: Option<&str>, head: Head) -> Result<Self> {
        let config = ConfigFile::read(repository)?;
        let settings = config.settings();
        let architecture = Architecture::of(&settings)?;
        let weights = if let Some(file) = file { repository.weights_file(file) } else { repository.weights() }?;
        let most_tokens = most_tokens(&config.json).unwrap_or(512 - architecture.unused_positions);
        let own = Self { architecture, weights, config, head, most_tokens };
        own.graph(&[1, 1], None).map(|_| own)
    }

    pub fn classifier(&self) -> Classifier {
        self.architecture.classifier
    }

    /// What a head gives for the [inputs](INPUTS), by any weights.
    pub fn forward<'g>(
        &self,
        weights: &'g dyn NamedWeights,
        ([ids, types, mask], kept): ([Value<'g>; 3], Option<Value<'g>>),
        head: Head,
    ) -> Result<Value<'g>> {
        let (parameters, tokens) =
            (Parameters::new(ids.graph(), weights), Tokens { ids, types, mask: mask.greater(0), kept });
        (self.architecture.forward)(&parameters, &self.config.settings(), tokens, head)
    }

    /// For [inputs](INPUTS) of i32 with this shape, and any that are [`KEPT`] with theirs.
    pub fn graph(&self, shape: &[usize], kept: Option<Vec<usize>>) -> Result<Graph> {
        let g = Graph::new();
        let inputs =
            (INPUTS.map(|name| g.input(name, DType::I32, shape)), kept.map(|own| g.input(KEPT, DType::I32, own)));
        g.output(self.head.output(), self.forward(&self.weights, inputs, self.head)?);
        self.config.checked(g)
    }
}
