//! A language model on a device, with one conversation.

use std::fmt;
use std::path::Path;

use super::engine::Engine;
use super::pass::Wanted;
use super::reader::Reader;
use super::{Checkpoint, Conversation, GenerateOptions, Generation, Job, LanguageOptions};
use crate::models::chat::Chat;
use crate::models::lora::Lora;
use crate::models::tokenizer::Tokenizer;
use crate::{Check, Error, Gpu, Group, Plan, Profile, Progress, Result, Tensor};

/// A row of logits is large, so fewer tokens are read at a time where each has one.
const LOGITS_CHUNK: usize = 128;

/// A language model on a device. For chats, make a [`conversation`](Self::conversation) for each.
///
/// It also has a cache of its own. Each call is given the whole text, and the start that it shares with the last call's is
/// not read again.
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
    pub(super) conversation: Conversation,
}

impl LanguageModel {
    /// Loads a GGUF file, a folder or a name on the hub, with the default options.
    pub fn open(gpu: &Gpu, model: impl AsRef<Path>) -> Result<Self> {
        Self::new(gpu, &Checkpoint::open(model)?, &LanguageOptions::default())
    }

    /// Loads a checkpoint. Its weights are uploaded by the first run, or by a [warm-up](Self::warm_up).
    pub fn new(gpu: &Gpu, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Self> {
        Self::split(&gpu.into(), checkpoint, options)
    }

    /// The same, with its layers shared among the members of a group. Each holds the weights and the cache of its own.
    ///
    /// [`Checkpoint::split`] says how. A device's room is its [budget](crate::GpuOptions::memory_budget), or else its memory.
    pub fn split(group: &Group, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Self> {
        Ok(Self { conversation: Conversation::new(&Engine::new(group, checkpoint, options)?) })
    }

    /// The same model with a LoRA, in place of any that this one has. Both share their weights and can be used in turn, so
    /// only the adapter is uploaded.
    pub fn with_lora(&self, lora: &Lora) -> Result<Self> {
        Ok(Self { conversation: Conversation::new(&self.conversation.engine.with_lora(lora)?) })
    }

    /// A new one, with no messages and an empty cache.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(&self.conversation.engine)
    }

    /// The tokens that follow `prompt`, which a [`Tokenizer`] makes of a text or a chat.
    pub fn generate(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Generation<'_>> {
        self.conversation.generate(prompt, options)
    }

    /// The same, as work for a [`Batch`](crate::Batch).
    pub fn job(&self, prompt: &[u32], options: &GenerateOptions) -> Result<Job> {
        Job::new(&self.conversation.engine, prompt.to_vec(), None, options)
    }

    /// The same, for a text that is [encoded](Tokenizer::encode) with no template.
    pub fn text_job(&self, text: &str, options: &GenerateOptions) -> Result<Job> {
        self.tokenizer()?.check_length(text, self.context())?;
        self.job(&self.tokenizer()?.encode(text)?, options)
    }

    /// A [reply](Conversation::reply) to a chat, as work for a [`Batch`](crate::Batch).
    pub fn chat_job(&self, chat: &Chat, options: &GenerateOptions) -> Result<Job> {
        Job::of_chat(&self.conversation.engine, chat.clone(), options)
    }

    /// What it was loaded from.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.conversation.engine.checkpoint
    }

    /// The checkpoint's tokenizer, or why it has none.
    pub fn tokenizer(&self) -> Result<&Tokenizer> {
        self.checkpoint().tokenizer()
    }

    /// The most tokens in a prompt and its answer.
    pub fn context(&self) -> usize {
        self.conversation.sequence.rules.context
    }

    /// Calls `listener` while weights are uploaded and pipelines are compiled.
    pub fn on_progress(&mut self, listener: impl FnMut(Progress) + Send + 'static) {
        self.conversation.engine.on_progress(Box::new(listener));
    }

    /// Makes the next call read all of its text.
    pub fn clear_cache(&mut self) {
        self.conversation.sequence.forget();
    }

    /// Uploads the weights and compiles the pipelines that a generation would start with, and runs nothing.
    /// Gives the plan of one step after the prompt, on the last device if it has several.
    #[cfg(not(target_family = "wasm"))]
    pub fn warm_up(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        crate::block_on(self.warm_up_async(prompt, options))
    }

