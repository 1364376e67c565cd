//! A language model's weights and plans on its devices, which serve any number of conversations.

use std::collections::HashMap;
use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::caches::Caches;
use super::checkpoint::Checkpoint;
use super::options::LanguageOptions;
use super::setup::Setup;
use super::stages::Stages;
use super::{pass, sampling};
use crate::models::layers::Model;
use crate::models::lora::Lora;
use crate::{Error, Gpu, Group, Progress, Result, Session};

pub(super) struct Engine {
    pub group: Group,
    pub checkpoint: Checkpoint,
    pub setup: Setup,
    pub lora: Option<Lora>,
    /// Which of the shared models it is.
    pub number: i32,
    shared: Arc<Shared>,
}

type Listener = Box<dyn FnMut(Progress) + Send>;

/// What a model has in common with itself under other LoRAs. A session holds each weight once, whichever graph reads it.
struct Shared {
    sessions: async_lock::Mutex<Sessions>,
    models: Arc<Mutex<HashMap<i32, Box<dyn Model>>>>,
    next_number: AtomicI32,
    listener: Arc<Mutex<Listener>>,
    /// What the model's sessions have between turns, so that they keep no cache alive.
    no_cache: Caches,
}

pub(super) struct Sessions {
    pub model: Stages,
    /// For logits that have stayed on the device.
    pub sampler: Session,
}

/// The use of the sessions, with one cache.
pub(super) struct Turn<'a>(async_lock::MutexGuard<'a, Sessions>, &'a Caches);

impl Engine {
    pub fn new(group: &Group, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Arc<Self>> {
        let (gpus, has_tensor_cores) =
            (group.gpus(), |gpu: &Gpu| gpu.adapter().features.contains(&"cooperative-matrix"));
        let setup = Setup::new(checkpoint, options, gpus.iter().all(has_tensor_cores))?;
        let room = Vec::from_iter(gpus.iter().map(|gpu| gpu.memory_budget().or(gpu.adapter().memory)));
        let mut earlier =
            if gpus.len() > 1 || options.split.is_some() { checkpoint.split(options, &room)? } else { Vec::new() };
        let last_layers = earlier.pop().map_or(0, |own| own.layers.start)..usize::MAX;

        let models = Arc::new(Mutex::new(HashMap::from([(0, checkpoint.load(setup.placement, None)?.0)])));
        let listener: Arc<Mutex<Listener>> = Arc::new(Mutex::new(Box::new(|_| {})));
        let session = |(gpu, layers): (&Gpu, Range<usize>)| {
            let (known, told) = (Arc::clone(&models), Arc::clone(&listener));
            let mut own = gpu.compile_source(move |request| pass::graph(&lock(&known), setup, layers.clone(), request));
            own.on_progress(move |progress| lock(&told)(progress));
            own
        };
        let sessions =
            gpus.iter().zip(earlier.iter().map(|own| own.layers.clone()).chain([last_layers])).map(session).collect();
        let model =
            Stages { group: group.clone(), sessions, hidden_size: checkpoint.architecture.config().hidden_size };
        let sessions = Sessions { model, sampler: gpus[earlier.len()].compile_source(sampling::graph) }.into();
        let no_cache = Caches::new(group, earlier.iter().map(|own| own.tensors_end).collect());
        let shared = Arc::new(Shared { sessions, models, next_number: 1.into(), listener, no_cache });
        Ok(Arc::new(Self {
            group: group.clone(),
            checkpoint: checkpoint.clone(),
            setup,
            lora: None,
            number: 0,
            shared,
        }))
    }

    pub fn new_cache(&self) -> Caches {
        self.shared.no_cache.fresh()
    }

    /// Names the last device, which gives a run's results, in an error of its own.
    pub fn blame_last(&self, error: Error) -> Error {
        self.group.blame(self.group.gpus().len() - 1, error)
    }

    pub fn with_lora(&self, lora: &Lora) -> Result<Arc<Self>> {
        let (Self { group, checkpoint, setup, shared, .. }, lora) = (self, Some(lora.clone()));
        let (model, _) = checkpoint.load(setup.placement, lora.as_ref())?;
        let (number, shared) = (shared.next_number.fetch_add(1, Ordering::Relaxed), Arc::clone(shared));
        lock(&shared.models).insert(number, model);
        Ok(Arc::new(Self { group: group.clone(), checkpoint: checkpoint.clone(), setup: *setup, lora, number, shared }))
    }

    pub fn on_progress(&self, listener: Listener) {
        *lock(&self.shared.listener) = listener;
    }

    /// Waits until no other conversation is starting a run.
    pub async fn turn(&self, cache: &Caches) -> Result<Turn<'_>> {
        let mut turn = Turn(self.shared.sessions.lock().await, &self.shared.no_cache);
        turn.model.set_caches(cache).map(|()| turn)
    }

    pub fn validate(&self, text: &[u32]) -> Result<()> {
        let (vocabulary, context, limit) =
            (self.checkpoint.vocabulary_len(), self.setup.rules.context, self.checkpoint.context_limit());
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Engine {
    fn drop(&mut self) {
        lock(&self.shared.models).remove(&self.number);
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checkpoint.fmt(f)
    }
}

impl Deref for Turn<'_> {
    type Target = Sessions;

    fn deref(&self) -> &Sessions {
        &self.0
    }
}

impl DerefMut for Turn<'_> {
    fn deref_mut(&mut self) -> &mut Sessions {
        &mut self.0
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        _ = self.0.model.set_caches(self.1);
    }
}
