//! The runs that take one sequence's tokens through a model.

use super::engine::{Engine, Turn};
use super::pass::{self, Inputs, Wanted};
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

    /// `last` makes the last stage's run.
    async fn make<T>(
        &mut self,
        run: Run,
        inputs: Inputs,
        last: impl AsyncFnOnce(&mut Session, &[(&str, &dyn Input)]) -> Result<T>,
    ) -> Result<T> {
        self.sequence.make(&[run], self.sessions.model.run(inputs, last)).await
    }

    /// Reads one more chunk of `text`, of at most `most` tokens.
    pub async fn read(&mut self, text: &[u32], most: usize, wanted: Wanted<'_>) -> Result<Outputs> {
        let run = self.sequence.run(self.sequence.tokens.len(), text.len(), most, false);
        self.read_by(run, text, wanted).await
    }

    async fn read_by(&mut self, run: Run, text: &[u32], wanted: Wanted<'_>) -> Result<Outputs> {
        let (inputs, end) = (self.inputs(&run, text, wanted)?, run.end);
        let outputs = self.make(run, inputs, async |session, inputs| session.run_async(inputs).await).await;
        outputs.inspect(|_| self.sequence.reach(&text[..end]))
    }

    /// The same, but the last chunk is only queued, and gives what is `wanted`.
    pub async fn advance(&mut self, text: &[u32], wanted: Wanted<'_>, is_prompt: bool) -> Result<Option<Queued>> {
        // A run that was dropped may have gone further than the tokens that are known.
        self.sequence.resume();
        let (position, len) = (self.sequence.tokens.len(), text.len());
        let run =
            if is_prompt { self.sequence.run_of_prompt(len) } else { self.sequence.run(position, len, len, false) };
        if run.end < len {
            return self.read_by(run, text, Wanted::Nothing).await.map(|_| None);
        }
        let inputs = self.inputs(&run, text, wanted)?;
        self.sequence.make(&[run], self.sessions.model.queue(inputs, None)).await.map(Some)
    }

    /// Queues the reading of the token that `last` chooses for a position, before the host knows which that is.
    pub async fn advance_after(&mut self, position: usize, last: &Queued, wanted: Wanted<'_>) -> Result<Queued> {
        let run = self.sequence.run(position, position + 1, 1, false);
        let inputs = pass::inputs(self.number, &[0], run.step, wanted)?;
        self.sequence.make(&[run], self.sessions.model.queue(inputs, Some(last))).await
    }

    /// The logits after each of a few more tokens, which recurrent layers can go back before. It notes none as read.
    pub async fn try_out(&mut self, new: &[u32]) -> Result<DeviceTensor> {
        let position = self.sequence.tokens.len();
        let run = self.sequence.run(position, position + new.len(), new.len(), true);
        let inputs = pass::inputs(self.number, new, run.step, Wanted::Logits)?;
        let outputs = self.make(run, inputs, async |session, inputs| session.run_on_device_async(inputs).await).await?;
        Ok(outputs["logits"].clone())
    }

    /// Plans the runs that would read `prompt`, and [try out](Self::try_out) so many tokens after it. Gives the plan of a step.
    pub async fn plan(&mut self, prompt: &[u32], wanted: Wanted<'_>, tried: usize) -> Result<Plan> {
        self.sequence.recover();
        let (mut trial, len) = (self.sequence.clone(), prompt.len());
        trial.rewind(prompt, 1);
        let of_run = |run: Run| self.inputs(&run, prompt, if run.end < len { Wanted::Nothing } else { wanted });
        let mut all = trial.rehearse(prompt).map(of_run).collect::<Result<Vec<_>>>()?;
        if tried > 1 {
            let step = trial.run(len, len + tried, tried, true).step;
            all.push(pass::inputs(self.number, &vec![0; tried], step, Wanted::Logits)?);
        }
        for inputs in all {
            self.sessions
                .model
                .each(inputs, false, async |session, inputs| session.plan_async(inputs).await.map(drop))
                .await?;
        }
        let inputs = pass::inputs(self.number, &[0], trial.run(len, len + 1, 1, false).step, wanted)?;
        let mut plans = self
            .sessions
            .model
            .each(inputs, false, async |session, inputs| session.plan_async(inputs).await.cloned())
            .await?;
        Ok(plans.pop().expect("there is a stage"))
    }

    /// Reads all but the `last` tokens of `text`, and hands `look` each stage's run that reads those. It may make that any number of times.
    pub async fn study<T>(
        &mut self,
        text: &[u32],
        last: usize,
        look: impl AsyncFnMut(&mut Session, &[(&str, &dyn Input)]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let most = text.len().min(self.sequence.rules.chunk);
        if !(1..=most).contains(&last) {
            return Err(Error::input("last", format!("it is {last}, but one run reads 1 to {most} of these tokens")));
        }
        self.read_up_to(text, last).await?;
        let run = self.sequence.run(text.len() - last, text.len(), last, false);
        let inputs = self.inputs(&run, text, Wanted::Token(&Choice::greedy()))?;
        let run = Run { next: self.sequence.cursor.on_the_way_to(run.next), ..run };
        self.sequence.make(&[run], self.sessions.model.each(inputs, true, look)).await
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

/// As [`Reader::advance`] for the prompt of a split model, but a few chunks at a time, so that all devices have work.
#[cfg(not(target_family = "wasm"))]
pub(super) async fn advance_overlapping(
    engine: &std::sync::Arc<Engine>,
    sequence: &mut Sequence,
    prompt: &[u32],
    wanted: Wanted<'_>,
) -> Result<Option<Queued>> {
    use std::sync::Arc;

    /// More keep the devices busier, and make a cancellation or a batch's other members wait longer.
    const CHUNKS_FOR_EACH_DEVICE: usize = 2;

    sequence.resume();
    let runs =
        Vec::from_iter(sequence.clone().rehearse(prompt).take(CHUNKS_FOR_EACH_DEVICE * engine.group.gpus().len()));
    let of_run = |Run { step, end, .. }: &Run| {
        let wanted = if *end < prompt.len() { Wanted::Nothing } else { wanted };
        pass::inputs(engine.number, &prompt[step.position..*end], *step, wanted)
    };
    let (inputs, end) = (runs.iter().map(of_run).collect::<Result<Vec<_>>>()?, runs[runs.len() - 1].end);
    let (engine, cache, is_whole) = (Arc::clone(engine), sequence.cache.clone(), end == prompt.len());
    let caller = Arc::new(());
    let still_there = Arc::downgrade(&caller);
    let read = async move || {
        let mut turn = engine.turn(&cache).await?;
        // If this call was dropped while it waited, a later one may have written the cache since.
        still_there.upgrade().ok_or_else(|| Error::custom("the call was dropped"))?;
        let last = turn.model.overlap(&inputs)?;
        if is_whole { Ok(Some(last)) } else { last.wait().map(|_| None).map_err(|error| engine.blame_last(error)) }
    };
    let last = sequence.make(&runs, crate::unblock(read)).await?;
    if !is_whole {
        sequence.reach(&prompt[..end]);
    }
    Ok(last)
}
