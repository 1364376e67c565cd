//! Sentences to vectors.

use std::fmt;

use tokenizers::{Encoding, PostProcessor, Tokenizer, TruncationDirection};

use super::settings::{Pooling, Settings};
use crate::error::{Error, Result};
use crate::formats;
use crate::gpu::Gpu;
use crate::graph::{Graph, Value};
use crate::onnx::LoadOptions;
use crate::progress::Progress;
use crate::repository::Repository;
use crate::session::{Input, Session};
use crate::tensor::{DType, Dim, Tensor};

/// The output of a model that does its own pooling.
const POOLED: &str = "sentence_embedding";
const TOKENS_IN_A_BATCH: usize = 4096;
/// This much padding is not worth another run, with its own plan.
const FREE_PADDING: usize = 64;

/// A sentence encoder: a tokenizer, an ONNX model, and the pooling that its repository names, or else the mean.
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
    tokenizer: Tokenizer,
    settings: Settings,
    padding: u32,
    model: Session,
    output: String,
    pooling: Session,
}

/// Which file an [`Embedder`] runs, and how.
#[derive(Clone, Debug, Default)]
pub struct EmbedOptions {
    file: Option<String>,
    load: LoadOptions,
}

impl EmbedOptions {
    /// A file of the repository, in place of its [usual one](Repository::onnx).
    #[must_use]
    pub fn file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// How to run the model.
    #[must_use]
    pub fn load(self, load: LoadOptions) -> Self {
        Self { load, ..self }
    }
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
        let model = if let Some(file) = &options.file { repository.onnx_file(file) } else { repository.onnx() }?;
        let (model, settings) = (gpu.load_with(&model, &options.load)?, Settings::of(repository)?);
        let file = repository.open("tokenizer.json")?;
        let mut tokenizer = formats::tokenizer(&file.json()?).map_err(|reason| file.error(reason))?;
        let padding =
            tokenizer.get_padding().map(|padding| padding.pad_id).or(tokenizer.token_to_id("<pad>")).unwrap_or(0);
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| file.error(error))?;

        let named = |name: &str| model.outputs().iter().find(|output| output.name == name);
        let output = named(POOLED).or(named("last_hidden_state")).unwrap_or(&model.outputs()[0]).name.clone();
        if settings.has_head && output != POOLED {
            let reason = format!(
                "the model has layers beside its encoder and pooling, and the file has no output {POOLED:?} with them"
            );
            return Err(Error::Unsupported { what: "this sentence encoder".into(), reason });
        }
        let poolings = settings.poolings.clone();
        let pooling = gpu.compile_source(move |request| {
            let g = Graph::new();
            let x = g.input("x", request.dtype("x")?, request.shape("x")?).cast(DType::F32);
            let mask = g.input("mask", DType::Bool, request.shape("mask")?).unsqueeze(-1);
            let pooled =
                if x.rank() == 2 { x } else { g.concat(1, poolings.iter().map(|&pooling| pool(pooling, x, mask))) };
            g.output("vectors", pooled / (pooled * pooled).sum(1).sqrt().maximum(1e-12).unsqueeze(1));
            Ok(g)
        });
        Ok(Self { tokenizer, settings, padding, model, output, pooling })
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.model.on_progress(listener);
    }

    /// An embedding for each text.
    #[cfg(not(target_family = "wasm"))]
    pub fn embed(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        pollster::block_on(self.embed_async(texts))
    }

    /// An embedding for each text.
    pub async fn embed_async(&mut self, texts: &[impl AsRef<str>]) -> Result<Vec<Embedding>> {
        let (encodings, mut embeddings): (Vec<Encoding>, Vec<Embedding>) =
            texts.iter().map(|text| self.encode(text.as_ref())).collect::<Result<_>>()?;
        // Texts of about one length go together, so that little is padding.
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(|&text| std::cmp::Reverse(encodings[text].len()));
        let mut rest = &order[..];
        while let Some(&longest) = rest.first() {
            let length = self.fixed(1).unwrap_or(encodings[longest].len().max(1));
            let lengths = rest.iter().map(|&text| self.fixed(1).unwrap_or(encodings[text].len()));
            let rows = self.fixed(0).unwrap_or_else(|| batch_size(length, lengths)).max(1);
            let batch = rest.split_off(..rows.min(rest.len())).unwrap_or_default();
            let vectors =
                self.run(&batch.iter().map(|&text| &encodings[text]).collect::<Vec<_>>(), rows, length).await?;
            for (&text, vector) in batch.iter().zip(vectors.as_slice()?.chunks(vectors.shape()[1].max(1))) {
                embeddings[text].vector = vector.to_vec();
            }
        }
        Ok(embeddings)
    }

    /// The size of an axis of the inputs, if the model takes only one.
    fn fixed(&self, axis: usize) -> Option<usize> {
        match self.model.inputs().first()?.shape.as_ref()?.get(axis)? {
            Dim::Fixed(size) => Some(*size),
            _ => None,
        }
    }

    fn encode(&self, text: &str) -> Result<(Encoding, Embedding)> {
        let failed = |error| Error::input("text", format!("the tokenizer refuses it: {error}"));
        let text = if self.settings.lowercases { text.to_lowercase() } else { text.to_owned() };
        let mut encoding = self.tokenizer.encode(text, false).map_err(failed)?;
        let marks = self.tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(false));
        let room = self.settings.most_tokens.min(self.fixed(1).unwrap_or(usize::MAX)).saturating_sub(marks);
        let dropped_tokens = encoding.len().saturating_sub(room);
        encoding.truncate(room, 0, TruncationDirection::Right);
        encoding.take_overflowing();
        let encoding = self.tokenizer.post_process(encoding, None, true).map_err(failed)?;
        let embedding = Embedding { vector: Vec::new(), tokens: encoding.len(), dropped_tokens };
        Ok((encoding, embedding))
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
        let (mask, mut inputs) = (table(&|_, _| 1, 0)?, Vec::new());
        for input in self.model.inputs() {
            let tensor = match input.name.as_str() {
                "input_ids" => table(&|text, at| text.get_ids()[at], self.padding)?,
                "token_type_ids" => table(&|text, at| text.get_type_ids()[at], 0)?,
                "position_ids" => table(&|_, at| at as u32, 0)?,
                "attention_mask" => mask.clone(),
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
        if !matches!(*hidden.shape(), [own, _] | [own, _, _] if own == rows) {
            let reason = format!("its shape is {:?}, so it is not a vector for each text or token", hidden.shape());
            return Err(Error::Unsupported { what: format!("embedding by the output {:?}", self.output), reason });
        }
        Ok(self.pooling.run_async(&[("x", hidden), ("mask", &mask.cast(DType::Bool))]).await?["vectors"].clone())
    }
}

