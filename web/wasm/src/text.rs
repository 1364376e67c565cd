//! Tokenizers and sentence encoders.

use js_sys::Float32Array;
use tilewright::{Chat, EmbedOptions, Error, Pooling};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, field, listener, load_options, object, one_of};
use crate::files::Files;

pub fn file(options: &JsValue) -> Option<String> {
    field(options, "file")?.as_string()
}

/// Sets an option if it is given.
pub fn with<O, T>(options: O, given: Option<T>, set: impl Fn(O, T) -> O) -> O {
    given.into_iter().fold(options, set)
}

/// From what `JSON.stringify` has made.
pub fn json(name: &str, text: &str) -> Outcome<serde_json::Value> {
    Ok(text.parse().map_err(|error: serde_json::Error| Error::input(name, error.to_string()))?)
}

pub fn chat_of(text: &str) -> Outcome<Chat> {
    Ok(Chat::from_json(&json("messages", text)?)?)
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

    pub async fn embed(&mut self, texts: Vec<String>, options: JsValue) -> Outcome<JsValue> {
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
