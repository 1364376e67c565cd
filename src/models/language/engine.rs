//! A language model's weights and plans on a device, which serve any number of conversations.

use super::checkpoint::Checkpoint;
use super::conversation::{Conversation, Run};
use super::cursor::CacheRules;
use super::options::{GenerateOptions, LanguageOptions};
use super::pass::{self, Wanted};
use super::setup::Setup;
use crate::{Error, Gpu, Input, Outputs, Plan, Queued, Result, Session, Tensor};

pub(super) struct Engine {
    pub session: Session,
    pub rules: CacheRules,
}

impl Engine {
    pub fn new(gpu: &Gpu, checkpoint: &Checkpoint, options: &LanguageOptions) -> Result<Self> {
        let setup = Setup::new(checkpoint, options, gpu.adapter().features.contains(&"cooperative-matrix"))?;
        let (model, _) = checkpoint.load(setup.placement)?;
        let session = gpu.compile_source(move |request| pass::graph(&*model, setup, request));
        Ok(Self { session, rules: setup.rules })
    }

    /// Gives the session a conversation's cache.
    pub fn with<'a>(&'a mut self, conversation: &'a mut Conversation) -> Result<Reader<'a>> {
        self.session.set_state(&conversation.cache).map(|()| Reader { engine: self, conversation })
    }
}

/// An engine at work on one conversation.
pub(super) struct Reader<'a> {
    engine: &'a mut Engine,
    pub conversation: &'a mut Conversation,
}

impl Reader<'_> {
    /// Makes a run by `start`, which may fail or be dropped at any point.
    async fn make<T>(&mut self, run: &Run, start: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.conversation.cursor = self.conversation.cursor.on_the_way_to(run.next);
        let outcome = start(&mut self.engine.session).await;
        match outcome {
            Ok(_) => self.conversation.cursor = run.next,
            // A shorter text may still fit.
            Err(Error::OutOfMemory { .. } | Error::OverBudget { .. }) => self.conversation.free(),
            Err(_) => {}
        }
        outcome
    }

    /// Reads one more chunk of `text`, of at most `most` tokens.
    pub async fn read(&mut self, text: &[u32], most: usize, wanted: Wanted) -> Result<Outputs> {
        let run = self.conversation.run(self.conversation.tokens.len(), text.len(), most, false);
        self.read_by(&run, text, wanted).await
    }

    async fn read_by(&mut self, run: &Run, text: &[u32], wanted: Wanted) -> Result<Outputs> {
        let inputs = pass::inputs(&text[..run.end], run.step, wanted)?;
        let outputs = self.make(run, async |session| session.run_async(&borrowed(&inputs)).await).await;
        outputs.inspect(|_| self.conversation.reach(&text[..run.end]))
    }

    /// The same, but the last chunk is only queued, with the choice of the next token.
    pub async fn advance(&mut self, text: &[u32], token: Wanted, is_prompt: bool) -> Result<Option<Queued>> {
        // A run that was dropped may have gone further than the tokens that are known.
        self.conversation.resume();
        let (position, len) = (self.conversation.tokens.len(), text.len());
        let run = if is_prompt {
            self.conversation.run_of_prompt(len)
        } else {
            self.conversation.run(position, len, len, false)
        };
        if run.end < len {
            return self.read_by(&run, text, Wanted::Nothing).await.map(|_| None);
        }
        let inputs = pass::inputs(text, run.step, token)?;
        self.make(&run, async |session| session.queue_async(&borrowed(&inputs)).await).await.map(Some)
    }

    /// Queues the reading of the token that `last` chooses after `text`, before the host knows which that is.
    pub async fn advance_after(&mut self, text: &[u32], last: &Queued, token: Wanted) -> Result<Queued> {
        let run = self.conversation.run(text.len(), text.len() + 1, 1, false);
        let inputs = pass::inputs(&[text, &[0]].concat(), run.step, token)?;
        let mut inputs = borrowed(&inputs);
        inputs.iter_mut().filter(|(name, _)| *name == "tokens").for_each(|(_, own)| *own = &last.outputs()["token"]);
        self.make(&run, async |session| session.queue_async(&inputs).await).await
    }

    /// Plans the runs that would read `prompt`, and gives the plan of the step after those.
    pub async fn plan(&mut self, prompt: &[u32], token: Wanted) -> Result<&Plan> {
        self.conversation.recover();
        let (mut trial, session) = (self.conversation.clone(), &mut self.engine.session);
        trial.rewind(prompt, 1);
        while trial.tokens.len() < prompt.len() {
            let Run { step, end, next } = trial.run_of_prompt(prompt.len());
            let inputs = pass::inputs(&prompt[..end], step, if end < prompt.len() { Wanted::Nothing } else { token })?;
            session.plan_async(&borrowed(&inputs)).await?;
            trial.cursor = next;
            trial.reach(&prompt[..end]);
        }
        let step = trial.run(prompt.len(), prompt.len() + 1, 1, false).step;
        session.plan_async(&borrowed(&pass::inputs(&[prompt, &[0]].concat(), step, token)?)).await
    }

    /// Reads all but the `last` tokens of `text`, and hands `look` the run that reads those. It may make that any number of times.
    pub async fn study<T>(
        &mut self,
        text: &[u32],
        last: usize,
        look: impl AsyncFnOnce(&mut Session, &[(&str, &dyn Input)]) -> Result<T>,
    ) -> Result<T> {
        let most = text.len().min(self.engine.rules.chunk);
        if !(1..=most).contains(&last) {
            return Err(Error::input("last", format!("it is {last}, but one run reads 1 to {most} of these tokens")));
        }
        self.read_up_to(text, last).await?;
        let greedy = Wanted::Token(GenerateOptions::default().temperature(0.0).sampling(), 0);
        let run = self.conversation.run(text.len() - last, text.len(), last, false);
        let (inputs, run) = (
            pass::inputs(text, run.step, greedy)?,
            Run { next: self.conversation.cursor.on_the_way_to(run.next), ..run },
        );
        self.make(&run, async |session| look(session, &borrowed(&inputs)).await).await
    }

    /// Leaves the cache with all but the `last` tokens of `text`.
    pub async fn read_up_to(&mut self, text: &[u32], last: usize) -> Result<()> {
        self.conversation.rewind(text, last);
        while self.conversation.tokens.len() < text.len() - last {
            self.read(&text[..text.len() - last], usize::MAX, Wanted::Nothing).await?;
        }
        Ok(())
    }
}

fn borrowed<'a>(inputs: &'a [(&'static str, Tensor)]) -> Vec<(&'a str, &'a dyn Input)> {
    inputs.iter().map(|(name, tensor)| (*name, tensor as _)).collect()
}
