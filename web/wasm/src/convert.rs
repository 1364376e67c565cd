//! Errors, options and reports, between Rust and JavaScript.

// Each module uses only some of these. What none uses shows when all are built together.
#![cfg_attr(not(all(feature = "core", feature = "text")), allow(dead_code))]

use js_sys::{Function, Object, Reflect};
use tilewright::{Error, LoadOptions, Precision, Progress, Task};
use wasm_bindgen::prelude::*;

pub type Outcome<T> = Result<T, Failure>;

/// Reaches JavaScript as an `Error`, with the native message and a `kind`.
pub struct Failure {
    kind: &'static str,
    message: String,
}

impl Failure {
    pub fn option(name: &str, wanted: &str) -> Self {
        Self { kind: "Input", message: format!("the option {name} must be {wanted}") }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::NoAdapter { .. } => "NoAdapter",
            Error::Tensor { .. } | Error::Input { .. } => "Input",
            Error::Graph { .. } | Error::Custom { .. } => "Graph",
            Error::InvalidModel { .. } => "InvalidModel",
            Error::Data { .. } => "Data",
            Error::StateSpoiled { .. } => "StateSpoiled",
            Error::Unsupported { .. } => "Unsupported",
            Error::File { .. } => "File",
            Error::Shader { .. } => "Shader",
            Error::OverBudget { .. } => "OverBudget",
            Error::OutOfMemory { .. } => "OutOfMemory",
            Error::DeviceLost { .. } => "DeviceLost",
            _ => "Device",
        };
        Self { kind, message: without_rust_line(&error.to_string()) }
    }
}

impl From<Failure> for JsValue {
    fn from(Failure { kind, message }: Failure) -> Self {
        let thrown = js_sys::Error::new(&message);
        _ = Reflect::set(&thrown, &"kind".into(), &kind.into());
        thrown.into()
    }
}

/// A node is named by the line that made it, which for a page's graph is a line of this crate.
fn without_rust_line(message: &str) -> String {
    let cut = message.split_once(": ").and_then(|(node, reason)| {
        let (operation, _) = node.split_once(" at ").filter(|(_, line)| line.contains("wasm/src/"))?;
        Some(format!("{operation}: {reason}"))
    });
    cut.unwrap_or_else(|| message.to_owned())
}

pub fn object(fields: &[(&str, JsValue)]) -> JsValue {
    let object = Object::new();
    for (name, value) in fields {
        _ = Reflect::set(&object, &(*name).into(), value);
    }
    object.into()
}

/// None where it is undefined or null.
pub fn field(object: &JsValue, name: &str) -> Option<JsValue> {
    Reflect::get(object, &name.into()).ok().filter(|value| !value.is_null_or_undefined())
}

pub fn number(options: &JsValue, name: &str) -> Outcome<Option<f64>> {
    let refusal = || Failure::option(name, "a number that is not negative");
    let number = |given: JsValue| given.as_f64().filter(|&number| number >= 0.0).ok_or_else(refusal);
    field(options, name).map(number).transpose()
}

pub fn count(options: &JsValue, name: &str) -> Outcome<Option<usize>> {
    Ok(number(options, name)?.map(|number| number as usize))
}

/// Sets an option if it is given.
pub fn with<O, T>(options: O, given: Option<T>, set: impl Fn(O, T) -> O) -> O {
    given.into_iter().fold(options, set)
}

pub fn one_of<T: Copy>(options: &JsValue, name: &str, choices: &[(&str, T)]) -> Outcome<Option<T>> {
    let refusal =
        || Failure::option(name, &format!("one of {}", Vec::from_iter(choices.iter().map(|own| own.0)).join(", ")));
    let choice = |given: JsValue| choices.iter().find(|own| given == own.0).map(|own| own.1).ok_or_else(refusal);
    field(options, name).map(choice).transpose()
}

pub fn precision(options: &JsValue) -> Outcome<Option<Precision>> {
    one_of(options, "precision", &[("f32", Precision::F32), ("f16", Precision::F16)])
}

pub fn load_options(options: &JsValue) -> Outcome<LoadOptions> {
    Ok(LoadOptions::default().precision(precision(options)?.unwrap_or_default()))
}

pub fn listener(options: &JsValue) -> impl FnMut(Progress) + Send + use<> {
    let listener = field(options, "onProgress").map(JsValue::unchecked_into::<Function>);
    move |Progress { task, done, total, .. }| {
        let task = match task {
            Task::Uploading => "uploading",
            Task::Running => "running",
            Task::Transcribing => "transcribing",
            _ => "compiling",
        };
        let progress =
            object(&[("task", task.into()), ("done", (done as f64).into()), ("total", (total as f64).into())]);
        listener.iter().for_each(|listener| _ = listener.call1(&JsValue::NULL, &progress));
    }
}
