//! Sentences to vectors.

use std::fmt;

use tokenizers::Encoding;

use super::encoder::TextEncoder;
use super::options::{EmbedOptions, Prompt};
use super::output::{self, SCORES, not_an_embedding};
use super::settings::Settings;
use crate::models::tokenizer_json;
use crate::{DType, Dim, Error, Gpu, Graph, Input, Progress, Repository, Result, Session, Tensor, unblock};

const TOKENS_IN_A_BATCH: usize = 4096;
/// This much padding is not worth another run, with its own plan.
const FREE_PADDING: usize = 64;

/// A sentence encoder: a tokenizer, an ONNX model, and the pooling, prompts and limit that its repository names.
///
/// An export on the hub that lacks those takes them from the model that it was exported from. A text's vector does
/// not depend on the texts that are embedded with it.
///
/// ```no_run
/// use tilewright::{Embedder, Gpu, Repository};
///
/// let mut repository = Repository::new("Xenova/all-MiniLM-L6-v2");
/// let mut embedder = Embedder::from_repository(&Gpu::new()?, &mut repository, &Default::default())?;
/// let [cat, kitten] = &embedder.embed(&["A cat sleeps.", "A kitten naps."])?[..] else { unreachable!() };
/// let likeness: f32 = cat.vector.iter().zip(&kitten.vector).map(|(a, b)| a * b).sum();
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Embedder {
    encoder: TextEncoder,
    settings: Settings,
    padding: u32,
    model: Session,
    output: String,
    pooling: Session,
    prefix: String,
    batching: Batching,
}

/// Which texts can share a run without changing each other's vectors.
#[derive(Clone, Copy)]
enum Batching {
    Padded,
    /// With no attention mask, padding would be read as text.
    OfOneLength,
    /// Dynamic quantisation finds one scale for a whole batch.
    Alone,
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
    /// Reads a repository's `tokenizer.json`, settings and model.
    pub fn from_repository(gpu: &Gpu, repository: &mut Repository, options: &EmbedOptions) -> Result<Self> {
        let settings = Settings::of(repository, options.pooling)?;
        let file = repository.open("tokenizer.json")?;
        // This comes last: it is a long download, and a cache that has it counts as whole.
        let onnx = if let Some(file) = &options.file { repository.onnx_file(file) } else { repository.onnx() }?;
        let mut tokenizer = tokenizer_json::parse(&file.json()?).map_err(|reason| Error::file(file.path(), reason))?;
        let padding =
            tokenizer.get_padding().map(|padding| padding.pad_id).or(tokenizer.token_to_id("<pad>")).unwrap_or(0);
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| Error::file(file.path(), error))?;

