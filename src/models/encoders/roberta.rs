//! RoBERTa, XLM-R and CamemBERT: a BERT with other positions, one type of token, and another head.

use super::{Head, Parameters, Settings, Tokens, bert};
use crate::{Result, Value};

pub(super) fn forward<'g>(
    all: &Parameters<'g>,
    config: &Settings,
    tokens: Tokens<'g>,
    head: Head,
) -> Result<Value<'g>> {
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
