//! A language model on a device, and what its cache holds.

use std::fmt;
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::decoder::{Decoder, turning_table};
use super::layers::{Layer, Packing};
use super::options::{GenerateOptions, LanguageOptions, Sampling};
use super::parameters::Linear;
use super::pass::{self, PADDING, Wanted};
use super::tokenizer::Tokenizer;
use crate::compile::plan::Plan;
use crate::error::{Error, Result};
use crate::runtime::gpu::Gpu;
use crate::runtime::session::{Input, Outputs, Queued, Session};
use crate::support::progress::Progress;
use crate::tensor::{DType, Format, Precision, Tensor};

const USUAL_CONTEXT: usize = 4096;
const USUAL_CHUNK: usize = 512;
/// A row of logits is large, so fewer tokens are read at a time where each has one.
const LOGITS_CHUNK: usize = 128;

/// A language model of the Llama family, with its cache of keys and values.
///
/// Each call is given the whole text. The start that it shares with the last call's is not read again.
///
/// ```no_run
/// use tilewright::{GenerateOptions, Gpu, LanguageModel, Message};
///
/// let mut model = LanguageModel::open(&Gpu::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let prompt = model.tokenizer()?.chat(&[Message::user("Why is the sky blue?")])?;
/// for token in model.generate(&prompt, &GenerateOptions::default())? {
///     print!("{}", token?.text);
/// }
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct LanguageModel {
    pub(super) checkpoint: Checkpoint,
    session: Session,
    context: usize,
    chunk: usize,
    /// The tokens whose keys and values are in the cache.
    cached: Vec<u32>,
}

impl LanguageModel {
    /// Loads a GGUF file, a folder or a name on the hub, with the default options.
    pub fn open(gpu: &Gpu, model: impl AsRef<Path>) -> Result<Self> {
        Self::new(gpu, &Checkpoint::open(model)?, &LanguageOptions::default())
    }

