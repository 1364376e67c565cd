//! `/v1/audio/transcriptions` and `/v1/audio/translations`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::{Multipart, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::time::timeout;

use super::device::lock;
use super::refusal::Refusal;
use super::{Entry, Server, aside};
use crate::{Audio, Cancel, Error, Segment, TranscribeOptions, Transcript, TranscriptFormat};

/// In bytes.
pub(super) const LARGEST_UPLOAD: usize = 100 << 20;
/// The uploads that are in memory at once.
pub(super) const MOST_UPLOADS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(20);
const GRANULARITIES: &str = "timestamp_granularities[]";
const FORMATS: [&str; 5] = ["json", "verbose_json", "text", "srt", "vtt"];

/// Stops the work once its client has left.
struct Waiting(Cancel);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) async fn transcribe(
    State(server): State<Arc<Server>>,
    uri: Uri,
    form: Result<Multipart, MultipartRejection>,
) -> Result<Response, Refusal> {
    let room = Arc::clone(&server.uploads).acquire_owned().await.map_err(|_| Refusal::internal())?;
    let mut fields = read(form.map_err(|error| Refusal::field("file", error.body_text()))?).await?;
    let file = fields.remove("file").ok_or_else(|| Refusal::field("file", "it is missing"))?;
    let text =
        |name: &str| fields.get(name).filter(|own| !own.is_empty()).map(|own| String::from_utf8_lossy(own).to_string());
    let entry = Entry::find(&server.transcribers, "transcriber", text("model"))?;
    let format = text("response_format").unwrap_or("json".into());
    if !FORMATS.contains(&&*format) {
        return Err(Refusal::field("response_format", format!("it must be one of {}", FORMATS.join(", "))));
    }
    let is_asked = |name: &&str| text(name).is_some_and(|own| !["false", "0", "0.0"].contains(&&*own));
    if let Some(name) = ["prompt", "stream", "temperature", GRANULARITIES].into_iter().find(is_asked) {
        return Err(Refusal::field(name, "it is not supported"));
    }
    let (waiting, translates) = (Waiting(Cancel::default()), uri.path().ends_with("translations"));
    let options = TranscribeOptions::default().translate(translates).cancel(&waiting.0);
    let options = text("language").into_iter().fold(options, TranscribeOptions::language);
    let (place, model) = (entry.take_places(1)?, Arc::clone(&entry.model));
    let transcript = aside(move || {
        let (_held, audio, (transcriber, health)) =
            ((room, place), Audio::from_bytes(file).map_err(blame)?, model.get()?);
        lock(&transcriber).transcribe(audio, &options).inspect_err(|error| health.note(error)).map_err(blame)
    });
    Ok(spell(&transcript.await?, &format, translates))
}

async fn read(mut form: Multipart) -> Result<HashMap<String, Vec<u8>>, Refusal> {
    let refusal = |error: MultipartError| match error.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Refusal::new(status, "request_too_large", format!("the body is past the limit of {LARGEST_UPLOAD} bytes"))
        }
        _ => Refusal::field("file", error.body_text()),
    };
    let mut fields = HashMap::new();
    // It holds the room of another upload, so it may not stall.
    let stalled = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", "the upload has stalled");
    while let Some(mut field) = timeout(PATIENCE, form.next_field()).await.map_err(stalled)?.map_err(refusal)? {
        let (name, mut value) = (field.name().unwrap_or_default().to_owned(), Vec::new());
        while let Some(more) = timeout(PATIENCE, field.chunk()).await.map_err(stalled)?.map_err(refusal)? {
            value.extend_from_slice(&more);
        }
        // Of this list, what is not the default counts.
        if name != GRANULARITIES || value != b"segment" {
            fields.insert(name, value);
        }
    }
    Ok(fields)
}

fn blame(error: Error) -> Refusal {
    match error {
        Error::File { path, reason, .. } if path.as_os_str() == "audio" => Refusal::field("file", reason),
        Error::Cancelled => Refusal::internal(),
        other => other.into(),
    }
}

fn spell(all: &Transcript, format: &str, translates: bool) -> Response {
    let segment = |(id, Segment { start, end, text, .. }): (usize, &Segment)| json!({ "id": id, "start": start, "end": end, "text": text });
    match format {
        "text" => format!("{}\n", all.text).into_response(),
        "srt" => all.formatted(TranscriptFormat::Srt).into_response(),
        "vtt" => all.formatted(TranscriptFormat::Vtt).into_response(),
        "json" => Json(json!({ "text": all.text })).into_response(),
        _ => Json(json!({
            "task": if translates { "translate" } else { "transcribe" },
            "language": all.language,
            "duration": all.seconds,
            "text": all.text,
            "segments": Vec::from_iter(all.segments.iter().enumerate().map(segment)),
        }))
        .into_response(),
    }
}
