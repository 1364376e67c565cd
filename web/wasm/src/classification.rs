//! Text encoders with a head. Results are JSON.

use serde_json::{Value as Json, json};
use tilewright::{Entity, Label, TextOptions};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Outcome, listener, load_options};
use crate::files::Files;
use crate::text::{file, with};

fn text_options(options: &JsValue) -> Outcome<TextOptions> {
    Ok(with(TextOptions::default().load(load_options(options)?), file(options), TextOptions::file))
}

#[wasm_bindgen]
pub struct Reranker(tilewright::Reranker);

#[wasm_bindgen]
impl Reranker {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::Reranker::from_repository(&device.0, &mut files.repository(), &text_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    pub async fn rerank(&mut self, query: String, documents: Vec<String>) -> Outcome<String> {
        Ok(json!(self.0.rerank_async(&query, &documents).await?).to_string())
    }
}

#[wasm_bindgen]
pub struct TextClassifier(tilewright::TextClassifier);

#[wasm_bindgen]
impl TextClassifier {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::TextClassifier::from_repository(&device.0, &mut files.repository(), &text_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    pub async fn classify(&mut self, texts: Vec<String>) -> Outcome<String> {
        let spelled = |Label { label, score, .. }: &Label| json!({ "label": label, "score": score });
        let results = self.0.classify_async(&texts).await?;
        Ok(Json::from_iter(results.iter().map(|all| Json::from_iter(all.iter().map(spelled)))).to_string())
    }
}

#[wasm_bindgen]
pub struct EntityFinder(tilewright::EntityFinder);

#[wasm_bindgen]
impl EntityFinder {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::EntityFinder::from_repository(&device.0, &mut files.repository(), &text_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    pub async fn find(&mut self, texts: Vec<String>) -> Outcome<String> {
        let results = self.0.find_async(&texts).await?;
        Ok(Json::from_iter(texts.iter().zip(results).map(|(text, all)| in_utf16(text, &all))).to_string())
    }
}

/// With places as JavaScript's strings count them.
fn in_utf16(whole: &str, entities: &[Entity]) -> Json {
    let (mut counted, mut start) = (0, 0);
    let spelled = |Entity { label, text, bytes, score, .. }: &Entity| {
        start += whole[std::mem::replace(&mut counted, bytes.start)..bytes.start].encode_utf16().count();
        json!({ "label": label, "text": text, "start": start, "end": start + text.encode_utf16().count(), "score": score })
    };
    entities.iter().map(spelled).collect()
}