    /// The async form of [`warm_up`](Self::warm_up).
    pub async fn warm_up_async(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        self.conversation.warm_up_async(prompt, options).await
    }

    /// As [`Session::tune`](crate::Session::tune), for reading a chunk of a prompt and for each token after it. It clears the cache.
    #[cfg(not(target_family = "wasm"))]
    pub fn tune(&mut self) -> Result<crate::Tuning> {
        let text: Vec<u32> = (0..self.conversation.sequence.rules.chunk)
            .map(|place| (place % self.checkpoint().vocabulary_len()) as u32)
            .collect();
        let mut reader = crate::block_on(self.reader(&text))?;
        let mut tune = |last| crate::block_on(reader.study(&text, last, async |session, inputs| session.tune(inputs)));
        let mut all = [tune(text.len())?, tune(1)?].concat().into_iter();
        reader.sequence.forget();
        let mut first = all.next().expect("there is a stage");
        for later in all {
            first.problems.retain(|problem| later.problems.iter().all(|own| own.name != problem.name));
            first.problems.extend(later.problems);
        }
        Ok(first)
    }

    /// The f32 logits `[last, vocabulary]` that follow each of the `last` tokens of `text`.
    #[cfg(not(target_family = "wasm"))]
    pub fn logits(&mut self, text: &[u32], last: usize) -> Result<Tensor> {
        crate::block_on(self.logits_async(text, last))
    }

    /// The async form of [`logits`](Self::logits).
    pub async fn logits_async(&mut self, text: &[u32], last: usize) -> Result<Tensor> {
        let (vocabulary, mut logits) = (self.checkpoint().output_len(), Vec::<f32>::new());
        let chunk = if self.checkpoint().embeds { usize::MAX } else { LOGITS_CHUNK };
        let mut reader = self.reader(text).await?;
        let too_many = || Error::input("last", format!("it is {last}, but the text has {} tokens", text.len()));
        let first = text.len().checked_sub(last).ok_or_else(too_many)?;
        if last.saturating_mul(vocabulary) > i32::MAX as usize {
            let reason = format!("shape [{last}, {vocabulary}] is past the limit of {} elements", i32::MAX);
            return Err(Error::input("last", reason));
        }
        reader.read_up_to(text, last).await?;
        while reader.sequence.tokens.len() < text.len() {
            let outputs = reader.read(text, chunk, Wanted::Logits).await?;
            let missing = (reader.sequence.tokens.len() - first) * vocabulary - logits.len();
            logits.extend_from_slice(&outputs["logits"].as_slice()?[..missing]);
        }
        match logits.iter().all(|logit| logit.is_finite()) {
            true => Tensor::new([last, vocabulary], logits),
            false => Err(reader.sequence.overflow()),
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
        let all = self
            .reader(text)
            .await?
            .study(text, last, async |session, inputs| session.profile_async(inputs).await)
            .await?;
        Ok(all.into_iter().reduce(Profile::followed_by).expect("there is a stage"))
    }

    /// As [`Session::check`](crate::Session::check), for the run that [`profile`](Self::profile) times.
    #[cfg(not(target_family = "wasm"))]
    pub fn check(&mut self, text: &[u32], last: usize) -> Result<Check> {
        crate::block_on(self.check_async(text, last))
    }

    /// The async form of [`check`](Self::check).
    pub async fn check_async(&mut self, text: &[u32], last: usize) -> Result<Check> {
        let all = self
            .reader(text)
            .await?
            .study(text, last, async |session, inputs| session.check_async(inputs).await)
            .await?;
        let mut total = Check::default();
        for Check { agreed, skipped, mismatch, .. } in all {
            if total.mismatch.is_none() {
                (total.agreed, total.skipped, total.mismatch) =
                    (total.agreed + agreed, total.skipped + skipped, mismatch);
            }
        }
        Ok(total)
    }

    async fn reader(&mut self, text: &[u32]) -> Result<Reader<'_>> {
        let Conversation { engine, sequence, .. } = &mut self.conversation;
        engine.validate(text)?;
        Reader::new(engine, sequence).await
    }
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel")
            .field("checkpoint", self.checkpoint())
            .field("context", &self.context())
            .finish_non_exhaustive()
    }
}
