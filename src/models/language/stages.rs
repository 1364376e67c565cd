//! A model's sessions, one for each device, which take a run's hidden states from one to the next through the host.

use super::caches::Caches;
use super::pass::{self, HIDDEN, Inputs, borrowed};
use crate::{Group, Input, Result, Session, Tensor};

pub(super) struct Stages {
    pub group: Group,
    /// By rank.
    pub sessions: Vec<Session>,
    pub hidden_size: usize,
}

type Borrowed<'a> = [(&'a str, &'a dyn Input)];

impl Stages {
    pub fn is_split(&self) -> bool {
        self.sessions.len() > 1
    }

    pub fn set_caches(&mut self, caches: &Caches) -> Result<()> {
        self.sessions.iter_mut().zip(&caches.states).try_for_each(|(session, state)| session.set_state(state))
    }

    /// Runs all stages but the last, and has `last` make that one's run.
    pub async fn run<T>(
        &mut self,
        inputs: Inputs,
        last: impl AsyncFnOnce(&mut Session, &Borrowed) -> Result<T>,
    ) -> Result<T> {
        let (last_rank, mut hidden) = (self.sessions.len() - 1, None);
        for rank in 0..last_rank {
            let own = self.inputs_for(rank, inputs.clone(), hidden)?;
            hidden = Some(self.hand_on(rank, &own).await?);
        }
        let own = self.inputs_for(last_rank, inputs, hidden)?;
        last(&mut self.sessions[last_rank], &borrowed(&own)).await.map_err(|error| self.group.blame(last_rank, error))
    }

    /// Gives what `look` makes of each stage's run. The hidden states that it is given are zeros, unless they `are_real`.
    pub async fn each<T>(
        &mut self,
        inputs: Inputs,
        are_real: bool,
        mut look: impl AsyncFnMut(&mut Session, &Borrowed) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut seen, mut hidden, shape) = (Vec::new(), None, [pass::tokens_in(&inputs), self.hidden_size]);
        for rank in 0..self.sessions.len() {
            let own = self.inputs_for(rank, inputs.clone(), hidden.take())?;
            seen.push(
                look(&mut self.sessions[rank], &borrowed(&own)).await.map_err(|error| self.group.blame(rank, error))?,
            );
            if rank + 1 < self.sessions.len() {
                hidden = Some(if are_real {
                    self.hand_on(rank, &own).await?
                } else {
                    Tensor::new(shape, vec![0.0_f32; shape[0] * shape[1]])?
                });
            }
        }
        Ok(seen)
    }

    /// Makes several runs, of which the last is only queued. Each device goes on to the next while the one after it is at work.
    #[cfg(not(target_family = "wasm"))]
    pub fn overlap(&mut self, runs: &[Inputs]) -> Result<crate::Queued> {
        let (group, (last, earlier)) = (&self.group, self.sessions.split_last_mut().expect("there is a device"));
        std::thread::scope(|scope| {
            let mut arriving: Box<dyn Iterator<Item = Result<Option<Tensor>>> + Send> =
                Box::new(std::iter::repeat(Ok(None)));
            for (rank, session) in earlier.iter_mut().enumerate() {
                let (sender, leaving) = std::sync::mpsc::sync_channel(1);
                let from = std::mem::replace(&mut arriving, Box::new(leaving.into_iter()));
                let mut hand_on = move |run: &Inputs, hidden: Result<Option<Tensor>>| {
                    let outputs =
                        session.run(&borrowed(&pass::with_hidden(pass::for_earlier_stage(run.clone())?, hidden?)));
                    outputs.map(|own| Some(own[HIDDEN].clone())).map_err(|error| group.blame(rank, error))
                };
                // An error is handed on too. The last stage stops at it, and then so do all before.
                scope.spawn(move || {
                    runs.iter().zip(from).all(|(run, hidden)| sender.send(hand_on(run, hidden)).is_ok())
                });
            }
            let mut queued = None;
            for (run, hidden) in runs.iter().zip(arriving) {
                let inputs = pass::with_hidden(run.clone(), hidden?);
                let outcome = queued.take().map_or(Ok(()), |own: crate::Queued| own.wait().map(drop));
                queued = Some(
                    outcome
                        .and_then(|()| last.queue(&borrowed(&inputs)))
                        .map_err(|error| group.blame(group.gpus().len() - 1, error))?,
                );
            }
            Ok(queued.expect("there is a run"))
        })
    }

    fn inputs_for(&self, rank: usize, inputs: Inputs, hidden: Option<Tensor>) -> Result<Inputs> {
        let own = if rank + 1 < self.sessions.len() { pass::for_earlier_stage(inputs)? } else { inputs };
        Ok(pass::with_hidden(own, hidden))
    }

    async fn hand_on(&mut self, rank: usize, inputs: &Inputs) -> Result<Tensor> {
        let outputs = self.sessions[rank].run_async(&borrowed(inputs)).await;
        outputs.map(|own| own[HIDDEN].clone()).map_err(|error| self.group.blame(rank, error))
    }
}
