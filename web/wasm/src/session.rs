//! ONNX models, sessions and their runs.

use js_sys::{Array, Function};
use tilewright::{Dim, Input, OnnxModel, TensorInfo};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Outcome, listener, load_options, object};
use crate::files::Files;
use crate::graph::Builder;
use crate::tensors::{Encoded, Resident, encoded};

#[wasm_bindgen]
pub struct Onnx(pub(crate) OnnxModel);

#[wasm_bindgen]
impl Onnx {
    pub fn open(files: &Files, path: Option<String>) -> Outcome<Self> {
        Ok(Self(path.map_or_else(|| files.repository().onnx(), |path| files.repository().onnx_file(&path))?))
    }

    pub fn described(&self) -> JsValue {
        let operators: Vec<_> = self.0.operators().map(|(name, count)| (name, count.into())).collect();
        let [inputs, outputs] = [self.0.inputs(), self.0.outputs()].map(ports);
        let problem = self.0.validate().err().map_or(JsValue::NULL, |error| error.to_string().into());
        object(&[("inputs", inputs), ("outputs", outputs), ("operators", object(&operators)), ("problem", problem)])
    }
}

fn ports(ports: &[TensorInfo]) -> JsValue {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => (*size).into(),
        Dim::Named(name) => name.into(),
        _ => JsValue::NULL,
    };
    let port = |port: &TensorInfo| {
        let shape = port.shape.as_ref().map_or(JsValue::NULL, |dims| dims.iter().map(dim).collect::<Array>().into());
        let dtype = port.dtype.map_or(JsValue::NULL, |dtype| dtype.to_string().into());
        object(&[("name", port.name.as_str().into()), ("dtype", dtype), ("shape", shape)])
    };
    ports.iter().map(port).collect::<Array>().into()
}

/// The inputs of one run, as they were when it was asked for.
#[wasm_bindgen]
#[derive(Default)]
pub struct Inputs(Vec<(String, Box<dyn Input>)>);

#[wasm_bindgen]
impl Inputs {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn host(&mut self, name: String, tensor: &Encoded) -> Outcome<()> {
        self.0.push((name, Box::new(tensor.tensor()?)));
        Ok(())
    }

    pub fn device(&mut self, name: String, tensor: &Resident) {
        self.0.push((name, Box::new(tensor.0.clone())));
    }
}

impl Inputs {
    pub fn borrowed(&self) -> Vec<(&str, &dyn Input)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), &**tensor)).collect()
    }
}

pub fn pair(name: &str, tensor: JsValue) -> JsValue {
    Array::of2(&name.into(), &tensor).into()
}

#[wasm_bindgen]
pub struct Session(pub(crate) tilewright::Session);

#[wasm_bindgen]
impl Session {
    pub fn load(device: &Device, model: &Onnx, options: &JsValue, outputs: Vec<String>) -> Outcome<Self> {
        let mut session = device.0.load_with(&model.0, &load_options(options)?.outputs(outputs))?;
        session.on_progress(listener(options));
        Ok(Self(session))
    }

    /// With fixed shapes, the graph is built at once.
    pub fn compile(device: &Device, build: Function, is_fixed: bool) -> Outcome<Self> {
        let mut builder = Builder::new(build);
        Ok(Self(match is_fixed {
            true => device.0.compile(builder.graph(None)?)?,
            false => device.0.compile_source(move |request| builder.graph(Some(request))),
        }))
    }

    /// Gives pairs of a name and a tensor.
    pub async fn run(&mut self, inputs: &Inputs, on_device: bool) -> Outcome<Vec<JsValue>> {
        let inputs = inputs.borrowed();
        if on_device {
            let outputs = self.0.run_on_device_async(&inputs).await?;
            return Ok(outputs.into_iter().map(|(name, tensor)| pair(&name, Resident(tensor).into())).collect());
        }
        Ok(self.0.run_async(&inputs).await?.iter().map(|(name, tensor)| pair(name, encoded(tensor))).collect())
    }

    #[wasm_bindgen(js_name = warmUp)]
    pub async fn warm_up(&mut self, names: Vec<String>, zeros: Vec<Encoded>) -> Outcome<()> {
        let zeros = zeros.iter().map(Encoded::tensor).collect::<Result<Vec<_>, _>>()?;
        let named = names.iter().map(String::as_str).zip(&zeros);
        // A graph with open sizes declares no dtypes, so it has to be shown tensors.
        if self.0.inputs().is_empty() {
            self.0.plan_async(&named.map(|(name, own)| (name, own as _)).collect::<Vec<_>>()).await?;
            return Ok(());
        }
        Ok(self.0.warm_up_async(&named.map(|(name, own)| (name, own.shape())).collect::<Vec<_>>()).await?)
    }

    #[wasm_bindgen(js_name = resetState)]
    pub fn reset_state(&mut self) {
        self.0.reset_state();
    }
}
