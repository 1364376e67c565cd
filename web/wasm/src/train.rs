//! Trainers, graphs with gradients, and files of weights.

use js_sys::Function;
use tilewright::{Constant, Tensor, TrainOptions, Weights};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, field, listener, number, object, one_of, precision, with};
use crate::graph::Builder;
use crate::session::{Inputs, Onnx, Session, pair};
use crate::tensors::{Encoded, encoded};

/// What a graph is made of, beside the page's function.
#[wasm_bindgen]
#[derive(Default)]
pub struct Parts {
    parameters: Vec<(String, Constant)>,
    onnx: Option<tilewright::OnnxModel>,
}

#[wasm_bindgen]
impl Parts {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn parameter(&mut self, name: String, tensor: &Encoded) -> Outcome<()> {
        self.parameters.push((name, tensor.tensor()?.into()));
        Ok(())
    }

    /// Those of its weights become parameters for which `is_trained` holds.
    pub fn onnx(&mut self, model: &Onnx, is_trained: &Function) -> Result<(), JsValue> {
        for (name, weight) in model.0.parameters() {
            let shape = Vec::from_iter(weight.shape().iter().copied().map(JsValue::from));
            if is_trained.call2(&JsValue::NULL, &name.as_str().into(), &shape.into())?.is_truthy() {
                self.parameters.push((name, weight));
            }
        }
        self.onnx = Some(model.0.clone());
        Ok(())
    }

    pub fn compile(&self, device: &Device, build: Function) -> Session {
        let mut builder = self.builder(build);
        Session(device.0.compile_source(move |request| builder.graph(Some(request))))
    }

    pub fn trainer(&self, device: &Device, build: Function, options: &JsValue) -> Outcome<Trainer> {
        let (mut builder, parameters) = (self.builder(build), self.parameters.clone());
        let mut own = tilewright::Trainer::new(&device.0, parameters, &train_options(options)?, move |forward| {
            builder.forward(forward)
        })?;
        own.on_progress(listener(options));
        Ok(Trainer(own))
    }

    fn builder(&self, build: Function) -> Builder {
        let mut builder = Builder::new(build);
        builder.onnx.clone_from(&self.onnx);
        builder
    }
}

fn train_options(options: &JsValue) -> Outcome<TrainOptions> {
    let float = |name: &str| Outcome::Ok(number(options, name)?.map(|own| own as f32));
    let rate = float("learningRate")?.ok_or_else(|| Failure::option("learningRate", "given"))?;
    let optimizers = [("adamw", TrainOptions::adamw(rate)), ("sgd", TrainOptions::sgd(rate))];
    let mut own = one_of(options, "optimizer", &optimizers)?.unwrap_or(optimizers[0].1);
    if let Some(betas) = field(options, "betas") {
        let beta = |place: &str| field(&betas, place)?.as_f64().map(|own| own as f32);
        let (first, second) = beta("0").zip(beta("1")).ok_or_else(|| Failure::option("betas", "two numbers"))?;
        own = own.betas(first, second);
    }
    own = with(own, float("momentum")?, TrainOptions::momentum);
    own = with(own, float("epsilon")?, TrainOptions::epsilon);
    own = with(own, float("weightDecay")?, TrainOptions::weight_decay);
    own = with(own, float("clipNorm")?, TrainOptions::clip_norm);
    own = with(own, number(options, "seed")?.map(|seed| seed as i64), TrainOptions::seed);
    Ok(with(own, precision(options)?, TrainOptions::precision))
}

/// Tensors are given as pairs, each with its name.
#[wasm_bindgen]
pub struct Trainer(tilewright::Trainer);

#[wasm_bindgen]
impl Trainer {
    pub async fn step(&mut self, batch: &Inputs) -> Outcome<JsValue> {
        let report = self.0.step_async(&batch.borrowed()).await?;
        Ok(object(&[
            ("loss", report.loss.into()),
            ("gradientNorm", report.gradient_norm.into()),
            ("isSkipped", report.is_skipped.into()),
            ("outputs", pairs(report.outputs).into()),
        ]))
    }

    pub async fn accumulate(&mut self, batch: &Inputs) -> Outcome<f32> {
        Ok(self.0.accumulate_async(&batch.borrowed()).await?)
    }

    pub async fn evaluate(&mut self, batch: &Inputs) -> Outcome<Vec<JsValue>> {
        Ok(pairs(self.0.evaluate_async(&batch.borrowed()).await?))
    }

    pub async fn parameters(&self) -> Outcome<Vec<JsValue>> {
        Ok(pairs(self.0.parameters_async().await?))
    }

    pub async fn save(&self) -> Outcome<Vec<u8>> {
        Ok(self.0.to_bytes_async(&[]).await?)
    }

    pub async fn restore(&mut self, bytes: Vec<u8>) -> Outcome<()> {
        Ok(self.0.restore_async(&Weights::from_bytes(bytes)?).await?)
    }

    #[wasm_bindgen(js_name = setLearningRate)]
    pub fn set_learning_rate(&mut self, rate: f32) -> Outcome<()> {
        Ok(self.0.set_learning_rate(rate)?)
    }

    pub fn steps(&self) -> f64 {
        self.0.steps() as f64
    }
}

#[wasm_bindgen(js_name = readWeights)]
pub fn read_weights(bytes: Vec<u8>) -> Outcome<Vec<JsValue>> {
    let weights = Weights::from_bytes(bytes)?;
    weights.names().map(|name| Ok(pair(name, encoded(&weights.get(name)?.read()?)))).collect()
}

fn pairs(tensors: impl IntoIterator<Item = (String, Tensor)>) -> Vec<JsValue> {
    tensors.into_iter().map(|(name, tensor)| pair(&name, encoded(&tensor))).collect()
}
