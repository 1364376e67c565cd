//! `/v1/rerank`, as Cohere and Jina have it.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::device::lock;
use super::refusal::Refusal;
use super::request::Body;
use super::{Entry, MOST_TEXTS, Server, aside};

pub(super) async fn rerank(State(server): State<Arc<Server>>, body: Body) -> Result<Json<Value>, Refusal> {
    let entry = Entry::find(&server.rerankers, "reranker", body.get("model")?)?;
    let query = body.get::<String>("query")?.ok_or_else(|| Refusal::field("query", "it must be a text"))?;
    let text = |own: &Value| own.as_str().or(own["text"].as_str()).map(str::to_owned);
    let documents = body.0["documents"].as_array().and_then(|all| all.iter().map(text).collect::<Option<Vec<_>>>());
    let documents = documents.filter(|all| all.len() <= MOST_TEXTS);
    let documents = documents
        .ok_or_else(|| Refusal::field("documents", format!("it must be a list of up to {MOST_TEXTS} texts")))?;
    let (most, returns_documents) = (body.get("top_n")?.unwrap_or(usize::MAX), body.is_on("return_documents")?);
    let (place, model) = (entry.take_places(1)?, Arc::clone(&entry.model));
    let scored = aside(move || {
        let (_place, (reranker, health)) = (place, model.get()?);
        let logits = lock(&reranker).rerank(&query, &documents).inspect_err(|error| health.note(error))?;
        Ok(Vec::from_iter(logits.into_iter().zip(documents).enumerate()))
    });
    let mut scored = scored.await?;
    scored.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    let result = |(index, (logit, text)): (usize, (f32, String))| {
        let mut own = json!({ "index": index, "relevance_score": 1.0 / (1.0 + f64::from(-logit).exp()) });
        if returns_documents {
            own["document"] = json!({ "text": text });
        }
        own
    };
    Ok(Json(json!({ "model": entry.name, "results": Value::from_iter(scored.into_iter().take(most).map(result)) })))
}
