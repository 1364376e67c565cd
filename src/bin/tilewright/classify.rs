//! `tilewright rerank`, `classify` and `entities`.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use serde_json::{Value as Json, json};
use tilewright::{Entity, EntityFinder, Gpu, Label, Reranker, TextClassifier};

use crate::Result;
use crate::console::texts_of;
use crate::model::{Running, Within, progress_bar};

/// The labels of each text that are printed for people.
const SHOWN: usize = 5;

#[derive(Args)]
pub struct Texts {
    /// A folder, or a name on the hub
    model: PathBuf,
    /// With -, each line of stdin is one
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    within: Within,
}

#[derive(Args)]
#[command(mut_arg("texts", |own| own.value_name("DOCUMENT")))]
pub struct Rerank {
    /// What the documents should answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    documents: Texts,
}

pub fn rerank(Rerank { query, documents }: Rerank, gpu: &Gpu, out: &mut impl Write) -> Result {
    let Texts { model, texts, json, running, within } = documents;
    let mut reranker = Reranker::from_repository(gpu, &mut within.repository(&model), &within.text_options(&running))?;
    reranker.on_progress(progress_bar());
    let scores = reranker.rerank(&query, &texts_of(texts)?)?;
    match json {
        true => Ok(writeln!(out, "{}", json!({ "scores": scores }))?),
        false => Ok(scores.iter().try_for_each(|score| writeln!(out, "{score}"))?),
    }
}

pub fn classify(Texts { model, texts, json, running, within }: Texts, gpu: &Gpu, out: &mut impl Write) -> Result {
    let mut classifier =
        TextClassifier::from_repository(gpu, &mut within.repository(&model), &within.text_options(&running))?;
    classifier.on_progress(progress_bar());
    let results = classifier.classify(&texts_of(texts)?)?;
    match json {
        true => document(&results, |Label { label, score, .. }| json!({ "label": label, "score": score }), out),
        false => lines(&results, SHOWN, |Label { label, score, .. }| format!("{label} {score:.4}"), out),
    }
}

pub fn entities(Texts { model, texts, json, running, within }: Texts, gpu: &Gpu, out: &mut impl Write) -> Result {
    let mut finder =
        EntityFinder::from_repository(gpu, &mut within.repository(&model), &within.text_options(&running))?;
    finder.on_progress(progress_bar());
    let results = finder.find(&texts_of(texts)?)?;
    let spelled = |Entity { label, text, start, end, score, .. }: &Entity| json!({ "label": label, "text": text, "start": start, "end": end, "score": score });
    match json {
        true => document(&results, spelled, out),
        false => lines(&results, usize::MAX, |own| format!("{} {}", own.label, Json::from(own.text.as_str())), out),
    }
}

fn document<T>(results: &[Vec<T>], spelled: impl Fn(&T) -> Json, out: &mut impl Write) -> Result {
    let results: Json = results.iter().map(|all| Json::from_iter(all.iter().map(&spelled))).collect();
    Ok(writeln!(out, "{}", json!({ "results": results }))?)
}

/// One for each text.
fn lines<T>(results: &[Vec<T>], most: usize, spelled: impl Fn(&T) -> String, out: &mut impl Write) -> Result {
    let line = |all: &Vec<T>| Vec::from_iter(all.iter().take(most).map(&spelled)).join("\t");
    Ok(results.iter().try_for_each(|all| writeln!(out, "{}", line(all)))?)
}
