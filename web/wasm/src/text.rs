//! Tokenizers, sentence encoders and language models.

use js_sys::{Float32Array, Function};
use tilewright::{EmbedOptions, Format, GenerateOptions, LanguageOptions, Message, Pooling};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, count, field, listener, load_options, number, object, one_of, precision};
use crate::files::Files;

fn file(options: &JsValue) -> Option<String> {
    field(options, "file")?.as_string()
}

/// Sets an option if it is given.
fn with<O, T>(options: O, given: Option<T>, set: impl Fn(O, T) -> O) -> O {
    given.into_iter().fold(options, set)
}

#[wasm_bindgen]
pub struct Tokenizer(tilewright::Tokenizer);

#[wasm_bindgen]
impl Tokenizer {
    pub fn open(files: &Files) -> Outcome<Self> {
        Ok(Self(tilewright::Tokenizer::from_repository(&mut files.repository())?))
    }

    pub fn encode(&self, text: &str) -> Outcome<Vec<u32>> {
        Ok(self.0.encode(text)?)
    }

    pub fn chat(&self, roles: Vec<String>, contents: Vec<String>) -> Outcome<Vec<u32>> {
        let messages = roles.into_iter().zip(contents).map(|(role, content)| Message::new(role, content));
        Ok(self.0.chat(&messages.collect::<Vec<_>>())?)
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

#[wasm_bindgen]
#[derive(Default)]
pub struct Cancel(tilewright::Cancel);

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

#[wasm_bindgen]
pub struct Checkpoint(tilewright::Checkpoint);

#[wasm_bindgen]
impl Checkpoint {
    pub fn open(files: &Files, gguf: Option<String>) -> Outcome<Self> {
        Ok(Self(match gguf {
            Some(path) => tilewright::Checkpoint::from_gguf(&files.repository().weights_file(&path)?),
            None => tilewright::Checkpoint::from_repository(&mut files.repository()),
        }?))
    }
}

#[wasm_bindgen]
pub struct LanguageModel(tilewright::LanguageModel);

#[wasm_bindgen]
impl LanguageModel {
    pub fn open(device: &Device, checkpoint: &Checkpoint, options: &JsValue) -> Outcome<Self> {
        let mut own = with(LanguageOptions::default(), count(options, "context")?, LanguageOptions::context);
        own = with(own, count(options, "chunk")?, LanguageOptions::chunk);
        own = with(
            own,
            one_of(options, "quantize", &[("q8_0", Format::Q8_0), ("q4_0", Format::Q4_0)])?,
            LanguageOptions::quantize,
        );
        own = with(
            own,
            one_of(options, "cacheFormat", &[("f16", Format::F16), ("q8_0", Format::Q8_0)])?,
            LanguageOptions::cache_format,
        );
        own = with(own, precision(options)?, LanguageOptions::precision);
        let mut model = tilewright::LanguageModel::new(&device.0, &checkpoint.0, &own)?;
        model.on_progress(listener(options));
        Ok(Self(model))
    }

    pub fn tokenizer(&self) -> Outcome<Tokenizer> {
        Ok(Tokenizer(self.0.tokenizer()?.clone()))
    }

    pub fn context(&self) -> usize {
        self.0.context()
    }

    #[wasm_bindgen(js_name = warmUp)]
    pub async fn warm_up(&mut self, prompt: Vec<u32>, options: JsValue) -> Outcome<()> {
        Ok(self.0.warm_up_async(&prompt, &sampling(&options)?).await.map(drop)?)
    }

    /// Calls `emit` with each token's id and text, and gives the reason why it stopped.
    pub async fn generate(
        &mut self,
        prompt: Vec<u32>,
        options: JsValue,
        cancel: &Cancel,
        emit: Function,
    ) -> Outcome<JsValue> {
        let mut generation = self.0.generate(&prompt, &sampling(&options)?.cancel(&cancel.0))?;
        while let Some(token) = generation.next_async().await.transpose()? {
            _ = emit.call2(&JsValue::NULL, &token.id.into(), &token.text.into());
        }
        Ok(generation.stop_reason().map(|stop| stop.to_string()).into())
    }
}

fn sampling(given: &JsValue) -> Outcome<GenerateOptions> {
    let float = |name| number(given, name).map(|number| number.map(|number| number as f32));
    // Nothing in a wasm module is random unless the page makes it so.
    let seed = number(given, "seed")?.unwrap_or(js_sys::Math::random() * 2_f64.powi(53));
    let mut options = GenerateOptions::default().seed(seed as u64);
    options = with(options, count(given, "maxTokens")?, GenerateOptions::max_tokens);
    options = with(options, float("temperature")?, GenerateOptions::temperature);
    options = with(options, count(given, "topK")?, GenerateOptions::top_k);
    options = with(options, float("topP")?, GenerateOptions::top_p);
    options = with(options, float("minP")?, GenerateOptions::min_p);
    options = with(options, float("repeatPenalty")?, GenerateOptions::repeat_penalty);
    Ok(with(options, count(given, "repeatWindow")?, GenerateOptions::repeat_window))
}