/// How many texts of these descending lengths to pad to `length` together. None is made over twice as long, unless that is free.
fn batch_size(length: usize, lengths: impl Iterator<Item = usize>) -> usize {
    lengths.take(TOKENS_IN_A_BATCH / length).take_while(|&own| length - own <= own.max(FREE_PADDING)).count()
}

/// `x` is `[texts, tokens, depth]`, and `mask` is `[texts, tokens, 1]`.
fn pool<'g>(pooling: Pooling, x: Value<'g>, mask: Value<'g>) -> Value<'g> {
    let (count, sum) = (mask.cast(DType::F32).sum(1).maximum(1.0), |x: Value<'g>| mask.select(x, 0.0).sum(1));
    let places = (x.graph().arange(x.dim(1)) + 1).cast(DType::F32).unsqueeze(-1);
    match pooling {
        Pooling::First => x.at(1, 0),
        Pooling::Max => mask.select(x, f32::MIN).max(1),
        Pooling::Mean => sum(x) / count,
        Pooling::RootMean => sum(x) / count.sqrt(),
        Pooling::WeightedMean => sum(x * places) / sum(places).maximum(1.0),
        Pooling::Last => x.gather_along(1, (count - 1.0).cast(DType::I32).unsqueeze(1)).squeeze(1),
    }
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
