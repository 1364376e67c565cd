//! Sentences to vectors.

use std::fmt;
use std::path::Path;

use super::body::Body;
use super::head::{Module, normalized};
use super::options::{EmbedOptions, Prompt};
use super::output::POOLED;
use super::settings::Settings;
use crate::models::kind::ModelKind;
use crate::models::text::{Group, TextTokenizer, Tokens};
use crate::models::watch::Watch;
use crate::{Cancel, DType, Error, Gpu, Graph, Progress, Queued, Repository, Result, Session, Tensor};

/// A sentence encoder: a tokenizer, a model, and the pooling, prompts and limit that its repository names.
///
/// An export on the hub that lacks those takes them from the model that it was exported from. A text's vector does
/// not depend on the texts that are embedded with it.
///
/// ```no_run
/// use tilewright::{Embedder, Gpu};
///
/// let mut embedder = Embedder::open(&Gpu::new()?, "sentence-transformers/all-MiniLM-L6-v2")?;
/// let [cat, kitten] = &embedder.embed(&["A cat sleeps.", "A kitten naps."])?[..] else { unreachable!() };
/// let likeness: f32 = cat.vector.iter().zip(&kitten.vector).map(|(a, b)| a * b).sum();
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Embedder {
    tokenizer: TextTokenizer,
    settings: Settings,
    body: Body,
    pooling: Session,
    prefix: String,
    watch: Watch,
}

/// What a text means.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// Its length is 1, so the dot product of two is their cosine.
    pub vector: Vec<f32>,
    /// The tokens that the model read.
    pub tokens: usize,
    /// The tokens at the end of the text that were past the model's limit.
    pub dropped_tokens: usize,
}

impl Embedder {
    /// Loads a folder, a name on the hub or a GGUF file, with the usual options.
    pub fn open(gpu: &Gpu, model: impl AsRef<Path>) -> Result<Self> {
        #[cfg(feature = "llm")]
        if model.as_ref().extension().is_some_and(|own| own.eq_ignore_ascii_case("gguf")) {
            return Self::from_gguf(gpu, &crate::Weights::open(model)?, &EmbedOptions::default());
        }
        Self::from_repository(gpu, &mut Repository::new(model), &EmbedOptions::default())
    }

