//! Classifying images, which the browser has decoded.

use js_sys::Uint8Array;
use tilewright::Image;
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Outcome, listener};
use crate::files::Files;
use crate::jobs::{labels, model_options};

#[wasm_bindgen]
extern "C" {
    pub type Pixels;
    #[wasm_bindgen(method, getter)]
    fn width(this: &Pixels) -> u32;
    #[wasm_bindgen(method, getter)]
    fn height(this: &Pixels) -> u32;
    #[wasm_bindgen(method, getter)]
    fn data(this: &Pixels) -> Uint8Array;
}

#[wasm_bindgen]
pub struct ImageClassifier(tilewright::ImageClassifier);

#[wasm_bindgen]
impl ImageClassifier {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::ImageClassifier::from_repository(&device.0, &mut files.repository(), &model_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    /// Gives JSON.
    pub async fn classify(&mut self, images: Vec<Pixels>) -> Outcome<String> {
        let images = images.iter().map(|own| Image::from_rgba(own.width(), own.height(), own.data().to_vec()));
        Ok(labels(&self.0.classify_async(&images.collect::<Result<Vec<_>, _>>()?).await?))
    }
}
