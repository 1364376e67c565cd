//! Fine-tuning a language model or an encoder.

use js_sys::{Array, Uint8Array};
use serde_json::json;
use tilewright::{Checkpoint, FineTuneOptions, FineTuneReport, Format, TrainingData};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, count, field, listener, number, one_of, precision, with};
use crate::files::Files;

#[wasm_bindgen]
pub struct Examples(TrainingData);

#[wasm_bindgen]
impl Examples {
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, lines: &str) -> Outcome<Self> {
        Ok(Self(TrainingData::parse(name, lines)?))
    }
}

#[wasm_bindgen]
pub struct FineTuner(tilewright::FineTuner);

#[wasm_bindgen]
impl FineTuner {
    pub fn open(
        device: &Device,
        files: &Files,
        gguf: Option<String>,
        data: &Examples,
        options: &JsValue,
    ) -> Outcome<Self> {
        let (gpu, data, own, mut repository) = (&device.0, &data.0, finetune_options(options)?, files.repository());
        let mut tuner = if data.has_labels() {
            if field(options, "file").is_some() {
                return Err(Failure::option("file", "left out, since a classifier starts from the usual weights"));
            }
            tilewright::FineTuner::for_classifier(gpu, &mut repository, data, &own)?
        } else {
            let model = match gguf {
                Some(path) => Checkpoint::from_gguf(&repository.weights_file(&path)?),
                None => Checkpoint::from_repository(&mut repository),
            };
            tilewright::FineTuner::for_language_model(gpu, &model?, data, &own)?
        };
        tuner.on_progress(listener(options));
        Ok(Self(tuner))
    }

    #[wasm_bindgen(js_name = isFinished)]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    pub async fn advance(&mut self) -> Outcome<()> {
        Ok(self.0.advance_async().await?)
    }

    /// As JSON.
    pub fn report(&self) -> String {
        let FineTuneReport { steps, losses, validation_losses, lines_kept_aside, skipped_steps, .. } = self.0.report();
        let validations =
            Vec::from_iter(validation_losses.iter().map(|(step, loss)| json!({ "step": step, "loss": loss })));
        let report = json!({
            "steps": steps, "losses": losses, "validationLosses": validations,
            "linesKeptAside": lines_kept_aside, "skippedSteps": skipped_steps,
        });
        report.to_string()
    }

    /// Pairs of a name and bytes.
    pub async fn files(&self) -> Outcome<Vec<JsValue>> {
        let pair = |(name, bytes): (&str, Vec<u8>)| Array::of2(&name.into(), &Uint8Array::from(&bytes[..])).into();
        Ok(self.0.files_async().await?.into_iter().map(pair).collect())
    }
}

fn finetune_options(options: &JsValue) -> Outcome<FineTuneOptions> {
    let whole = |name: &str| Outcome::Ok(number(options, name)?.map(|own| own as u64));
    let formats = [("q8_0", Format::Q8_0), ("q4_0", Format::Q4_0)];
    let mut own = with(FineTuneOptions::default(), whole("steps")?, FineTuneOptions::steps);
    own = with(own, count(options, "batchSize")?, FineTuneOptions::batch_size);
    own = with(own, count(options, "rank")?, FineTuneOptions::rank);
    own = with(own, number(options, "learningRate")?.map(|rate| rate as f32), FineTuneOptions::learning_rate);
    own = with(own, whole("seed")?, FineTuneOptions::seed);
    own = with(own, one_of(options, "quantize", &formats)?, FineTuneOptions::quantize);
    own = with(own, field(options, "recompute").map(|given| given.is_truthy()), FineTuneOptions::recompute);
    own = with(own, field(options, "baseName").and_then(|given| given.as_string()), FineTuneOptions::base_name);
    Ok(with(own, precision(options)?, FineTuneOptions::precision))
}
