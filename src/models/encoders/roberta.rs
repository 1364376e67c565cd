//! RoBERTa, XLM-R and CamemBERT: a BERT with other positions, one type of token, and another head.

use super::{Architecture, Classifier, Head, HeadLayer, Parameters, Settings, Tokens, bert};
use crate::{Result, Value};

pub(super) const HEAD: &[(&str, HeadLayer)] =
    &[("classifier.dense", HeadLayer::Linear), ("classifier.out_proj", HeadLayer::Linear)];

pub(super) const fn variant(model_type: &'static str, class: &'static str) -> Architecture {
    Architecture {
        model_type,
        forward,
        unused_positions: 2,
        classifier: Classifier { class, base: "roberta", head: HEAD },
    }
}

fn forward<'g>(all: &Parameters<'g>, config: &Settings, tokens: Tokens<'g>, head: Head) -> Result<Value<'g>> {
    let places = tokens.places_after(config.count("pad_token_id")?.unwrap_or(1));
    let x = bert::encode(&all.base("roberta"), config, Tokens { types: tokens.types.minimum(0), ..tokens }, places)?;
    classify(all, x, head)
}

pub(super) fn classify<'g>(all: &Parameters<'g>, x: Value<'g>, head: Head) -> Result<Value<'g>> {
    match head {
        Head::None => Ok(x),
        Head::Sequence => {
            all.linear("classifier.out_proj", all.linear("classifier.dense", x.slice(1, ..1).squeeze(1))?.tanh())
        }
        Head::Tokens => all.linear("classifier", x),
    }
}