    /// Reads a repository's tokenizer, settings and model. A language model that embeds needs the feature `llm`, unless it
    /// has an ONNX export.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &EmbedOptions) -> Result<Self> {
        #[cfg(feature = "llm")]
        if let Some(weights) = super::decoder::gguf(repository, options)? {
            return Self::from_gguf(gpu, &weights, options);
        }
        if let Some(kind @ (ModelKind::ImageClassifier | ModelKind::Transcriber)) = ModelKind::of(repository)? {
            return Err(kind.refusal(ModelKind::Embedder));
        }
        let (settings, mut origin) = Settings::of(repository, options.pooling)?;
        let mut tokenizer = TextTokenizer::from_repository(repository)?;
        let body = Body::load(gpu, repository, &settings, options, tokenizer.padding)?;
        let (most_tokens, is_pooled) = match &body {
            Body::Encoder(own) => (own.most_tokens, POOLED.contains(&own.output.as_str())),
            #[cfg(feature = "llm")]
            Body::Decoder(model) => (model.context(), false),
        };
        tokenizer.most_tokens = settings.most_tokens.unwrap_or(tokenizer.most_tokens).min(most_tokens);
        tokenizer.lowercases = settings.lowercases;
        if let Some(origin) = &settings.out_of_reach {
            log::warn!(
                "{origin} may have a prompt or a shorter length limit for this model, but the hub cannot be asked"
            );
        }
        let mut sources = Vec::from_iter([repository].into_iter().chain(&mut origin));
        let head =
            settings.head.iter().filter(|_| !is_pooled).map(|own| own.load(&mut sources)).collect::<Result<_>>()?;
        Self::new(gpu, tokenizer, settings, body, head, options)
    }

    pub(super) fn new(
        gpu: &Gpu,
        tokenizer: TextTokenizer,
        settings: Settings,
        body: Body,
        head: Vec<Module>,
        options: &EmbedOptions,
    ) -> Result<Self> {
        let pooling = pooling_session(gpu, &settings, head);
        let mut embedder = Self { tokenizer, settings, body, pooling, prefix: String::new(), watch: Watch::default() };
        match options.prompt.clone().or(embedder.settings.default_prompt.clone().map(Prompt::Named)) {
            Some(Prompt::Named(name)) => embedder.set_prompt_name(&name)?,
            Some(Prompt::Text(prefix)) => embedder.set_prefix(prefix),
            None => {}
        }
        Ok(embedder)
    }

    /// What is put before each text.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Puts this before each text from now on.
    pub fn set_prefix(&mut self, prefix: impl Into<String>) {
        self.prefix = prefix.into();
    }

    /// Puts one of the model's own prompts before each text from now on. Many have one for queries and another for documents.
    pub fn set_prompt_name(&mut self, name: &str) -> Result<()> {
        let names = Vec::from_iter(self.settings.prompts.keys());
        let unknown =
            || Error::input("prompt name", format!("the model has no prompt {name:?}. Its prompts are {names:?}"));
        self.prefix = self.settings.prompts.get(name).ok_or_else(unknown)?.clone();
        Ok(())
    }

    /// Lets another thread stop the calls that follow, between two batches. They then give
    /// [`Error::Cancelled`](crate::Error::Cancelled), until it has a new switch.
    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.watch.cancel = cancel.clone();
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled, and between batches.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        let listener = self.watch.share(listener);
        match &mut self.body {
            Body::Encoder(encoder) => encoder.session.on_progress(listener),
            #[cfg(feature = "llm")]
            Body::Decoder(model) => model.on_progress(listener),
        }
    }

    /// An embedding for each text.
    #[cfg(not(target_family = "wasm"))]
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        crate::block_on(self.embed_async(texts))
    }

    /// An embedding for each text.
    pub async fn embed_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        let prefixed = Vec::from_iter(texts.iter().map(|text| format!("{}{}", self.prefix, text.as_ref())));
        let texts = self.tokenizer.each(&prefixed, TextTokenizer::encode).await?;
        let empty = |own: &Tokens| Embedding { vector: Vec::new(), tokens: own.ids.len(), dropped_tokens: own.dropped };
        let (mut embeddings, unpooled) = (Vec::from_iter(texts.iter().map(empty)), self.unpooled_tokens()?);
        // A batch is read once the next is under way, so the device does not wait for the host.
        let mut running = None;
        for group in self.watch.each(self.body.groups(&texts, &self.settings), |own| own.texts.len()) {
            let group = group?;
            let hidden = self.body.run(&texts, &group, &self.settings).await?;
            let mask = group.table(0_u32, |text| (0..texts[text].ids.len()).map(|at| u32::from(at >= unpooled)));
            let mask = Tensor::new(group.shape, mask)?.cast(DType::Bool);
            let pooled = self.pooling.queue_async(&[("x", &*hidden), ("mask", &mask)]).await?;
            read(running.replace((group, pooled)), &mut embeddings).await?;
        }
        read(running, &mut embeddings).await.map(|()| embeddings)
    }

    /// How many of each text's first tokens are left out of the pooling: the prefix, and any mark before it.
    fn unpooled_tokens(&self) -> Result<usize> {
        if self.settings.pools_prompt || self.prefix.is_empty() {
            return Ok(0);
        }
        Ok(self.tokenizer.encode(&self.prefix)?.own.end)
    }
}

async fn read(batch: Option<(Group, Queued)>, embeddings: &mut [Embedding]) -> Result<()> {
    let Some((group, pooled)) = batch else { return Ok(()) };
    let vectors = &pooled.wait_async().await?["vectors"];
    for (&text, vector) in group.texts.iter().zip(vectors.as_slice()?.chunks(vectors.shape()[1].max(1))) {
        embeddings[text].vector = vector.to_vec();
    }
    Ok(())
}

/// From the model's output `x`, and the `mask` of the tokens to pool, to `vectors` of length 1.
fn pooling_session(gpu: &Gpu, settings: &Settings, head: Vec<Module>) -> Session {
    let (poolings, truncate_dim) = (settings.poolings.clone(), settings.truncate_dim.unwrap_or(usize::MAX));
    gpu.compile_source(move |request| {
        let g = Graph::new();
        let x = g.input("x", request.dtype("x")?, request.shape("x")?).cast(DType::F32);
        let mask = g.input("mask", DType::Bool, request.shape("mask")?).unsqueeze(-1);
        let pooled =
            if x.shape().len() == 2 { x } else { g.concat(1, poolings.iter().map(|pooling| pooling.apply(x, mask))) };
        let whole = head.iter().try_fold(pooled, |x, module| module.forward(x))?;
        g.output("vectors", normalized(whole.slice(1, ..whole.dim(1).min(truncate_dim))));
        Ok(g)
    })
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}
