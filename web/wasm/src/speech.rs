//! Transcribing samples, which the browser has decoded.

use js_sys::{Float32Array, Function};
use tilewright::{Audio, Segment, TranscribeOptions, Transcript, TranscriptFormat};
use wasm_bindgen::prelude::*;

use crate::Device;
use crate::convert::{Failure, Outcome, field, listener, object, with};
use crate::files::Files;
use crate::jobs::{Cancel, model_options};

#[wasm_bindgen]
pub struct Transcriber(tilewright::Transcriber);

#[wasm_bindgen]
impl Transcriber {
    pub fn open(device: &Device, files: &Files, options: &JsValue) -> Outcome<Self> {
        let mut own =
            tilewright::Transcriber::from_repository(&device.0, &mut files.repository(), &model_options(options)?)?;
        own.on_progress(listener(options));
        Ok(Self(own))
    }

    /// Hands each segment to `emit`, and then gives the rest of the transcript.
    pub async fn transcribe(
        &mut self,
        samples: Float32Array,
        rate: u32,
        options: JsValue,
        emit: Function,
        cancel: &Cancel,
    ) -> Outcome<JsValue> {
        let mut segments = self.0.segments(audio(samples, rate), &transcribe_options(&options)?.cancel(&cancel.0))?;
        while let Some(Segment { start, end, text, .. }) = segments.next_async().await.transpose()? {
            let segment = object(&[("start", start.into()), ("end", end.into()), ("text", text.into())]);
            _ = emit.call1(&JsValue::NULL, &segment);
        }
        let all @ Transcript { text, language, .. } = segments.transcript();
        let [srt, vtt] = [TranscriptFormat::Srt, TranscriptFormat::Vtt].map(|format| all.formatted(format).into());
        let language = language.as_ref().map_or(JsValue::NULL, JsValue::from);
        Ok(object(&[("text", text.into()), ("language", language), ("srt", srt), ("vtt", vtt)]))
    }
}

/// Wasm's memory never shrinks, so the samples are copied a second at a time.
fn audio(samples: Float32Array, rate: u32) -> Audio {
    let (len, step) = (samples.length(), rate.max(1));
    let second = move |start: u32| samples.subarray(start, start.saturating_add(step)).to_vec();
    Audio::from_chunks((0..len).step_by(step as usize).map(second), rate).lasting(f64::from(len) / f64::from(step))
}

fn transcribe_options(given: &JsValue) -> Outcome<TranscribeOptions> {
    let flag = |name| field(given, name).map(|own| own.is_truthy());
    let language = field(given, "language").map(|own| own.as_string().ok_or(Failure::option("language", "a string")));
    let own = with(TranscribeOptions::default(), language.transpose()?, TranscribeOptions::language);
    Ok(with(with(own, flag("translate"), TranscribeOptions::translate), flag("fallback"), TranscribeOptions::fallback))
}
