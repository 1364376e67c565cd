//! One text with its own cache, on a model's shared weights.

use std::fmt;
use std::sync::Arc;

use super::engine::Engine;
use super::job::Job;
use super::sequence::Sequence;
use super::{GenerateOptions, Generation};
use crate::models::chat::{Chat, Message};
use crate::{Plan, Result};

/// A chat or a text, with a cache of its own. All of a [model](crate::LanguageModel::conversation)'s share its weights,
/// and each may be on its own thread.
///
/// ```no_run
/// use tilewright::{GenerateOptions, Gpu, LanguageModel};
///
/// let model = LanguageModel::open(&Gpu::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let (mut conversation, options) = (model.conversation(), GenerateOptions::default());
/// println!("{}", conversation.say("Name a planet.", &options)?.text()?);
/// println!("{}", conversation.say("How far away is it?", &options)?.text()?);
/// # Ok::<(), tilewright::Error>(())
/// ```
pub struct Conversation {
    /// Its messages, tools and variables. Edit them freely: the cache serves as far as the text has stayed the same.
    pub chat: Chat,
    pub(super) engine: Arc<Engine>,
    pub(super) sequence: Sequence,
    /// The last prompt and its answer.
    pub(super) text: Vec<u32>,
    /// What the last draft model has read of that.
    drafted: Option<(Arc<Engine>, Sequence)>,
}

impl Conversation {
    pub(super) fn new(engine: &Arc<Engine>) -> Self {
        let sequence = Sequence::new(engine.new_cache(), engine.setup.rules);
        Self { chat: Chat::default(), engine: Arc::clone(engine), sequence, text: Vec::new(), drafted: None }
    }

    /// Adds what the user says, and [replies](Self::reply).
    pub fn say(&mut self, text: impl Into<String>, options: &GenerateOptions) -> Result<Generation<'_>> {
        let mut chat = self.chat.clone();
        chat.messages.push(Message::user(text));
        Job::of_chat(&self.engine, chat, options).map(|job| Generation::new(self, job))
    }

    /// The model's next message, which is added to the [`chat`](Self::chat) as its tokens are given. Its reasoning and its
    /// tool calls come apart from its text.
    pub fn reply(&mut self, options: &GenerateOptions) -> Result<Generation<'_>> {
        Job::of_chat(&self.engine, self.chat.clone(), options).map(|job| Generation::new(self, job))
    }

    /// The tokens that follow `prompt`, with all of their text as it is. This leaves the [`chat`](Self::chat) alone.
    pub fn generate(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Generation<'_>> {
        Job::new(&self.engine, prompt.to_vec(), None, options).map(|job| Generation::new(self, job))
    }

    /// The last prompt, and the tokens that were given after it.
    pub fn tokens(&self) -> &[u32] {
        &self.text
    }

    /// Frees its cache, so that the next call reads all of its text.
    pub fn clear_cache(&mut self) {
        self.sequence.free();
        self.drafted = None;
    }

    /// As [`LanguageModel::warm_up`](crate::LanguageModel::warm_up).
    #[cfg(not(target_family = "wasm"))]
    pub fn warm_up(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        crate::block_on(self.warm_up_async(prompt, options))
    }

    /// The async form of [`warm_up`](Self::warm_up).
    pub async fn warm_up_async(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Plan> {
        // A required call needs the chat's tools.
        let chat = options.required_call.as_ref().map(|_| self.chat.clone());
        Job::new(&self.engine, prompt.to_vec(), chat, options)?.plan(self).await
    }

    /// Another that goes on from here, with a copy of the cache. That is made on the device.
    #[cfg(not(target_family = "wasm"))]
    pub fn fork(&self) -> Result<Self> {
        crate::block_on(self.fork_async())
    }

    /// The async form of [`fork`](Self::fork).
    pub async fn fork_async(&self) -> Result<Self> {
        let sequence = self.sequence.forked(self.sequence.tokens.len(), None).await?;
        Ok(Self { chat: self.chat.clone(), text: self.text.clone(), sequence, ..Self::new(&self.engine) })
    }

    /// Its sequence for a draft model.
    pub(super) fn drafting(&mut self, engine: &Arc<Engine>) -> &mut Sequence {
        self.drafted.take_if(|(own, _)| !Arc::ptr_eq(own, engine));
        &mut self
            .drafted
            .get_or_insert_with(|| (Arc::clone(engine), Sequence::new(engine.new_cache(), engine.setup.rules)))
            .1
    }
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let messages = self.chat.messages.len();
        f.debug_struct("Conversation")
            .field("messages", &messages)
            .field("tokens", &self.text.len())
            .finish_non_exhaustive()
    }
}
