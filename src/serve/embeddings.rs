//! `/v1/embeddings`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::device::lock;
use super::refusal::Refusal;
use super::request::Body;
use super::{Entry, MOST_TEXTS, Server, aside};
use crate::Embedding;

pub(super) async fn embed(State(server): State<Arc<Server>>, body: Body) -> Result<Json<Value>, Refusal> {
    let entry = Entry::find(&server.embedders, "embedding model", body.get("model")?)?;
    let texts = body.list::<String>("input").ok().filter(|all| (1..=MOST_TEXTS).contains(&all.len()));
    let texts = texts.ok_or_else(|| {
        Refusal::field("input", format!("it must be a text, or 1 to {MOST_TEXTS} of them. Token ids are not read"))
    })?;
    let is_base64 = match body.get::<String>("encoding_format")?.as_deref() {
        None | Some("float") => false,
        Some("base64") => true,
        Some(_) => return Err(Refusal::field("encoding_format", "it must be float or base64")),
    };
    let (wanted_len, place, model) =
        (body.get::<usize>("dimensions")?, entry.take_places(1)?, Arc::clone(&entry.model));
    let all = aside(move || {
        let (_place, (embedder, health)) = (place, model.get()?);
        Ok(lock(&embedder).embed(&texts).inspect_err(|error| health.note(error))?)
    });
    let all = all.await?;
    if let Some((index, own)) = all.iter().enumerate().find(|(_, own)| own.dropped_tokens > 0) {
        let reason =
            format!("text {index} has {} tokens, and the model reads {}", own.tokens + own.dropped_tokens, own.tokens);
        return Err(Refusal::too_long("input", reason));
    }
    if wanted_len.is_some_and(|len| len != all[0].vector.len()) {
        return Err(Refusal::field("dimensions", format!("this model's vectors have {}", all[0].vector.len())));
    }
    let spelled = |(index, Embedding { vector, .. }): (usize, &Embedding)| {
        let numbers = if is_base64 {
            json!(BASE64_STANDARD.encode(bytemuck::cast_slice::<_, u8>(vector)))
        } else {
            json!(vector)
        };
        json!({ "object": "embedding", "index": index, "embedding": numbers })
    };
    let (data, tokens): (Value, usize) =
        (all.iter().enumerate().map(spelled).collect(), all.iter().map(|own| own.tokens).sum());
    Ok(Json(
        json!({ "object": "list", "data": data, "model": entry.name, "usage": { "prompt_tokens": tokens, "total_tokens": tokens } }),
    ))
}
