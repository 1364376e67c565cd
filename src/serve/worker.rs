//! The thread that decodes a language model's jobs in one batch.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc;

use tokio::sync::mpsc::UnboundedSender;

use super::device::{Health, Loaded};
use crate::support::background::STACK_BYTES;
use crate::{Batch, BatchEvent, Cancel, Error, GenerateOptions, Job, LanguageModel, Result};

/// The answers that have ended keep their caches for later prompts, up to so many tokens in all. The latest always does.
const KEPT_TOKENS: usize = 16 << 10;

pub(super) struct Speaker {
    pub loaded: Loaded<(LanguageModel, GenerateOptions)>,
    pub orders: mpsc::Sender<(Job, Client)>,
}

/// Who waits for a job.
pub(super) struct Client {
    /// Which of its request's choices it is.
    pub choice: usize,
    pub updates: UnboundedSender<Update>,
    /// That of its job.
    pub cancel: Cancel,
    pub health: Health,
}

pub(super) struct Update {
    pub choice: usize,
    pub event: BatchEvent,
    pub reused_tokens: usize,
}

impl Speaker {
    pub fn start(loaded: Loaded<(LanguageModel, GenerateOptions)>, parallel: usize) -> Result<Self> {
        loaded.get()?.0.0.tokenizer()?;
        let (orders, received) = mpsc::channel();
        let thread = std::thread::Builder::new().name("tilewright batch".into()).stack_size(STACK_BYTES);
        thread.spawn(move || Worker { parallel, ..Worker::default() }.run(&received)).map_err(Error::custom)?;
        Ok(Self { loaded, orders })
    }
}

#[derive(Default)]
struct Worker {
    parallel: usize,
    batch: Batch,
    waiting: VecDeque<(Job, Client)>,
    /// By their numbers in the batch.
    active: BTreeMap<usize, (Client, Text)>,
    /// Those that have ended, from the oldest on.
    kept: VecDeque<(usize, Text)>,
}

struct Text {
    prompt: Vec<u32>,
    /// With its answer.
    len: usize,
}

impl Worker {
    fn run(mut self, orders: &mpsc::Receiver<(Job, Client)>) {
        loop {
            if self.active.is_empty() && self.waiting.is_empty() {
                let Ok(order) = orders.recv() else { return };
                self.waiting.push_back(order);
            }
            self.waiting.extend(orders.try_iter());
            self.waiting.retain(|(_, client)| !client.updates.is_closed());
            // Such a job ends before any more work, and keeps its cache for the chat's next turn.
            self.active.values().filter(|own| own.0.updates.is_closed()).for_each(|own| own.0.cancel.cancel());
            while self.active.len() < self.parallel
                && let Some((job, client)) = self.waiting.pop_front()
            {
                self.admit(job, client);
            }
            self.batch.step().into_iter().for_each(|(member, event)| self.pass_on(member, event));
        }
    }

    /// A chat's next turn takes over the cache of its last, where any other job gets a copy of what it shares.
    fn admit(&mut self, job: Job, client: Client) {
        let text = Text { prompt: job.prompt().to_vec(), len: job.prompt().len() };
        let earlier = self.kept.iter().rposition(|(_, own)| text.prompt.starts_with(&own.prompt));
        let member = match earlier.and_then(|place| self.batch.leave(self.kept.remove(place)?.0)) {
            Some(conversation) => self.batch.join_with(job, conversation),
            None => self.batch.join(job),
        };
        self.active.insert(member, (client, text));
    }

    fn pass_on(&mut self, member: usize, event: BatchEvent) {
        let Some((client, mut text)) = self.active.remove(&member) else { return };
        let update = Update {
            choice: client.choice,
            event: event.clone(),
            reused_tokens: self.batch.reused_tokens(member).unwrap_or(0),
        };
        if let BatchEvent::Failed(error) = &event {
            client.health.note(error);
        }
        _ = client.updates.send(update);
        match event {
            BatchEvent::Token(_) => {
                text.len += 1;
                self.active.insert(member, (client, text));
            }
            BatchEvent::Failed(error) => {
                self.batch.leave(member);
                // Their caches are lost too, or their memory is needed.
                self.keep(if matches!(error, Error::Input { .. }) { self.parallel } else { 0 });
            }
            _ => {
                self.kept.push_back((member, text));
                self.keep(self.parallel);
            }
        }
    }

    fn keep(&mut self, most: usize) {
        let tokens = |kept: &VecDeque<(usize, Text)>| kept.iter().map(|(_, text)| text.len).sum::<usize>();
        while (self.kept.len() > most || self.kept.len() > 1 && tokens(&self.kept) > KEPT_TOKENS)
            && let Some((oldest, _)) = self.kept.pop_front()
        {
            self.batch.leave(oldest);
        }
    }
}
