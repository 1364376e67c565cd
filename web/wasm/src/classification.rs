//! Text encoders with a head. Results are JSON.

use serde_json::{Value as Json, json};
use tilewright::Entity;
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Outcome, listener};
use crate::files::Files;
use crate::jobs::{Cancel, labels, model_options};
use crate::text::utf16_places;

#[wasm_bindgen]
pub struct Reranker(tilewright::Reranker);

#[wasm_bindgen]
impl Reranker {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::Reranker::from_repository(&device.0, &mut files.repository(), &model_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    pub async fn rerank(&mut self, query: String, documents: Vec<String>, cancel: &Cancel) -> Outcome<String> {
        self.0.set_cancel(&cancel.0);
        Ok(json!(self.0.rerank_async(&query, &documents).await?).to_string())
    }
}

#[wasm_bindgen]
pub struct TextClassifier(tilewright::TextClassifier);

#[wasm_bindgen]
impl TextClassifier {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::TextClassifier::from_repository(&device.0, &mut files.repository(), &model_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    pub async fn classify(&mut self, texts: Vec<String>, cancel: &Cancel) -> Outcome<String> {
        self.0.set_cancel(&cancel.0);
        Ok(labels(&self.0.classify_async(&texts).await?))
    }
}

#[wasm_bindgen]
pub struct EntityFinder(tilewright::EntityFinder);

#[wasm_bindgen]
impl EntityFinder {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::EntityFinder::from_repository(&device.0, &mut files.repository(), &model_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    pub async fn find(&mut self, texts: Vec<String>, cancel: &Cancel) -> Outcome<String> {
        self.0.set_cancel(&cancel.0);
        let results = self.0.find_async(&texts).await?;
        Ok(Json::from_iter(texts.iter().zip(results).map(|(text, all)| in_utf16(text, &all))).to_string())
    }
}

/// With places as JavaScript's strings count them.
fn in_utf16(whole: &str, entities: &[Entity]) -> Json {
    let places = utf16_places(whole);
    let spelled = |Entity { label, text, bytes, score, .. }: &Entity| {
        let (start, end) = (places[bytes.start], places[bytes.end]);
        json!({ "label": label, "text": text, "start": start, "end": end, "score": score })
    };
    entities.iter().map(spelled).collect()
}
