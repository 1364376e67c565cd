//! Trains all the weights of a text encoder, with a new head for the labels.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::data::Example;
use super::{Files, FineTuneOptions, Inputs, METADATA, Objective, TrainingData, padded_len, seeded};
use crate::models::encoders::{Classifier as Form, Head, HeadLayer, INPUTS, Pretrained};
use crate::models::parameters::NamedWeights;
use crate::models::text::{TextTokenizer, Tokens};
use crate::{Constant, DType, Error, Gpu, Graph, Repository, Result, Tensor, Trainer, Weights};

/// The most tokens of one run, with its padding.
const MOST_TOKENS: usize = 8192;
const TOKENIZER_FILES: [&str; 7] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
];

pub(super) struct Classifier {
    /// For each example, with the number of its label.
    texts: Vec<(Tokens, i32)>,
    padding: u32,
    most_tokens: usize,
    /// Those to write beside the weights.
    files: Files,
    #[cfg_attr(target_family = "wasm", allow(dead_code))]
    initial: Vec<Constant>,
}

struct Named(BTreeMap<String, Constant>);

impl NamedWeights for Named {
    fn get(&self, name: &str) -> Result<Constant> {
        self.0.get(name).cloned().ok_or_else(|| Error::input("model", format!("it has no tensor called {name:?}")))
    }

    fn has_any(&self, prefix: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(prefix))
    }
}

pub(super) fn start(
    gpu: &Gpu,
    repository: &mut Repository,
    data: &TrainingData,
    options: &FineTuneOptions,
) -> Result<(Classifier, Trainer)> {
    let labelled = || {
        data.examples.iter().filter_map(|(line, own)| match own {
            Example::Labelled { text, label } => Some((*line, text, label.as_str())),
            _ => None,
        })
    };
    let mut labels = Vec::from_iter(labelled().map(|own| own.2));
    labels.sort_by_key(|&own| (own.parse::<i64>().ok(), own));
    labels.dedup();
    if let [only] = labels[..] {
        return Err(data.error(format!("every line has the label {only:?}, and a classifier needs at least two")));
    }
    let numbers = BTreeMap::from_iter(labels.iter().copied().zip(0..));
    let encoder = Pretrained::open(repository, None, Head::None).map_err(|error| match error {
        Error::Unsupported { what, .. } => Error::unsupported(
            format!("{what}, as a classifier to train,"),
            "lines with labels need an encoder of BERT's kind",
        ),
        other => other,
    })?;
    let mut tokenizer = TextTokenizer::from_repository(repository)?;
    tokenizer.most_tokens = tokenizer.most_tokens.min(encoder.most_tokens);
    let encode = |(line, text, label): (usize, &String, &str)| {
        Ok((tokenizer.encode(text).map_err(|error| data.refusal(line, error))?, numbers[label]))
    };
    let texts = labelled().map(encode).collect::<Result<Vec<_>>>()?;
    if let cut @ 1.. = texts.iter().filter(|own| own.0.dropped > 0).count() {
        log::warn!(
            "{cut} of the texts lose their ends, since the model reads at most {} tokens",
            tokenizer.most_tokens
        );
    }

    let mut files = Vec::new();
    for name in TOKENIZER_FILES {
        files
            .extend(repository.optional_file(name)?.map(|own| own.text()).transpose()?.map(|text| (name, text.into())));
    }
    files.push(("config.json", format!("{:#}\n", config(&encoder, &labels)).into()));
    let weights = with_new_head(&encoder, labels.len(), options.seed)?;
    let initial = weights.0.values().cloned().collect();
    let trainer = Trainer::new(gpu, weights.0.clone(), &options.optimizer(), move |forward| {
        let [ids, types, mask] = INPUTS.map(|name| forward.input(name));
        let logits = encoder.forward(&weights, ([ids?, types?, mask?], None), Head::Sequence)?;
        let total = logits.cross_entropy(forward.input("labels")?).sum(..);
        forward.graph().output("loss", total * forward.input("share")?);
        Ok(())
    })?;
    Ok((Classifier { texts, padding: tokenizer.padding, most_tokens: tokenizer.most_tokens, files, initial }, trainer))
}

fn config(encoder: &Pretrained, labels: &[&str]) -> Json {
    let (mut config, numbered) =
        (encoder.config.json.as_object().cloned().unwrap_or_default(), || labels.iter().zip(0..));
    let of_other_heads =
        ["num_labels", "_num_labels", "torch_dtype", "sbert_ce_default_activation_function", "sentence_transformers"];
    config.retain(|key, _| !of_other_heads.contains(&key.as_str()));
    let mut config = Json::from(config);
    config["architectures"] = json!([format!("{}ForSequenceClassification", encoder.classifier().class)]);
    config["id2label"] = Map::from_iter(numbered().map(|(name, id): (_, u32)| (id.to_string(), json!(name)))).into();
    config["label2id"] = Map::from_iter(numbered().map(|(name, id)| ((*name).into(), json!(id)))).into();
    (config["problem_type"], config["dtype"]) = (json!("single_label_classification"), json!("float32"));
    config
}

