//! The runs that take one sequence's tokens through a model.

use super::engine::{Engine, Turn};
use super::pass::{self, Inputs, Wanted, borrowed};
use super::sampling::Choice;
use super::sequence::{Run, Sequence};
use crate::{DeviceTensor, Error, Input, Outputs, Plan, Queued, Result, Session};

/// An engine at work on one sequence. No other starts a run meanwhile.
pub(super) struct Reader<'a> {
    pub sessions: Turn<'a>,
    number: i32,
    pub sequence: &'a mut Sequence,
}

impl<'a> Reader<'a> {
    pub async fn new(engine: &'a Engine, sequence: &'a mut Sequence) -> Result<Self> {
        Ok(Self { sessions: engine.turn(&sequence.cache).await?, number: engine.number, sequence })
    }

    fn inputs(&self, run: &Run, text: &[u32], wanted: Wanted) -> Result<Inputs> {
        pass::inputs(self.number, &text[run.step.position..run.end], run.step, wanted)
    }

    /// Makes a run by `start`, which may fail or be dropped at any point.
    async fn make<T>(&mut self, run: &Run, start: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.sequence.cursor = self.sequence.cursor.on_the_way_to(run.next);
        let outcome = start(&mut self.sessions.model).await;
        match outcome {
            Ok(_) => self.sequence.cursor = run.next,
            // A shorter text may still fit.
            Err(Error::OutOfMemory { .. } | Error::OverBudget { .. }) => self.sequence.free(),
            Err(_) => {}
        }
        outcome
    }

    /// Reads one more chunk of `text`, of at most `most` tokens.
    pub async fn read(&mut self, text: &[u32], most: usize, wanted: Wanted<'_>) -> Result<Outputs> {
        let run = self.sequence.run(self.sequence.tokens.len(), text.len(), most, false);
        self.read_by(&run, text, wanted).await
    }

    async fn read_by(&mut self, run: &Run, text: &[u32], wanted: Wanted<'_>) -> Result<Outputs> {
        let inputs = self.inputs(run, text, wanted)?;
        let outputs = self.make(run, async |session| session.run_async(&borrowed(&inputs)).await).await;
        outputs.inspect(|_| self.sequence.reach(&text[..run.end]))
    }

    /// The same, but the last chunk is only queued, and gives what is `wanted`.
    pub async fn advance(&mut self, text: &[u32], wanted: Wanted<'_>, is_prompt: bool) -> Result<Option<Queued>> {
        // A run that was dropped may have gone further than the tokens that are known.
        self.sequence.resume();
        let (position, len) = (self.sequence.tokens.len(), text.len());
        let run =
            if is_prompt { self.sequence.run_of_prompt(len) } else { self.sequence.run(position, len, len, false) };
        if run.end < len {
            return self.read_by(&run, text, Wanted::Nothing).await.map(|_| None);
        }
        let inputs = self.inputs(&run, text, wanted)?;
        self.make(&run, async |session| session.queue_async(&borrowed(&inputs)).await).await.map(Some)
    }

    /// Queues the reading of the token that `last` chooses for a position, before the host knows which that is.
    pub async fn advance_after(&mut self, position: usize, last: &Queued, wanted: Wanted<'_>) -> Result<Queued> {
        let run = self.sequence.run(position, position + 1, 1, false);
        let inputs = pass::inputs(self.number, &[0], run.step, wanted)?;
        let mut inputs = borrowed(&inputs);
        inputs.iter_mut().filter(|(name, _)| *name == "tokens").for_each(|(_, own)| *own = &last.outputs()["token"]);
        self.make(&run, async |session| session.queue_async(&inputs).await).await
    }

    /// The logits after each of a few more tokens, which recurrent layers can go back before. It notes none as read.
    pub async fn try_out(&mut self, new: &[u32]) -> Result<DeviceTensor> {
        let position = self.sequence.tokens.len();
        let run = self.sequence.run(position, position + new.len(), new.len(), true);
        let inputs = pass::inputs(self.number, new, run.step, Wanted::Logits)?;
        let outputs = self.make(&run, async |session| session.run_on_device_async(&borrowed(&inputs)).await).await?;
        Ok(outputs["logits"].clone())
    }

    /// Plans the runs that would read `prompt`, and [try out](Self::try_out) so many tokens after it. Gives the plan of a step.
    pub async fn plan(&mut self, prompt: &[u32], wanted: Wanted<'_>, tried: usize) -> Result<Plan> {
        self.sequence.recover();
        let (mut trial, len) = (self.sequence.clone(), prompt.len());
        trial.rewind(prompt, 1);
        while trial.tokens.len() < len {
            let run = trial.run_of_prompt(len);
            let inputs = self.inputs(&run, prompt, if run.end < len { Wanted::Nothing } else { wanted })?;
            self.sessions.model.plan_async(&borrowed(&inputs)).await?;
            trial.cursor = run.next;
            trial.reach(&prompt[..run.end]);
        }
        if tried > 1 {
            let step = trial.run(len, len + tried, tried, true).step;
            let inputs = pass::inputs(self.number, &vec![0; tried], step, Wanted::Logits)?;
            self.sessions.model.plan_async(&borrowed(&inputs)).await?;
        }
        let inputs = pass::inputs(self.number, &[0], trial.run(len, len + 1, 1, false).step, wanted)?;
        self.sessions.model.plan_async(&borrowed(&inputs)).await.cloned()
    }

    /// Reads all but the `last` tokens of `text`, and hands `look` the run that reads those. It may make that any number of times.
    pub async fn study<T>(
        &mut self,
        text: &[u32],
        last: usize,
        look: impl AsyncFnOnce(&mut Session, &[(&str, &dyn Input)]) -> Result<T>,
    ) -> Result<T> {
        let most = text.len().min(self.sequence.rules.chunk);
        if !(1..=most).contains(&last) {
            return Err(Error::input("last", format!("it is {last}, but one run reads 1 to {most} of these tokens")));
        }
        self.read_up_to(text, last).await?;
        let run = self.sequence.run(text.len() - last, text.len(), last, false);
        let inputs = self.inputs(&run, text, Wanted::Token(&Choice::greedy()))?;
        let run = Run { next: self.sequence.cursor.on_the_way_to(run.next), ..run };
        self.make(&run, async |session| look(session, &borrowed(&inputs)).await).await
    }

    /// Leaves the cache with all but the `last` tokens of `text`.
    pub async fn read_up_to(&mut self, text: &[u32], last: usize) -> Result<()> {
        self.sequence.rewind(text, last);
        while self.sequence.tokens.len() < text.len() - last {
            self.read(&text[..text.len() - last], usize::MAX, Wanted::Nothing).await?;
        }
        Ok(())
    }
}
