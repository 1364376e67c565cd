//! A language model on a device, with one conversation.

use std::fmt;
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::conversation::Conversation;
use super::engine::Engine;
use super::options::{GenerateOptions, LanguageOptions, Sampling};
use super::pass::Wanted;
use crate::models::tokenizer::Tokenizer;
use crate::{Check, Error, Gpu, Plan, Profile, Progress, Result, Tensor};

/// A row of logits is large, so fewer tokens are read at a time where each has one.
const LOGITS_CHUNK: usize = 128;

/// A language model, with its cache.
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
    pub(super) engine: Engine,
    pub(super) conversation: Conversation,
}

impl LanguageModel {
    /// Loads a GGUF file, a folder or a name on the hub, with the default options.
    pub fn open(gpu: &Gpu, model: impl AsRef<Path>) -> Result<Self> {
        Self::new(gpu, &Checkpoint::open(model)?, &LanguageOptions::default())
    }

    /// Loads a checkpoint. Its weights are uploaded by the first run, or by a [warm-up](Self::warm_up).
    pub fn new(gpu: &Gpu, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Self> {
        let engine = Engine::new(gpu, checkpoint, options)?;
        Ok(Self { checkpoint: checkpoint.clone(), conversation: Conversation::new(gpu, engine.rules), engine })
    }

    /// The checkpoint's tokenizer, or why it has none.
    pub fn tokenizer(&self) -> Result<&Tokenizer> {
        self.checkpoint.tokenizer()
    }

    /// The most tokens in a prompt and its answer.
    pub fn context(&self) -> usize {
        self.engine.rules.context
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.engine.session.on_progress(listener);
    }

    /// Makes the next call read all of its text.
    pub fn clear_cache(&mut self) {
        self.conversation.forget();
    }

    /// Uploads the weights and compiles the pipelines that a generation would start with, and runs nothing.
    /// Gives the plan of one step after the prompt.
    #[cfg(not(target_family = "wasm"))]
    pub fn warm_up(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        crate::block_on(self.warm_up_async(prompt, options))
    }

    /// The async form of [`warm_up`](Self::warm_up).
    pub async fn warm_up_async(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        self.validate(prompt).and(options.validate())?;
        let token = Wanted::Token(self.sampling(options), 0);
        self.engine.with(&mut self.conversation)?.plan(prompt, token).await.cloned()
    }

    /// As [`Session::tune`](crate::Session::tune), for reading a chunk of a prompt and for each token after it. It clears the cache.
    #[cfg(not(target_family = "wasm"))]
    pub fn tune(&mut self) -> Result<crate::Tuning> {
        let text: Vec<u32> =
            (0..self.engine.rules.chunk).map(|place| (place % self.checkpoint.vocabulary_len()) as u32).collect();
        let mut reader = self.engine.with(&mut self.conversation)?;
        let mut tune = |last| crate::block_on(reader.study(&text, last, async |session, inputs| session.tune(inputs)));
        let (mut prefill, decode) = (tune(text.len())?, tune(1)?);
        self.conversation.forget();
        prefill.problems.retain(|problem| decode.problems.iter().all(|later| later.name != problem.name));
        prefill.problems.extend(decode.problems);
        Ok(prefill)
    }

    /// The f32 logits `[last, vocabulary]` that follow each of the `last` tokens of `text`.
    #[cfg(not(target_family = "wasm"))]
    pub fn logits(&mut self, text: &[u32], last: usize) -> Result<Tensor> {
        crate::block_on(self.logits_async(text, last))
    }

    /// The async form of [`logits`](Self::logits).
    pub async fn logits_async(&mut self, text: &[u32], last: usize) -> Result<Tensor> {
        self.validate(text)?;
        let too_many = || Error::input("last", format!("it is {last}, but the text has {} tokens", text.len()));
        let first = text.len().checked_sub(last).ok_or_else(too_many)?;
        let (vocabulary, mut logits) = (self.checkpoint.vocabulary_len(), Vec::<f32>::new());
        if last.saturating_mul(vocabulary) > i32::MAX as usize {
            let reason = format!("shape [{last}, {vocabulary}] is past the limit of {} elements", i32::MAX);
            return Err(Error::input("last", reason));
        }
        let mut reader = self.engine.with(&mut self.conversation)?;
        reader.read_up_to(text, last).await?;
        while reader.conversation.tokens.len() < text.len() {
            let outputs = reader.read(text, LOGITS_CHUNK, Wanted::Logits).await?;
            let missing = (reader.conversation.tokens.len() - first) * vocabulary - logits.len();
            logits.extend_from_slice(&outputs["logits"].as_slice()?[..missing]);
        }
        match logits.iter().all(|logit| logit.is_finite()) {
            true => Tensor::new([last, vocabulary], logits),
            false => Err(self.conversation.overflow()),
        }
    }

    /// As [`Session::profile`](crate::Session::profile), for the run that reads the `last` tokens of `text` and
    /// chooses the likeliest after them. With 1, that is a step of decoding.
    #[cfg(not(target_family = "wasm"))]
    pub fn profile(&mut self, text: &[u32], last: usize) -> Result<Profile> {
        crate::block_on(self.profile_async(text, last))
    }

    /// The async form of [`profile`](Self::profile).
    pub async fn profile_async(&mut self, text: &[u32], last: usize) -> Result<Profile> {
        self.validate(text)?;
        let mut reader = self.engine.with(&mut self.conversation)?;
        reader.study(text, last, async |session, inputs| session.profile_async(inputs).await).await
    }

    /// As [`Session::check`](crate::Session::check), for the run that [`profile`](Self::profile) times.
    #[cfg(not(target_family = "wasm"))]
    pub fn check(&mut self, text: &[u32], last: usize) -> Result<Check> {
        crate::block_on(self.check_async(text, last))
    }

    /// The async form of [`check`](Self::check).
    pub async fn check_async(&mut self, text: &[u32], last: usize) -> Result<Check> {
        self.validate(text)?;
        let mut reader = self.engine.with(&mut self.conversation)?;
        reader.study(text, last, async |session, inputs| session.check_async(inputs).await).await
    }

    /// What the caller has set, or else what the model's files ask for.
    pub(super) fn sampling(&self, options: &GenerateOptions) -> Sampling {
        options.clone().or(&self.checkpoint.sampling).sampling()
    }

    pub(super) fn validate(&self, text: &[u32]) -> Result<()> {
        let (vocabulary, context, limit) =
            (self.checkpoint.vocabulary_len(), self.engine.rules.context, self.checkpoint.context_limit());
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
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel")
            .field("checkpoint", &self.checkpoint)
            .field("context", &self.engine.rules.context)
            .finish_non_exhaustive()
    }
}
