//! A server that speaks OpenAI's API, on axum. It uses only the crate's public API.
//!
//! A request passes the `guard`, and is read by `request`. A `worker` decodes each language model's jobs in one batch, and
//! `answers` spells what comes of them. `device` loads the models again once a device is lost.

mod answers;
mod completions;
mod device;
mod embeddings;
mod guard;
mod refusal;
mod request;
mod rerank;
mod transcriptions;
mod worker;

use std::fmt;
use std::net::{IpAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::device::{Device, Loaded};
use self::guard::Guard;
use self::refusal::Refusal;
use self::worker::Speaker;
use crate::support::background::STACK_BYTES;
use crate::{Embedder, Error, GenerateOptions, Gpu, LanguageModel, Reranker, Result, Transcriber};

/// In bytes.
const LARGEST_BODY: usize = 4 << 20;
/// To embed or to rerank, in one request.
const MOST_TEXTS: usize = 2048;
/// The requests that are tokenized at once, since a long one takes much memory.
const MOST_PREPARING: usize = 4;

/// Who may use a [`Server`], and how many at once.
#[derive(Clone, Default)]
pub struct ServerOptions {
    api_key: Option<String>,
    origins: Vec<String>,
    parallel: Option<usize>,
    queue: Option<usize>,
}

impl ServerOptions {
    /// What each request must give as its bearer token. Any address but the loopback needs one.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Lets the pages of an origin such as `http://localhost:5173` use it, and lets its host name the server. `*` is any.
    #[must_use]
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.origins.push(origin.trim_end_matches('/').to_ascii_lowercase());
        self
    }

    /// The most answers that a model decodes at once, by default 16. Each has a cache.
    #[must_use]
    pub fn parallel(self, answers: usize) -> Self {
        Self { parallel: Some(answers), ..self }
    }

    /// The most that may wait beyond those, by default 256.
    #[must_use]
    pub fn queue(self, answers: usize) -> Self {
        Self { queue: Some(answers), ..self }
    }

    /// Says why a server with these may not listen at an address, if it may not.
    pub fn validate(&self, address: IpAddr) -> Result<()> {
        let is_origin =
            |own: &&String| *own == "*" || own.split_once("://").is_some_and(|(_, host)| !host.contains('/'));
        if let Some(odd) = self.origins.iter().find(|own| !is_origin(own)) {
            return Err(Error::input("origin", format!("it must be like http://localhost:5173, not {odd:?}")));
        }
        match &self.api_key {
            Some(key) if key.is_empty() => Err(Error::input("API key", "it is empty")),
            None if !address.is_loopback() => {
                Err(Error::input("API key", format!("other machines can reach {address}, so it needs one")))
            }
            _ => Ok(()),
        }
    }
}

/// Serves language models, sentence encoders, rerankers and transcribers by OpenAI's API.
///
/// ```no_run
/// use tilewright::{GenerateOptions, Gpu, LanguageModel, Server, ServerOptions};
///
/// let mut server = Server::new(Gpu::new, &ServerOptions::default());
/// server.language_model("smol", |gpu| {
///     Ok((LanguageModel::open(gpu, "HuggingFaceTB/SmolLM2-135M-Instruct")?, GenerateOptions::default()))
/// })?;
/// server.serve(std::net::TcpListener::bind("127.0.0.1:8080")?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Server {
    options: ServerOptions,
    device: Arc<Device>,
    speakers: Vec<Entry<Speaker>>,
    embedders: Vec<Entry<Loaded<Mutex<Embedder>>>>,
    rerankers: Vec<Entry<Loaded<Mutex<Reranker>>>>,
    transcribers: Vec<Entry<Loaded<Mutex<Transcriber>>>>,
    preparing: Arc<Semaphore>,
    uploads: Arc<Semaphore>,
    started: u64,
}

struct Entry<T> {
    name: String,
    model: Arc<T>,
    /// One for each answer that may be under way, or waiting.
    places: Arc<Semaphore>,
}

impl Server {
    /// `open` gives the device, and is called again after that has been lost.
    pub fn new(open: impl Fn() -> Result<Gpu> + Send + Sync + 'static, options: &ServerOptions) -> Self {
        Self {
            options: options.clone(),
            device: Arc::new(Device::new(open)),
            speakers: Vec::new(),
            embedders: Vec::new(),
            rerankers: Vec::new(),
            transcribers: Vec::new(),
            preparing: Arc::new(Semaphore::new(MOST_PREPARING)),
            uploads: Arc::new(Semaphore::new(transcriptions::MOST_UPLOADS)),
            started: now(),
        }
    }

    /// Loads a model now, and again on each new device. `load` also gives the options that a request's own are set over.
    pub fn language_model(
        &mut self,
        name: &str,
        load: impl Fn(&Gpu) -> Result<(LanguageModel, GenerateOptions)> + Send + Sync + 'static,
    ) -> Result<()> {
        let entry = self.entry(name, || Speaker::start(Loaded::new(&self.device, load)?, self.parallel()))?;
        self.speakers.push(entry);
        Ok(())
    }

    /// The same, for a sentence encoder.
    pub fn embedder(
        &mut self,
        name: &str,
        load: impl Fn(&Gpu) -> Result<Embedder> + Send + Sync + 'static,
    ) -> Result<()> {
        let entry = self.entry(name, || Loaded::new(&self.device, move |gpu| load(gpu).map(Mutex::new)))?;
        self.embedders.push(entry);
        Ok(())
    }

