//! A classifier's labels, and how its logits become their scores.

use serde_json::Value as Json;

/// One answer of a classifier.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Label {
    /// Its name, as the model's `config.json` has it.
    pub label: String,
    /// From 0 to 1, unless the model is a regression. They add up to 1, unless it may give several labels or has only one.
    pub score: f32,
}

pub(super) struct Labels {
    names: Json,
    problem_type: Json,
}

impl Labels {
    pub fn of(config: &Json) -> Self {
        // timm lists them.
        let listed =
            config["label_names"].as_array().map(|all| (0..).map(|id: u32| id.to_string()).zip(all.clone()).collect());
        Self {
            names: listed.unwrap_or_else(|| config["id2label"].clone()),
            problem_type: config["problem_type"].clone(),
        }
    }

    pub fn name(&self, index: usize) -> String {
        self.names[index.to_string()].as_str().map_or_else(|| format!("LABEL_{index}"), str::to_owned)
    }

    /// The best first, with the scores of transformers' pipelines.
    pub fn ranked(&self, logits: &[f32]) -> Vec<Label> {
        let scores = match self.problem_type.as_str() {
            Some("regression") => logits.to_vec(),
            kind if kind == Some("multi_label_classification") || logits.len() == 1 => {
                logits.iter().map(|own| 1.0 / (1.0 + (-own).exp())).collect()
            }
            _ => softmax(logits),
        };
        let mut all = Vec::from_iter(
            scores.into_iter().enumerate().map(|(index, score)| Label { label: self.name(index), score }),
        );
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    }
}

pub(super) fn softmax(logits: &[f32]) -> Vec<f32> {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = logits.iter().map(|own| (own - largest).exp()).sum();
    logits.iter().map(|own| (own - largest).exp() / total).collect()
}