/// The encoder's tensors as f32, by their names in a classifier. Of any head that it has, only the inner layers stay.
fn with_new_head(encoder: &Pretrained, labels: usize, seed: u64) -> Result<Named> {
    let (Form { base, head, .. }, weights, mut all) = (encoder.classifier(), &encoder.weights, BTreeMap::new());
    let (base, (last, inner)) = (format!("{base}."), head.split_last().expect("a head gives logits"));
    let prefix = if weights.has_any(&base) { "" } else { &base };
    let mut widened = Vec::new();
    for (stored, name) in weights.names().map(|own| (own, format!("{prefix}{own}"))) {
        let is_of_head = inner.iter().any(|(layer, _)| name.starts_with(&format!("{layer}.")));
        let tensor = weights.get(stored)?;
        if tensor.dtype().is_float() && (is_of_head || name.starts_with(&base) && !name.contains(".pooler.")) {
            widened.extend((tensor.dtype() != DType::F32).then(|| (name.clone(), tensor.read())));
            all.insert(name, tensor);
        }
    }
    // All were asked for before any fails, so that a browser fetches them together.
    for (name, tensor) in widened {
        all.insert(name, tensor?.cast(DType::F32).into());
    }
    let g = Graph::new();
    let hidden = encoder.forward(weights, ([g.arange(1).unsqueeze(0); 3], None), Head::None)?.dim(-1);
    for part @ &(layer, kind) in head {
        let (outputs, name) = (if part == last { labels } else { hidden }, format!("{layer}.weight"));
        let filled = |value: f32| Tensor::new([outputs], vec![value; outputs]);
        if all.contains_key(&name) {
            continue;
        }
        let weight = if kind == HeadLayer::Norm { filled(1.0) } else { seeded::matrix([outputs, hidden], seed, &name) };
        all.insert(name, weight?.into());
        all.extend((kind == HeadLayer::Linear).then_some((format!("{layer}.bias"), filled(0.0)?.into())));
    }
    Ok(Named(all))
}

impl Objective for Classifier {
    fn batches(&self, examples: &[usize], devices: usize) -> Result<Vec<Inputs>> {
        let longest = examples.iter().map(|&own| self.texts[own].0.ids.len()).max().unwrap_or(0);
        let len = padded_len(longest).min(self.most_tokens);
        let runs = examples.len().div_ceil((MOST_TOKENS / len).max(1)).next_multiple_of(devices);
        let runs = examples.chunks(examples.len().div_ceil(runs));
        let share = Tensor::scalar(runs.len() as f32 / examples.len() as f32);
        let inputs = |run: &[usize]| {
            let table = |padding: u32, row: &dyn Fn(&Tokens) -> Vec<u32>| {
                let padded =
                    |&own: &usize| row(&self.texts[own].0).into_iter().chain(std::iter::repeat(padding)).take(len);
                Tensor::new([run.len(), len], Vec::from_iter(run.iter().flat_map(padded).map(|own| own as i32)))
            };
            Ok(vec![
                (INPUTS[0], table(self.padding, &|own| own.ids.clone())?),
                (INPUTS[1], table(0, &|own| own.types.clone())?),
                (INPUTS[2], table(0, &|own| vec![1; own.ids.len()])?),
                ("labels", Tensor::new([run.len()], Vec::from_iter(run.iter().map(|&own| self.texts[own].1)))?),
                ("share", share.clone()),
            ])
        };
        runs.map(inputs).collect()
    }

    #[cfg(not(target_family = "wasm"))]
    fn fingerprint(&self) -> Result<u64> {
        self.initial.iter().try_fold(0, |mark, own| Ok(mark ^ xxhash_rust::xxh3::xxh3_64(own.read()?.as_bytes())))
    }

    #[cfg(not(target_family = "wasm"))]
    fn file_names(&self) -> Vec<&'static str> {
        [&["model.safetensors", "config.json"][..], &TOKENIZER_FILES].concat()
    }

    fn files(&self, parameters: &[(String, Tensor)]) -> Result<Files> {
        Ok([("model.safetensors", Weights::encode(parameters, &METADATA)?)]
            .into_iter()
            .chain(self.files.clone())
            .collect())
    }
}
