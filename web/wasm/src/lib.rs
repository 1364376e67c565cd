//! What the browser package calls, on tilewright's public API alone.
//!
//! It is built once for each feature. The core has models, graphs and tensors. `train` has those with gradients, and the
//! others have jobs in their place. The package gives all modules the same `GPUDevice`.

#![cfg(target_family = "wasm")]

#[cfg(feature = "text")]
mod classification;
mod convert;
mod files;
#[cfg(feature = "finetune")]
mod finetune;
#[cfg(any(feature = "core", feature = "train"))]
mod graph;
#[cfg(feature = "core")]
mod images;
#[cfg(any(feature = "text", feature = "vision", feature = "speech"))]
mod jobs;
#[cfg(feature = "text")]
mod language;
#[cfg(any(feature = "core", feature = "train"))]
mod session;
#[cfg(feature = "speech")]
mod speech;
#[cfg(any(feature = "core", feature = "train"))]
mod tensors;
#[cfg(feature = "text")]
mod text;
#[cfg(feature = "train")]
mod train;
#[cfg(feature = "vision")]
mod vision;

use js_sys::Function;
use tilewright::{Gpu, GpuOptions};
use wasm_bindgen::prelude::*;

use crate::convert::{Outcome, field, number, object};

/// A panic aborts, so `listener` must fail every call that is waiting.
#[wasm_bindgen(js_name = onPanic)]
pub fn on_panic(listener: Function) {
    std::panic::set_hook(Box::new(move |panic| _ = listener.call1(&JsValue::NULL, &panic.to_string().into())));
}

#[wasm_bindgen]
pub struct Device(Gpu);

#[wasm_bindgen]
impl Device {
    pub async fn open(options: JsValue) -> Outcome<Self> {
        // The second device finds a logger there already.
        _ = console_log::init_with_level(log::Level::Warn);
        let portable = GpuOptions::default().portable(field(&options, "portable").is_some_and(|own| own.is_truthy()));
        let budget = number(&options, "memoryBudget")?.map_or(u64::MAX, |bytes| bytes as u64);
        Ok(Self(Gpu::with_options_async(&portable.memory_budget(budget)).await?))
    }

    pub async fn wait(&self) -> Outcome<()> {
        Ok(self.0.wait_async().await?)
    }

    pub fn usage(&self) -> JsValue {
        let usage = self.0.usage();
        object(&[("bytes", (usage.bytes as f64).into()), ("pipelines", usage.pipelines.into())])
    }
}
