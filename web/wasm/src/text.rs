//! Tokenizers and sentence encoders.

use js_sys::Float32Array;
use tilewright::{Chat, EmbedOptions, Error, Pooling, TokenSpan};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, field, listener, load_options, object, one_of, with};
use crate::files::Files;
use crate::jobs::{Cancel, file};

/// From what `JSON.stringify` has made.
pub fn json(name: &str, text: &str) -> Outcome<serde_json::Value> {
    Ok(text.parse().map_err(|error: serde_json::Error| Error::input(name, error.to_string()))?)
}

pub fn chat_of(text: &str) -> Outcome<Chat> {
    Ok(Chat::from_json(&json("messages", text)?)?)
}

/// For each byte of a text, and for its end, the UTF-16 units before its character.
pub fn utf16_places(text: &str) -> Vec<u32> {
    let (mut places, mut units) = (Vec::new(), 0);
    for own in text.chars() {
        places.extend(std::iter::repeat_n(units, own.len_utf8()));
        units += own.len_utf16() as u32;
    }
    places.push(units);
    places
}

#[wasm_bindgen]
pub struct Tokenizer(#[wasm_bindgen(skip)] pub tilewright::Tokenizer);

#[wasm_bindgen]
impl Tokenizer {
    pub fn open(files: &Files) -> Outcome<Self> {
        Ok(Self(tilewright::Tokenizer::from_repository(&mut files.repository())?))
    }

    pub fn encode(&self, text: &str) -> Outcome<Vec<u32>> {
        Ok(self.0.encode(text)?)
    }

    /// As JSON, with places as JavaScript's strings count them.
    pub fn spans(&self, text: &str, second: Option<String>) -> Outcome<String> {
        let places = [text, second.as_deref().unwrap_or_default()].map(utf16_places);
        let spelled = |TokenSpan { id, type_id, text, bytes, .. }| {
            let [start, end] = [bytes.start, bytes.end].map(|at| text.map_or(0, |text: usize| places[text][at]));
            serde_json::json!({ "id": id, "typeId": type_id, "text": text, "start": start, "end": end })
        };
        let spans = self.0.encode_with_offsets(text, second.as_deref())?;
        Ok(serde_json::Value::from_iter(spans.into_iter().map(spelled)).to_string())
    }

    pub fn chat(&self, chat: &str) -> Outcome<Vec<u32>> {
        Ok(self.0.prompt(&chat_of(chat)?)?)
    }

    pub fn decode(&self, tokens: &[u32]) -> Outcome<String> {
        Ok(self.0.decode(tokens)?)
    }
}

#[wasm_bindgen]
pub struct Embedder {
    model: tilewright::Embedder,
    /// For the calls that name no prompt.
    prefix: String,
}

/// The options `promptName` and `prefix`.
fn prompt(options: &JsValue) -> Outcome<[Option<String>; 2]> {
    let text =
        |name| field(options, name).map(|own| own.as_string().ok_or(Failure::option(name, "a string"))).transpose();
    match [text("promptName")?, text("prefix")?] {
        [Some(_), Some(_)] => Err(Failure::option("prefix", "left out if promptName is given")),
        either => Ok(either),
    }
}

#[wasm_bindgen]
impl Embedder {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let poolings = [("mean", Pooling::Mean), ("first", Pooling::First), ("last", Pooling::Last)];
        let [name, prefix] = prompt(options)?;
        let mut own = with(EmbedOptions::default().load(load_options(options)?), file(options), EmbedOptions::file);
        own = with(own, one_of(options, "pooling", &poolings)?, EmbedOptions::pooling);
        own = with(with(own, name, EmbedOptions::prompt_name), prefix, EmbedOptions::prefix);
        let mut model = tilewright::Embedder::from_repository(&device.0, &mut files.repository(), &own)?;
        model.on_progress(listener(options));
        Ok(Self { prefix: model.prefix().to_owned(), model })
    }

    pub async fn embed(&mut self, texts: Vec<String>, options: JsValue, cancel: &Cancel) -> Outcome<JsValue> {
        self.model.set_cancel(&cancel.0);
        match prompt(&options)? {
            [Some(name), _] => self.model.set_prompt_name(&name)?,
            [None, prefix] => self.model.set_prefix(prefix.unwrap_or_else(|| self.prefix.clone())),
        }
        let embeddings = self.model.embed_async(&texts).await?;
        let vectors: Vec<f32> = embeddings.iter().flat_map(|embedding| &embedding.vector).copied().collect();
        let dropped: Vec<JsValue> = embeddings.iter().map(|embedding| embedding.dropped_tokens.into()).collect();
        Ok(object(&[("data", Float32Array::from(&vectors[..]).into()), ("droppedTokens", dropped.into())]))
    }
}
