//! A text encoder whose head gives logits.

use std::fmt;

use crate::models::encoders::Head;
use crate::models::kind::ModelKind;
use crate::models::labels::Labels;
use crate::models::logits::check_finite;
use crate::models::options::ModelOptions;
use crate::models::text::{Encoder, TextTokenizer, Tokens};
use crate::models::watch::Watch;
use crate::{DType, Error, Gpu, Repository, Result};

pub(super) struct Scorer {
    pub tokenizer: TextTokenizer,
    pub encoder: Encoder,
    pub labels: Labels,
    pub watch: Watch,
    job: ModelKind,
}

/// Those of one text: a row for all of it, or one for each token.
#[derive(Clone, Default)]
pub(super) struct Logits {
    pub values: Vec<f32>,
    pub labels: usize,
}

impl Scorer {
    pub fn load(gpu: &Gpu, repository: &mut Repository, options: &ModelOptions, job: ModelKind) -> Result<Self> {
        let config = repository.optional_json("config.json")?;
        // Other models than rerankers give one score too.
        let is_cross_encoder = ["sbert_ce_default_activation_function", "sentence_transformers"]
            .iter()
            .any(|key| config.get(key).is_some());
        match ModelKind::of(repository)? {
            Some(ModelKind::Reranker) if job == ModelKind::TextClassifier && !is_cross_encoder => {}
            Some(kind) if kind != job => return Err(kind.refusal(job)),
            _ => {}
        }
        let (head, mut tokenizer) = (Head::of(job), TextTokenizer::from_repository(repository)?);
        let encoder = Encoder::load(gpu, repository, options, head, tokenizer.padding, |outputs| {
            Ok(outputs.iter().find(|own| own.name == head.output()).unwrap_or(&outputs[0]))
        })?;
        tokenizer.most_tokens = tokenizer.most_tokens.min(encoder.most_tokens);
        Ok(Self { tokenizer, encoder, labels: Labels::of(&config), watch: Watch::default(), job })
    }

    pub async fn logits(&mut self, texts: &[Tokens]) -> Result<Vec<Logits>> {
        let mut all = vec![Logits::default(); texts.len()];
        for group in self.watch.each(self.encoder.groups(texts), |own| own.texts.len()) {
            let group = group?;
            let logits = self.encoder.run(texts, &group).await?.read_async().await?.cast(DType::F32);
            let (own_rows, labels) = match (self.job, logits.shape()) {
                (ModelKind::EntityFinder, &[rows, tokens, labels @ 1..=usize::MAX])
                    if [rows, tokens] == group.shape =>
                {
                    (tokens, labels)
                }
                (ModelKind::Reranker, &[rows] | &[rows, 1]) if rows == group.shape[0] => (1, 1),
                (ModelKind::TextClassifier, &[rows, labels @ 1..=usize::MAX]) if rows == group.shape[0] => (1, labels),
                (job, shape) => {
                    let reason = format!(
                        "its output {:?} is {shape:?}, for tokens that are {:?}",
                        self.encoder.output, group.shape
                    );
                    return Err(Error::unsupported(format!("this model in `{job}`"), reason));
                }
            };
            for (&text, values) in group.texts.iter().zip(logits.as_slice::<f32>()?.chunks(own_rows * labels)) {
                let values = &values[..own_rows.min(texts[text].ids.len().max(1)) * labels];
                all[text] = Logits { values: check_finite(values)?.to_vec(), labels };
            }
        }
        Ok(all)
    }
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.encoder.session.fmt(f)
    }
}

/// Says which texts were too long.
pub(super) fn warn_of_dropped(what: &str, texts: &[Tokens]) {
    for (number, Tokens { ids, dropped, .. }) in (1..).zip(texts).filter(|(_, own)| own.dropped > 0) {
        let (read, all) = (ids.len(), ids.len() + dropped);
        log::warn!("{what} {number} was truncated to the model's limit: {read} of its {all} tokens were read");
    }
}
