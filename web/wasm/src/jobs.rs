//! What the jobs share.

use tilewright::ModelOptions;
use wasm_bindgen::prelude::*;

use crate::convert::{Outcome, field, load_options, with};

pub fn file(options: &JsValue) -> Option<String> {
    field(options, "file")?.as_string()
}

pub fn model_options(options: &JsValue) -> Outcome<ModelOptions> {
    Ok(with(ModelOptions::default().load(load_options(options)?), file(options), ModelOptions::file))
}

/// As JSON.
#[cfg(any(feature = "text", feature = "vision"))]
pub fn labels(results: &[Vec<tilewright::Label>]) -> String {
    use serde_json::{Value as Json, json};
    let spelled = |own: &tilewright::Label| json!({ "label": own.label, "score": own.score });
    Json::from_iter(results.iter().map(|all| Json::from_iter(all.iter().map(spelled)))).to_string()
}

/// Stops one call.
#[wasm_bindgen]
#[derive(Default)]
pub struct Cancel(#[wasm_bindgen(skip)] pub tilewright::Cancel);

#[wasm_bindgen]
impl Cancel {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn cancel(&self) {
        self.0.cancel();
    }
}