    /// Loads a checkpoint. Its weights are uploaded by the first run, or by a [warm-up](Self::warm_up).
    pub fn new(gpu: &Gpu, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Self> {
        let Checkpoint { config, parameters, .. } = checkpoint;
        let context = options.context.unwrap_or(config.context.min(USUAL_CONTEXT));
        if !(1..=config.context).contains(&context) {
            return Err(Error::input(
                "context",
                format!("this model takes 1 to {} tokens, not {context}", config.context),
            ));
        }
        let refusal = options.quantize.and_then(|wanted| match (wanted, parameters.quantised()) {
            (Format::Q8_0 | Format::Q4_0, own) => own.map(|own| format!("the model has {own} weights already")),
            _ => Some(format!("it must be q8_0 or q4_0, not {wanted}")),
        });
        refusal.map_or(Ok(()), |reason| Err(Error::input("quantize", reason)))?;
        let capacity = pass::capacity(context);
        let most_rows = gpu.capabilities().binding_elements(DType::F32) / (config.shared_heads * config.depth);
        if capacity > most_rows {
            let reason =
                format!("a buffer of this device holds a layer's keys for {}", most_rows.saturating_sub(PADDING));
            return Err(Error::Unsupported { what: format!("a context of {context} tokens"), reason });
        }
        let is_f32 = options.quantize.is_none() && parameters.layers[0].queries.weight.format().is_none();
        let half_precision = options.precision.map_or(!is_f32, |own| own == Precision::F16);
        let packing = Packing { quantize: options.quantize, half_precision };
        let layer = |(index, own)| Layer::new(own, index, config, packing, 2 * capacity <= most_rows);
        let layers = parameters.layers.iter().enumerate().map(layer).collect::<Result<_>>()?;
        let embeddings = packing.for_vocabulary().matrix(&parameters.embeddings)?;
        let head = parameters.head.as_ref().map(|head| packing.for_vocabulary().linear(head)).transpose()?;
        let decoder = Decoder {
            config: config.clone(),
            head: head.unwrap_or(Linear { weight: embeddings.clone(), bias: None }),
            embeddings,
            layers,
            final_norm: parameters.final_norm.clone(),
            turning: Tensor::new([3, 2, config.depth], turning_table(config))?.into(),
            capacity,
            half_precision,
        };
        let session = gpu.compile_source(move |request| pass::graph(&decoder, request));
        let chunk = options.chunk.unwrap_or(USUAL_CHUNK).clamp(1, context);
        Ok(Self { checkpoint: checkpoint.clone(), session, context, chunk, cached: Vec::new() })
    }

    /// The checkpoint's tokenizer, or why it has none.
    pub fn tokenizer(&self) -> Result<&Tokenizer> {
        self.checkpoint.tokenizer()
    }

    /// The most tokens in a prompt and its answer.
    pub fn context(&self) -> usize {
        self.context
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.session.on_progress(listener);
    }

    /// Makes the next call read all of its text.
    pub fn clear_cache(&mut self) {
        self.cached.clear();
    }

    /// Uploads the weights and compiles the pipelines that a generation would start with, and runs nothing.
    /// Gives the plan of one step after the prompt.
    #[cfg(not(target_family = "wasm"))]
    pub fn warm_up(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        pollster::block_on(self.warm_up_async(prompt, options))
    }

    /// The async form of [`warm_up`](Self::warm_up).
    pub async fn warm_up_async(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        self.check(prompt).and(options.validate())?;
        let (token, mut start) =
            (Wanted::Token { sampling: self.sampling(options), seed: 0 }, self.reusable(prompt, 1));
        while start < prompt.len() {
            let end = self.end_of_chunk(start, prompt);
            self.plan(&prompt[..end], start, if end < prompt.len() { Wanted::Nothing } else { token }).await?;
            start = end;
        }
        self.plan(&[prompt, &[0]].concat(), prompt.len(), token).await.cloned()
    }

    /// As [`Session::tune`], for reading a chunk of a prompt and for each token after it. It clears the cache.
    #[cfg(not(target_family = "wasm"))]
    pub fn tune(&mut self) -> Result<crate::Tuning> {
        self.cached.clear();
        let sampling = GenerateOptions::default().temperature(0.0).sampling();
        let text: Vec<u32> = (0..self.chunk).map(|place| (place % self.checkpoint.vocabulary_len()) as u32).collect();
        let mut tune = |text: &[u32], position| {
            let inputs = pass::inputs(text, position, Wanted::Token { sampling, seed: 0 }, self.context)?;
            self.session.tune(&borrowed(&inputs))
        };
        let (mut prefill, decode) = (tune(&text, 0)?, tune(&text, text.len() - 1)?);
        prefill.problems.retain(|problem| decode.problems.iter().all(|later| later.name != problem.name));
        prefill.problems.extend(decode.problems);
        Ok(prefill)
    }

    /// The f32 logits `[last, vocabulary]` that follow each of the `last` tokens of `text`.
    #[cfg(not(target_family = "wasm"))]
    pub fn logits(&mut self, text: &[u32], last: usize) -> Result<Tensor> {
        pollster::block_on(self.logits_async(text, last))
    }

    /// The async form of [`logits`](Self::logits).
    pub async fn logits_async(&mut self, text: &[u32], last: usize) -> Result<Tensor> {
        self.check(text)?;
        let too_many = || Error::input("last", format!("it is {last}, but the text has {} tokens", text.len()));
        let first = text.len().checked_sub(last).ok_or_else(too_many)?;
        let (vocabulary, mut logits) = (self.checkpoint.vocabulary_len(), Vec::<f32>::new());
        crate::tensor::checked_len(&[last, vocabulary]).map_err(|reason| Error::input("last", reason))?;
        self.rewind(text, last);
        while self.cached.len() < first {
            self.run(&text[..self.end_of_chunk(self.cached.len(), &text[..first])], Wanted::Nothing).await?;
        }
        for chunk in text[first..].chunks(self.chunk.min(LOGITS_CHUNK)) {
            let outputs = self.run(&text[..self.cached.len() + chunk.len()], Wanted::Logits).await?;
            logits.extend_from_slice(&outputs["logits"].as_slice()?[..chunk.len() * vocabulary]);
        }
        match logits.iter().all(|logit| logit.is_finite()) {
            true => Tensor::new([last, vocabulary], logits),
            false => Err(self.overflow()),
        }
    }

    /// What the caller has set, or else what the model's files ask for.
    pub(super) fn sampling(&self, options: &GenerateOptions) -> Sampling {
        options.clone().or(&self.checkpoint.sampling).sampling()
    }

    pub(super) fn check(&self, text: &[u32]) -> Result<()> {
        let (vocabulary, context, limit) =
            (self.checkpoint.vocabulary_len(), self.context, self.checkpoint.context_limit());
        let reason = match (text.len(), text.iter().find(|&&id| id as usize >= vocabulary)) {
            (0, _) => "it is empty".to_owned(),
            (len, _) if len > limit => format!("its {len} tokens are past the model's limit of {limit}"),
            (len, _) if len > context => {
                format!("its {len} tokens are past the context of {context}. The model's limit is {limit}")
            }
            (_, Some(id)) => format!("it has the token {id}, but the model has only {vocabulary}"),
            _ => return Ok(()),
        };
        Err(Error::input("prompt", reason))
    }

    /// How many tokens of `text` are in the cache, short of the `last` that must be read again.
    fn reusable(&self, text: &[u32], last: usize) -> usize {
        self.cached.iter().zip(&text[..text.len() - last]).take_while(|(own, other)| own == other).count()
    }

    /// Forgets all but the [reusable](Self::reusable) tokens, and gives their number.
    pub(super) fn rewind(&mut self, text: &[u32], last: usize) -> usize {
        if self.session.pool.state_fault.check().is_err() {
            self.session.reset_state();
            self.cached.clear();
        }
        self.cached.truncate(self.reusable(text, last));
        self.cached.len()
    }

    fn end_of_chunk(&self, start: usize, text: &[u32]) -> usize {
        text.len().min(start + self.chunk)
    }

    /// Reads one more chunk of `text`. If that is the last, it is only queued, with the choice of the next token.
    pub(super) async fn advance(&mut self, text: &[u32], token: Wanted) -> Result<Option<Queued>> {
        let end = self.end_of_chunk(self.cached.len(), text);
        if end < text.len() {
            return self.run(&text[..end], Wanted::Nothing).await.map(|_| None);
        }
        let inputs = pass::inputs(text, self.cached.len(), token, self.context)?;
        self.session.queue(&borrowed(&inputs)).await.map(Some)
    }

    /// Queues the reading of the token that `last` chooses after `text`, before the host knows which that is.
    pub(super) async fn advance_after(&mut self, text: &[u32], last: &Queued, token: Wanted) -> Result<Queued> {
        let inputs = pass::inputs(&[text, &[0]].concat(), text.len(), token, self.context)?;
        let mut inputs = borrowed(&inputs);
        inputs.iter_mut().filter(|(name, _)| *name == "tokens").for_each(|(_, tokens)| *tokens = &last.output);
        self.session.queue(&inputs).await
    }

    /// Waits for the token after `text`.
    pub(super) async fn collect(&mut self, text: &[u32], queued: Queued) -> Result<u32> {
        let token = self.session.collect(queued).await?;
        self.cached.extend_from_slice(&text[self.cached.len()..]);
        u32::try_from(token).map_err(|_| self.overflow())
    }

    /// One token's overflow spoils the keys of those that were read with it, so none is kept.
    fn overflow(&mut self) -> Error {
        let node = format!("the logits after {} tokens", std::mem::take(&mut self.cached).len());
        let reason = "they are not finite. The weights are damaged, or the model needs f32 precision".into();
        Error::Data { node, reason }
    }

    async fn plan(&mut self, text: &[u32], position: usize, wanted: Wanted) -> Result<&Plan> {
        let inputs = pass::inputs(text, position, wanted, self.context)?;
        self.session.plan_async(&borrowed(&inputs)).await
    }

    /// Reads the tokens of `text` that follow the cached ones.
    async fn run(&mut self, text: &[u32], wanted: Wanted) -> Result<Outputs> {
        let inputs = pass::inputs(text, self.cached.len(), wanted, self.context)?;
        let outputs = self.session.run_async(&borrowed(&inputs)).await?;
        self.cached.extend_from_slice(&text[self.cached.len()..]);
        Ok(outputs)
    }
}

fn borrowed<'a>(inputs: &'a [(&'static str, Tensor)]) -> Vec<(&'a str, &'a dyn Input)> {
    inputs.iter().map(|(name, tensor)| (*name, tensor as _)).collect()
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel")
            .field("checkpoint", &self.checkpoint)
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
