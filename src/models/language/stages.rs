//! A model's sessions, one for each device, which take a run's hidden states from one to the next through the host.

use super::caches::Caches;
use super::pass::{self, HIDDEN, Inputs, borrowed};
use crate::{Group, Input, Queued, Result, Session, Tensor};

pub(super) struct Stages {
    pub group: Group,
    /// By rank.
    pub sessions: Vec<Session>,
    pub hidden_size: usize,
}

type Borrowed<'a> = [(&'a str, &'a dyn Input)];

impl Stages {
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

    /// Queues a run. It may take its token from the run that is choosing that, which the host then need not wait for.
    pub async fn queue(&mut self, mut inputs: Inputs, choosing: Option<&Queued>) -> Result<Queued> {
        inputs.retain(|(name, _)| choosing.is_none() || *name != "tokens");
        #[cfg(not(target_family = "wasm"))]
        if self.sessions.len() > 1 {
            return self.relay(inputs, choosing).await;
        }
        let token = choosing.map(|run| ("tokens", &run.outputs()["token"] as &dyn Input));
        self.sessions[0].queue_async(&Vec::from_iter(borrowed(&inputs).into_iter().chain(token))).await
    }

    /// Each stage is encoded while the one before it runs.
    #[cfg(not(target_family = "wasm"))]
    async fn relay(&mut self, inputs: Inputs, choosing: Option<&Queued>) -> Result<Queued> {
        let mut before = None::<Queued>;
        for rank in 0..self.sessions.len() {
            let (own, token) =
                (self.inputs_for(rank, inputs.clone(), None)?, choosing.map(|run| ("tokens", run, "token")));
            let relayed = Vec::from_iter(token.into_iter().chain(before.as_ref().map(|run| (HIDDEN, run, HIDDEN))));
            let queued = self.sessions[rank].queue_after_async(&borrowed(&own), &relayed).await;
            if let Some(before) = before.take_if(|_| queued.is_err()) {
                before.wait_async().await.map_err(|error| self.group.blame(rank - 1, error))?;
            }
            before = Some(queued.map_err(|error| self.group.blame(rank, error))?);
        }
        Ok(before.expect("there is a stage"))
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
    pub fn overlap(&mut self, runs: &[Inputs]) -> Result<Queued> {
        /// A run may compile shaders, which recurses deeply.
        const STACK_BYTES: usize = 8 << 20;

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
                let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                thread
                    .spawn_scoped(scope, move || {
                        runs.iter().zip(from).all(|(run, hidden)| sender.send(hand_on(run, hidden)).is_ok())
                    })
                    .map_err(crate::Error::custom)?;
            }
            let mut queued = None;
            for (run, hidden) in runs.iter().zip(arriving) {
                let inputs = pass::with_hidden(run.clone(), hidden?);
                let outcome = queued.take().map_or(Ok(()), |own: Queued| own.wait().map(drop));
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
