//! Language models and their conversations.

use js_sys::Function;
use serde_json::json;
use tilewright::{Format, GenerateOptions, Generation, Grammar, LanguageOptions, Token};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, count, field, listener, number, one_of, precision, with};
use crate::files::Files;
use crate::text::{Tokenizer, chat_of, json};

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
pub struct Lora(tilewright::Lora);

#[wasm_bindgen]
impl Lora {
    pub fn open(files: &Files, gguf: Option<String>) -> Outcome<Self> {
        Ok(Self(match gguf {
            Some(path) => tilewright::Lora::from_gguf(&files.repository().weights_file(&path)?),
            None => tilewright::Lora::from_repository(&mut files.repository()),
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

    pub fn conversation(&self) -> Conversation {
        Conversation(self.0.conversation())
    }

    #[wasm_bindgen(js_name = withLora)]
    pub fn with_lora(&self, lora: &Lora) -> Outcome<Self> {
        Ok(Self(self.0.with_lora(&lora.0)?))
    }

    pub async fn restore(&self, bytes: Vec<u8>) -> Outcome<Conversation> {
        Ok(Conversation(self.0.restore_async(&bytes).await?))
    }
}

#[wasm_bindgen]
pub struct Conversation(tilewright::Conversation);

#[wasm_bindgen]
impl Conversation {
    #[wasm_bindgen(js_name = warmUp)]
    pub async fn warm_up(&mut self, prompt: Vec<u32>, options: &Options) -> Outcome<()> {
        Ok(self.0.warm_up_async(&prompt, &options.own).await.map(drop)?)
    }

    /// Calls `emit` with each token as JSON, and gives the reason why it stopped.
    pub async fn generate(&mut self, prompt: Vec<u32>, options: &Options, emit: Function) -> Outcome<JsValue> {
        stream(self.0.generate(&prompt, &options.own)?, &emit).await
    }

    /// The same, for the next message of a chat.
    pub async fn reply(&mut self, chat: String, options: &Options, emit: Function) -> Outcome<JsValue> {
        self.0.chat = chat_of(&chat)?;
        stream(self.0.reply(&options.own)?, &emit).await
    }

    pub fn chat(&self) -> String {
        self.0.chat.to_json().to_string()
    }

    pub async fn fork(&self) -> Outcome<Self> {
        Ok(Self(self.0.fork_async().await?))
    }

    pub async fn save(&mut self, chat: String) -> Outcome<Vec<u8>> {
        self.0.chat = chat_of(&chat)?;
        Ok(self.0.to_bytes_async().await?)
    }
}

async fn stream(mut generation: Generation<'_>, emit: &Function) -> Outcome<JsValue> {
    while let Some(token) = generation.next_async().await.transpose()? {
        let Token { id, text, reasoning, tool_calls, log_probabilities, .. } = token;
        let calls =
            tool_calls.iter().map(|call| json!({ "id": call.id, "name": call.name, "arguments": call.arguments }));
        let mut own = json!({ "id": id, "text": text, "reasoning": reasoning, "toolCalls": Vec::from_iter(calls) });
        if let Some(all) = log_probabilities {
            own["logProbability"] = all.own.into();
            own["likeliest"] =
                all.likeliest.iter().map(|(id, own)| json!({ "id": id, "logProbability": own })).collect();
        }
        _ = emit.call1(&JsValue::NULL, &own.to_string().into());
    }
    Ok(generation.stop_reason().map(|stop| stop.to_string()).into())
}

/// Those of one generation, with the switch that cancels it.
#[wasm_bindgen]
pub struct Options {
    own: GenerateOptions,
    cancel: tilewright::Cancel,
}

#[wasm_bindgen]
impl Options {
    /// `given` has the plain ones, and a schema as text.
    #[wasm_bindgen(constructor)]
    pub fn new(given: &JsValue, stops: Vec<String>, biased: Vec<u32>, biases: Vec<f32>) -> Outcome<Self> {
        let cancel = tilewright::Cancel::default();
        let own = stops.into_iter().fold(structure(given, sampling(given)?)?.cancel(&cancel), GenerateOptions::stop);
        let own = biased.into_iter().zip(biases).fold(own, |own, (token, bias)| own.logit_bias(token, bias));
        Ok(Self { own, cancel })
    }

    #[wasm_bindgen(js_name = draftModel)]
    pub fn draft_model(&mut self, model: &LanguageModel) {
        self.own = self.own.clone().draft_model(&model.0);
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }
}

fn sampling(given: &JsValue) -> Outcome<GenerateOptions> {
    let float = |name| number(given, name).map(|number| number.map(|number| number as f32));
    let signed = |name| {
        field(given, name)
            .map(|own| own.as_f64().map(|own| own as f32).ok_or(Failure::option(name, "a number")))
            .transpose()
    };
    // Nothing in a wasm module is random unless the page makes it so.
    let seed = number(given, "seed")?.unwrap_or(js_sys::Math::random() * 2_f64.powi(53));
    let mut options = GenerateOptions::default().seed(seed as u64);
    options = with(options, count(given, "maxTokens")?, GenerateOptions::max_tokens);
    options = with(options, float("temperature")?, GenerateOptions::temperature);
    options = with(options, count(given, "topK")?, GenerateOptions::top_k);
    options = with(options, float("topP")?, GenerateOptions::top_p);
    options = with(options, float("minP")?, GenerateOptions::min_p);
    options = with(options, float("repeatPenalty")?, GenerateOptions::repeat_penalty);
    options = with(options, count(given, "repeatWindow")?, GenerateOptions::repeat_window);
    options = with(options, signed("presencePenalty")?, GenerateOptions::presence_penalty);
    options = with(options, signed("frequencyPenalty")?, GenerateOptions::frequency_penalty);
    options = with(options, count(given, "logProbabilities")?, GenerateOptions::log_probabilities);
    Ok(with(options, one_of(given, "draft", &[("ngrams", ())])?, |options, ()| options.draft_ngrams()))
}

fn structure(given: &JsValue, options: GenerateOptions) -> Outcome<GenerateOptions> {
    let text =
        |name| field(given, name).map(|own| own.as_string().ok_or(Failure::option(name, "a string"))).transpose();
    let grammar = match (text("jsonSchema")?, text("regex")?, text("grammar")?) {
        (None, None, None) => None,
        (Some(schema), None, None) => Some(Grammar::json_schema(json("jsonSchema", &schema)?)),
        (None, Some(pattern), None) => Some(Grammar::regex(pattern)),
        (None, None, Some(lark)) => Some(Grammar::lark(lark)),
        _ => return Err(Failure::option("jsonSchema, regex or grammar", "the only one of those")),
    };
    let call = field(given, "requireCall").filter(JsValue::is_truthy);
    let options = with(options, call, |options, call| options.require_call(call.as_string().as_deref()));
    Ok(with(options, grammar.as_ref(), GenerateOptions::grammar))
}