    /// The same, for a cross-encoder.
    pub fn reranker(
        &mut self,
        name: &str,
        load: impl Fn(&Gpu) -> Result<Reranker> + Send + Sync + 'static,
    ) -> Result<()> {
        let entry = self.entry(name, || Loaded::new(&self.device, move |gpu| load(gpu).map(Mutex::new)))?;
        self.rerankers.push(entry);
        Ok(())
    }

    /// The same, for a model of speech.
    pub fn transcriber(
        &mut self,
        name: &str,
        load: impl Fn(&Gpu) -> Result<Transcriber> + Send + Sync + 'static,
    ) -> Result<()> {
        let entry = self.entry(name, || Loaded::new(&self.device, move |gpu| load(gpu).map(Mutex::new)))?;
        self.transcribers.push(entry);
        Ok(())
    }

    /// Answers requests on threads of its own. It returns only if it cannot.
    pub fn serve(self, listener: TcpListener) -> Result<()> {
        let failure = |error: std::io::Error| Error::custom(format!("the server cannot listen: {error}"));
        let address = listener.local_addr().map_err(failure)?.ip();
        self.options.validate(address)?;
        let guard = Arc::new(Guard { options: self.options.clone(), is_local: address.is_loopback() });
        let upload = post(transcriptions::transcribe).layer(DefaultBodyLimit::max(transcriptions::LARGEST_UPLOAD));
        let routes = Router::new()
            .route("/health", get(async || Json(json!({ "status": "ok" }))))
            .route("/v1/models", get(models))
            .route("/v1/models/{*name}", get(model))
            .route("/v1/chat/completions", post(completions::chat))
            .route("/v1/completions", post(completions::text))
            .route("/v1/embeddings", post(embeddings::embed))
            .route("/v1/rerank", post(rerank::rerank))
            .route("/v1/audio/transcriptions", upload.clone())
            .route("/v1/audio/translations", upload)
            .fallback(async || {
                let reason = "there is no such path. Under /v1 are chat/completions, completions, embeddings, rerank, \
                    audio/transcriptions, audio/translations and models";
                Refusal::new(StatusCode::NOT_FOUND, "unknown_url", reason)
            })
            .method_not_allowed_fallback(async || {
                Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "unknown_url", "this path takes another method")
            })
            .layer(DefaultBodyLimit::max(LARGEST_BODY))
            .layer(middleware::from_fn_with_state(guard, guard::check))
            .with_state(Arc::new(self));
        let serve = async {
            listener.set_nonblocking(true)?;
            // Otherwise a token may wait for the one before it to be acknowledged.
            axum::serve(
                tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| _ = stream.set_nodelay(true)),
                routes,
            )
            .await
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).thread_stack_size(STACK_BYTES).enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(serve)).map_err(failure)
    }

    fn parallel(&self) -> usize {
        self.options.parallel.unwrap_or(16).max(1)
    }

    fn entry<T>(&self, name: &str, load: impl FnOnce() -> Result<T>) -> Result<Entry<T>> {
        if self.names().any(|own| own == name) {
            return Err(Error::input("model", format!("two are called {name:?}")));
        }
        let places = self.parallel().saturating_add(self.options.queue.unwrap_or(256)).min(Semaphore::MAX_PERMITS);
        Ok(Entry { name: name.to_owned(), model: Arc::new(load()?), places: Arc::new(Semaphore::new(places)) })
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let encoders = self.embedders.iter().map(|own| &own.name).chain(self.rerankers.iter().map(|own| &own.name));
        self.speakers
            .iter()
            .map(|own| &own.name)
            .chain(encoders)
            .chain(self.transcribers.iter().map(|own| &own.name))
            .map(String::as_str)
    }

    fn described(&self, name: &str) -> Value {
        json!({ "id": name, "object": "model", "created": self.started, "owned_by": "tilewright" })
    }
}

impl<T> Entry<T> {
    /// Where there is only one of a kind, any name reaches it.
    fn find<'a>(all: &'a [Self], kind: &str, name: Option<String>) -> Result<&'a Self, Refusal> {
        all.iter().find(|own| all.len() == 1 || Some(&own.name) == name.as_ref()).ok_or_else(|| {
            let (name, names) = (name.unwrap_or_default(), Vec::from_iter(all.iter().map(|own| &own.name)));
            Refusal::no_model(match names.len() {
                0 => format!("no {kind} is served"),
                _ => format!("no {kind} is called {name:?}. Those that are served are {names:?}"),
            })
        })
    }

    /// They are free again when this is dropped.
    fn take_places(&self, count: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        let full = |_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", "the queue is full. Try again later");
        Arc::clone(&self.places).try_acquire_many_owned(count as u32).map_err(full)
    }
}

async fn models(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({ "object": "list", "data": Vec::from_iter(server.names().map(|name| server.described(name))) }))
}

async fn model(State(server): State<Arc<Server>>, Path(name): Path<String>) -> Result<Json<Value>, Refusal> {
    let found = server.names().find(|own| *own == name).map(|name| Json(server.described(name)));
    found.ok_or_else(|| Refusal::no_model(format!("no model is called {name:?}")))
}

/// In seconds since 1970.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Runs work that takes a while off the threads that answer.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T, Refusal> + Send + 'static) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Refusal::internal())?
}

/// It leaves out the key.
impl fmt::Debug for ServerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerOptions").field("origins", &self.origins).finish_non_exhaustive()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Server({:?})", Vec::from_iter(self.names()))
    }
}