        let has_prompt = options.prompt.is_some() || !settings.prompts.is_empty();
        let prefers_tokens = options.pooling.is_some() || has_prompt && !settings.pools_prompt;
        let output = output::choose(onnx.outputs(), &settings, prefers_tokens)?;
        if settings.poolings.is_empty() && output.shape.as_ref().is_some_and(|shape| shape.len() == 3) {
            return Err(no_pooling(&settings));
        }
        if let Some(origin) = &settings.out_of_reach {
            log::warn!(
                "{origin} may have a prompt or a shorter length limit for this model, but the hub cannot be asked"
            );
        }
        let batching = match onnx.inputs().iter().any(|input| input.name == "attention_mask") {
            _ if onnx.operators().any(|(name, _)| name.contains("DynamicQuantize")) => Batching::Alone,
            true => Batching::Padded,
            false => Batching::OfOneLength,
        };
        let (model, pooling) = (gpu.load_with(&onnx, &options.load)?, pooling_session(gpu, &settings));
        let (output, prefix) = (output.name.clone(), String::new());
        let most_tokens = settings.most_tokens.min(fixed(&model, 1).unwrap_or(usize::MAX));
        let encoder = TextEncoder { tokenizer: tokenizer.into(), lowercases: settings.lowercases, most_tokens };
        let mut embedder = Self { encoder, settings, padding, model, output, pooling, prefix, batching };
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
        self.model.on_progress(listener);
    }

    /// An embedding for each text.
    #[cfg(not(target_family = "wasm"))]
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        crate::block_on(self.embed_async(texts))
    }

    /// An embedding for each text.
    pub async fn embed_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        let prefixed = Vec::from_iter(texts.iter().map(|text| format!("{}{}", self.prefix, text.as_ref())));
        let encoder = self.encoder.clone();
        let encode = move |text: &String| {
            let (encoding, dropped_tokens) = encoder.encode(text)?;
            let embedding = Embedding { vector: Vec::new(), tokens: encoding.len(), dropped_tokens };
            Ok((encoding, embedding))
        };
        let (encodings, mut embeddings): (Vec<Encoding>, Vec<Embedding>) =
            unblock(async move || prefixed.iter().map(encode).collect::<Result<_>>()).await?;
        let (fixed_rows, fixed_length) = (fixed(&self.model, 0), fixed(&self.model, 1));
        // Texts of about one length go together, so that little is padding.
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(|&text| std::cmp::Reverse(encodings[text].len()));
        let mut rest = &order[..];
        while let Some(&longest) = rest.first() {
            let length = fixed_length.unwrap_or(encodings[longest].len().max(1));
            let lengths = rest.iter().map(|&text| fixed_length.unwrap_or(encodings[text].len()));
            let count = match (self.batching, fixed_rows) {
                (Batching::Alone, _) => 1,
                (Batching::OfOneLength, rows) => {
                    lengths.take_while(|&own| own == length).take(rows.unwrap_or(TOKENS_IN_A_BATCH / length)).count()
                }
                (Batching::Padded, rows) => rows.unwrap_or_else(|| batch_size(length, lengths)),
            };
            let (rows, batch) = (fixed_rows.unwrap_or(count).max(1), rest.split_off(..count.clamp(1, rest.len())));
            let batch = batch.unwrap_or_default();
            let vectors =
                self.run(&batch.iter().map(|&text| &encodings[text]).collect::<Vec<_>>(), rows, length).await?;
            for (&text, vector) in batch.iter().zip(vectors.as_slice()?.chunks(vectors.shape()[1].max(1))) {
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
        let (prefix, _) = self.encoder.encode(&self.prefix)?;
        Ok(prefix.get_special_tokens_mask().iter().rposition(|&is_mark| is_mark == 0).map_or(0, |last| last + 1))
    }

    async fn run(&mut self, batch: &[&Encoding], rows: usize, length: usize) -> Result<Tensor> {
        let table = |entry: &dyn Fn(&Encoding, usize) -> u32, padding: u32| {
            let own = |index: usize| {
                batch
                    .get(index / length)
                    .filter(|text| index % length < text.len())
                    .map(|text| entry(text, index % length))
            };
            Tensor::new(
                [rows, length],
                (0..rows * length).map(|index| own(index).unwrap_or(padding)).collect::<Vec<_>>(),
            )
        };
        let (unpooled, mut inputs) = (self.unpooled_tokens()?, Vec::new());
        let mask = table(&|_, at| u32::from(at >= unpooled), 0)?;
        for input in self.model.inputs() {
            let tensor = match input.name.as_str() {
                "input_ids" => table(&|text, at| text.get_ids()[at], self.padding)?,
                "token_type_ids" => table(&|text, at| text.get_type_ids()[at], 0)?,
                "position_ids" => table(&|_, at| at as u32, 0)?,
                "attention_mask" => table(&|_, _| 1, 0)?,
                other => {
                    return Err(Error::input(
                        other,
                        "the model takes it, but a sentence encoder is given only its tokens",
                    ));
                }
            };
            inputs.push((input.name.clone(), tensor.cast(input.dtype.unwrap_or(DType::I64))));
        }
        let inputs: Vec<(&str, &dyn Input)> =
            inputs.iter().map(|(name, tensor)| (name.as_str(), tensor as _)).collect();
        let hidden = &self.model.run_on_device_async(&inputs).await?[self.output.as_str()];
        match *hidden.shape() {
            [_, 1] | [_, _, 1] => return Err(not_an_embedding(&self.output, SCORES)),
            [_, _, _] if self.settings.poolings.is_empty() => return Err(no_pooling(&self.settings)),
            [own, _] | [own, _, _] if own == rows => {}
            ref shape => {
                let reason = format!("its shape is {shape:?}, so it is not a vector for each text or token");
                return Err(not_an_embedding(&self.output, &reason));
            }
        }
        Ok(self.pooling.run_async(&[("x", hidden), ("mask", &mask.cast(DType::Bool))]).await?["vectors"].clone())
    }
}

/// The size of an axis of a model's inputs, if it takes only one.
fn fixed(model: &Session, axis: usize) -> Option<usize> {
    match model.inputs().first()?.shape.as_ref()?.get(axis)? {
        Dim::Fixed(size) => Some(*size),
        _ => None,
    }
}

/// How many texts of these descending lengths to pad to `length` together. None is made over twice as long, unless that is free.
fn batch_size(length: usize, lengths: impl Iterator<Item = usize>) -> usize {
    lengths.take(TOKENS_IN_A_BATCH / length).take_while(|&own| length - own <= own.max(FREE_PADDING)).count()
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
fn pooling_session(gpu: &Gpu, settings: &Settings) -> Session {
    let (poolings, truncate_dim) = (settings.poolings.clone(), settings.truncate_dim.unwrap_or(usize::MAX));
    gpu.compile_source(move |request| {
        let g = Graph::new();
        let x = g.input("x", request.dtype("x")?, request.shape("x")?).cast(DType::F32);
        let mask = g.input("mask", DType::Bool, request.shape("mask")?).unsqueeze(-1);
        let pooled =
            if x.shape().len() == 2 { x } else { g.concat(1, poolings.iter().map(|pooling| pooling.apply(x, mask))) };
        let kept = pooled.slice(1, ..pooled.dim(1).min(truncate_dim));
        g.output("vectors", kept / (kept * kept).sum(1).sqrt().maximum(1e-12).unsqueeze(1));
        Ok(g)
    })
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("model", &self.model).finish_non_exhaustive()
    }
}

#[test]
fn a_long_text_does_not_pad_short_ones() {
    let size = |lengths: &[usize]| batch_size(lengths[0], lengths.iter().copied());
    assert_eq!([size(&[512, 256, 255, 9]), size(&[66, 20, 2, 1]), size(&[512; 9])], [2, 3, 8]);
}
