//! Sentences to vectors.

use std::fmt;
use std::path::Path;

use super::head::{Module, normalized};
use super::options::{EmbedOptions, Prompt};
use super::output::{self, POOLED, SCORES, not_an_embedding};
use super::settings::Settings;
use crate::models::encoders::Head;
use crate::models::kind::ModelKind;
use crate::models::text::{Encoder, TextTokenizer, Tokens};
use crate::{DType, DeviceTensor, Error, Gpu, Graph, Progress, Repository, Result, Session, Tensor, unblock};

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
    encoder: Encoder,
    output: String,
    pooling: Session,
    prefix: String,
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
    /// Loads a folder or a name on the hub, with the usual options.
    pub fn open(gpu: &Gpu, folder_or_name: impl AsRef<Path>) -> Result<Self> {
        Self::from_repository(gpu, &mut Repository::new(folder_or_name), &EmbedOptions::default())
    }

    /// Reads a repository's tokenizer, settings and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &EmbedOptions) -> Result<Self> {
        let (settings, mut origin) = Settings::of(repository, options.pooling)?;
        let mut tokenizer = TextTokenizer::from_repository(repository)?;
        // An export may have left its head behind, so only its outputs tell.
        if !Encoder::is_export(repository, &options.encoder)? {
            match ModelKind::of(repository)? {
                Some(kind) if kind != ModelKind::Embedder => return Err(kind.refusal(ModelKind::Embedder)),
                _ if settings.poolings.is_empty() => return Err(no_pooling(&settings)),
                _ => {}
            }
        }
        let encoder = Encoder::load(gpu, repository, &options.encoder, Head::None, tokenizer.padding)?;
        tokenizer.most_tokens = settings.most_tokens.unwrap_or(tokenizer.most_tokens).min(encoder.most_tokens);
        tokenizer.lowercases = settings.lowercases;

        let mut output = Head::None.output().to_owned();
        if encoder.is_export {
            let has_prompt = options.prompt.is_some() || !settings.prompts.is_empty();
            let prefers_tokens = options.pooling.is_some() || has_prompt && !settings.pools_prompt;
            let chosen = output::choose(encoder.session.outputs(), &settings, prefers_tokens)?;
            if settings.poolings.is_empty() && chosen.shape.as_ref().is_some_and(|shape| shape.len() == 3) {
                return Err(no_pooling(&settings));
            }
            output.clone_from(&chosen.name);
        }
        if let Some(origin) = &settings.out_of_reach {
            log::warn!(
                "{origin} may have a prompt or a shorter length limit for this model, but the hub cannot be asked"
            );
        }
        let mut sources = Vec::from_iter([repository].into_iter().chain(&mut origin));
        let missing = settings.head.iter().filter(|_| !POOLED.contains(&output.as_str()));
        let pooling =
            pooling_session(gpu, &settings, missing.map(|own| own.load(&mut sources)).collect::<Result<_>>()?);
        let mut embedder = Self { tokenizer, settings, encoder, output, pooling, prefix: String::new() };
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

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.encoder.session.on_progress(listener);
    }

    /// An embedding for each text.
    #[cfg(not(target_family = "wasm"))]
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        crate::block_on(self.embed_async(texts))
    }

    /// An embedding for each text.
    pub async fn embed_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        let prefixed = Vec::from_iter(texts.iter().map(|text| format!("{}{}", self.prefix, text.as_ref())));
        let tokenizer = self.tokenizer.clone();
        let texts: Vec<Tokens> =
            unblock(async move || prefixed.iter().map(|own| tokenizer.encode(own)).collect::<Result<_>>()).await?;
        let empty = |own: &Tokens| Embedding { vector: Vec::new(), tokens: own.ids.len(), dropped_tokens: own.dropped };
        let (mut embeddings, unpooled) = (Vec::from_iter(texts.iter().map(empty)), self.unpooled_tokens()?);
        for group in self.encoder.groups(&texts) {
            let hidden = self.encoder.run(&texts, &group, &self.output).await?;
            self.check_shape(&hidden, group.shape[0])?;
            let mask = group.table(0_u32, |text| (0..texts[text].ids.len()).map(|at| u32::from(at >= unpooled)));
            let mask = Tensor::new(group.shape, mask)?.cast(DType::Bool);
            let vectors = &self.pooling.run_async(&[("x", &hidden), ("mask", &mask)]).await?["vectors"];
            for (&text, vector) in group.texts.iter().zip(vectors.as_slice()?.chunks(vectors.shape()[1].max(1))) {
                embeddings[text].vector = vector.to_vec();
            }
        }
        Ok(embeddings)
    }

    /// How many of each text's first tokens are left out of the pooling: the prefix, and any mark before it.
    fn unpooled_tokens(&self) -> Result<usize> {
        if self.settings.pools_prompt || self.prefix.is_empty() {
            return Ok(0);
        }
        Ok(self.tokenizer.encode(&self.prefix)?.own.end)
    }

    fn check_shape(&self, hidden: &DeviceTensor, rows: usize) -> Result<()> {
        match *hidden.shape() {
            [_, 1] | [_, _, 1] => Err(not_an_embedding(&self.output, SCORES)),
            [_, _, _] if self.settings.poolings.is_empty() => Err(no_pooling(&self.settings)),
            [own, _] | [own, _, _] if own == rows => Ok(()),
            ref shape => {
                let reason = format!("its shape is {shape:?}, so it is not a vector for each text or token");
                Err(not_an_embedding(&self.output, &reason))
            }
        }
    }
}

fn no_pooling(settings: &Settings) -> Error {
    let remedy = match &settings.out_of_reach {
        Some(origin) => format!(
            "Those of {origin} may, but they are not cached and the hub cannot be asked. Load it once online, or give"
        ),
        None => "Its card may. Give".into(),
    };
    let options =
        "--pooling mean|first|last, or in Rust `EmbedOptions::pooling`, or in JavaScript the option `pooling`";
    Error::input(
        "pooling",
        format!("the model's files do not say how its tokens' vectors become one. {remedy} {options}"),
    )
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
        f.debug_struct("Embedder").field("model", &self.encoder.session).finish_non_exhaustive()
    }
}
