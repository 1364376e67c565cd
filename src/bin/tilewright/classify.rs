//! `tilewright rerank`, `classify` and `entities`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value as Json, json};
use tilewright::{Entity, EntityFinder, Gpu, Image, ImageClassifier, Label, ModelKind, Reranker, TextClassifier};

use crate::Result;
use crate::console::texts_of;
use crate::model::{Running, Within, job_model, progress_bar};

/// The labels of each text or image that are printed for people.
const SHOWN: usize = 5;
/// The images that are in memory at once.
const IMAGES: usize = 8;

#[derive(Args)]
pub struct Texts {
    /// A folder, or a name on the hub
    #[arg(value_parser = job_model)]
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

#[derive(Args)]
#[command(mut_arg("texts", |own| own.value_name("TEXT|IMAGE")))]
pub struct Classify {
    #[command(flatten)]
    inputs: Texts,
}

pub fn rerank(Rerank { query, documents }: Rerank, gpu: &Gpu, out: &mut impl Write) -> Result {
    let Texts { model, texts, json, running, within } = documents;
    let (mut repository, options) = within.for_job(&model, &running);
    let mut reranker = Reranker::from_repository(gpu, &mut repository, &options)?;
    reranker.on_progress(progress_bar());
    let scores = reranker.rerank(&query, &texts_of(texts)?)?;
    match json {
        true => Ok(writeln!(out, "{}", json!({ "scores": scores }))?),
        false => Ok(scores.iter().try_for_each(|score| writeln!(out, "{score}"))?),
    }
}

pub fn classify(Classify { inputs }: Classify, gpu: &Gpu, out: &mut impl Write) -> Result {
    let Texts { model, texts, json, running, within } = inputs;
    let ((mut repository, options), mut results) = (within.for_job(&model, &running), Vec::new());
    if ModelKind::of(&mut repository)? == Some(ModelKind::ImageClassifier) {
        let mut classifier = ImageClassifier::from_repository(gpu, &mut repository, &options)?;
        classifier.on_progress(progress_bar());
        let paths = texts_of(texts)?;
        if let Some(missing) = paths.iter().find(|own| !Path::new(own).exists()) {
            return Err(format!("{missing}: there is no such file, and this model takes the paths of images").into());
        }
        for some in paths.chunks(IMAGES) {
            results
                .extend(classifier.classify(&some.iter().map(Image::open).collect::<tilewright::Result<Vec<_>>>()?)?);
        }
    } else {
        let mut classifier = TextClassifier::from_repository(gpu, &mut repository, &options)?;
        classifier.on_progress(progress_bar());
        results = classifier.classify(&texts_of(texts)?)?;
    }
    match json {
        true => document(&results, |Label { label, score, .. }| json!({ "label": label, "score": score }), out),
        false => lines(&results, SHOWN, |Label { label, score, .. }| format!("{label} {score:.4}"), out),
    }
}

pub fn entities(Texts { model, texts, json, running, within }: Texts, gpu: &Gpu, out: &mut impl Write) -> Result {
    let (mut repository, options) = within.for_job(&model, &running);
    let mut finder = EntityFinder::from_repository(gpu, &mut repository, &options)?;
    finder.on_progress(progress_bar());
    let results = finder.find(&texts_of(texts)?)?;
    let spelled = |own: &Entity| json!({ "label": own.label, "text": own.text, "start": own.start, "end": own.end, "score": own.score });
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
