//! Data-parallel training.
//!
//! Only the first device has the optimiser, and the others get its weights before each step. Devices of different makers round
//! differently, so replicas that each made the update would drift apart.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::parameters::Part;
use super::step::{GIVES_GRADIENTS, GRADIENT_NORM, HAS_EARLIER, LOSS, RATES};
use super::trainer::{Inputs, number, session, survived, together};
use super::{StepReport, Trainer};
use crate::error::{Error, Result};
use crate::runtime::group::Group;
use crate::runtime::session::{DeviceTensor, Input, Outputs, Session, Streamed};
use crate::support::background::{self, block_on};
use crate::tensor::Tensor;

pub(super) struct Replicas {
    group: Group,
    /// Of each member but the first.
    sessions: Vec<Session>,
}

/// A batch, with the inputs that the trainer adds.
type Job<'a> = (Inputs<'a>, Vec<(&'static str, Tensor)>);

impl Trainer {
    /// Has [`step_parallel`](Self::step_parallel) share its batches among the members of a group. The first must be this
    /// trainer's own device, which goes on doing all else alone.
    pub fn set_group(&mut self, group: &Group) -> Result<()> {
        if group.gpus()[0] != *self.session.gpu() {
            return Err(Error::input("group", "its first member must be the trainer's own device"));
        }
        let sessions = group.gpus()[1..].iter().map(|gpu| session(gpu, &self.source)).collect();
        self.replicas = Some(Replicas { group: group.clone(), sessions });
        Ok(())
    }

    /// Gives what [accumulating](Self::accumulate) all batches but the last, and a [step](Self::step) on that, would give. The
    /// members of the [group](Self::set_group) take the batches in turn, so a batch's device tensors must lie on its own member.
    ///
    /// The gradients are summed, a bucket at a time, while the backward passes go on. A batch norm's running statistics follow
    /// the first member's batches. They alone may move in a step that is skipped or fails, which leaves no gradients accumulated.
    pub fn step_parallel(&mut self, batches: &[&[(&str, &dyn Input)]]) -> Result<StepReport> {
        if batches.is_empty() {
            return Err(Error::input("batches", "there must be at least one"));
        }
        self.counts.check()?;
        let alone = || Replicas { group: self.session.gpu().into(), sessions: Vec::new() };
        let mut replicas = self.replicas.take().unwrap_or_else(alone);
        let outcome = self.step_with(&mut replicas, batches);
        (self.replicas, self.counts.waiting, self.counts.waiting_loss) = (Some(replicas), 0, 0.0);
        outcome
    }

    fn step_with(&mut self, Replicas { group, sessions }: &mut Replicas, batches: &[Inputs]) -> Result<StepReport> {
        let (group, members) = (&*group, group.gpus().len().min(batches.len()));
        self.share_weights(group, sessions)?;
        let jobs = Vec::from_iter((0..members).map(|rank| self.jobs(rank, members, batches)));
        let names =
            Vec::from_iter(self.parameters.buckets_with(Part::Gradients).map(|own| own.state_name(Part::Gradients)));
        let (outputs, sums) = std::thread::scope(|scope| {
            let ((sender, streamed), names) = (channel(), &names);
            let start = |(rank, (session, jobs)): (_, (_, _))| {
                let sender = sender.clone();
                background::start(scope, move || {
                    learn(session, rank, jobs, names, &sender).map_err(|error| group.blame(rank, error))
                })
            };
            let threads = Vec::from_iter(
                [&mut self.session]
                    .into_iter()
                    .chain(sessions)
                    .zip(jobs.iter().map(Vec::as_slice))
                    .enumerate()
                    .map(start),
            );
            drop(sender);
            let sums = sum_buckets(group, members, names, streamed);
            let joined = threads.into_iter().map(|join| join());
            (joined.collect::<Result<Vec<_>>>(), sums)
        });
        let (mut outputs, sums) = (outputs?, sums?);

        let last = outputs[(batches.len() - 1) % members].pop().expect("each batch has its outputs");
        for place in 0..batches.len() - 1 {
            self.counts.note_waiting(number(&outputs[place % members][place / members], LOSS)?);
        }
        let rates = self.rates((self.counts.waiting_loss + number(&last, LOSS)?).is_finite())?;
        let gradients = sums.iter().map(|(name, own)| (name.as_str(), own as &dyn Input));
        let updated = self.session.run(&Vec::from_iter(gradients.chain([(RATES, &rates as _)])));
        self.conclude(number(&updated.map_err(|error| group.blame(0, error))?, GRADIENT_NORM)?, last)
    }

    fn share_weights(&self, group: &Group, sessions: &[Session]) -> Result<()> {
        let (source, states) = (self.session.state(), Vec::from_iter(sessions.iter().map(Session::state)));
        block_on(self.parameters.upload(source))
            .and_then(|()| source.validate())
            .map_err(|error| group.blame(0, error))?;
        let names = Vec::from_iter(self.parameters.buckets.iter().map(|own| own.state_name(Part::Weights)));
        let receive = |rank: usize| {
            let Some(state) = rank.checked_sub(1).map(|place| states[place]) else { return Ok(()) };
            // All that a failed run may have spoiled is written anew.
            state.forget_fault();
            names.iter().try_for_each(|name| {
                let weights = source.tensor(name).expect("they were uploaded");
                group.copy(&weights, rank, state.tensor(name)).map(|copy| state.insert(name.clone(), copy))
            })
        };
        group.each(receive).map(drop)
    }

    fn jobs<'a>(&self, rank: usize, members: usize, batches: &[Inputs<'a>]) -> Vec<Job<'a>> {
        let job = |place: usize| {
            let (has_earlier, is_last) =
                (place > rank || rank == 0 && self.counts.waiting > 0, place + members >= batches.len());
            let mut own = self.inputs_of_batch(place);
            own.extend((has_earlier || !is_last).then(|| (HAS_EARLIER, Tensor::scalar(has_earlier))));
            own.extend(is_last.then(|| (GIVES_GRADIENTS, Tensor::scalar(true))));
            (batches[place], own)
        };
        (rank..batches.len()).step_by(members).map(job).collect()
    }
}

/// Gives the model's outputs for each job. The last sends the gradients of all, which are the outputs called `buckets`.
fn learn(
    session: &mut Session,
    rank: usize,
    jobs: &[Job],
    buckets: &[String],
    to: &Sender<Streamed>,
) -> Result<Vec<Outputs>> {
    let ((batch, own), earlier) = jobs.split_last().expect("each member that takes part has one");
    let mut run = || {
        let earlier = earlier.iter().map(|(batch, own)| session.run(&together(batch, own)));
        let mut all = earlier.collect::<Result<Vec<_>>>()?;
        let last = session
            .stream(&together(batch, own), rank, to.clone())?
            .into_iter()
            .filter(|own| !buckets.contains(&own.0));
        all.push(Outputs(last.map(|(name, own)| Ok((name, own.read()?))).collect::<Result<_>>()?));
        Ok(all)
    };
    let outcome = run();
    survived(session, outcome)
}

/// Sums each bucket on the first member, in the order of the ranks, once all have sent it.
fn sum_buckets(
    group: &Group,
    members: usize,
    buckets: &[String],
    streamed: Receiver<Streamed>,
) -> Result<Vec<(String, DeviceTensor)>> {
    let (mut arrived, mut sums) = (HashMap::new(), Vec::new());
    for (rank, name, gradients) in streamed.into_iter().filter(|own| buckets.contains(&own.1)) {
        let parts = arrived.entry(name.clone()).or_insert_with(|| vec![None; members]);
        parts[rank] = Some(group.copy(&gradients, 0, None)?);
        if parts.iter().all(Option::is_some) {
            sums.push((name, group.sum(&Vec::from_iter(parts.drain(..).flatten()), 0)?));
        }
    }
    Ok(sums)
}

#[test]
fn a_bucket_is_complete_before_the_backward_pass_goes_on() {
    use crate::compile::Place;
    use crate::{Forward, TrainOptions};

    let layers = ["first", "second", "third"];
    let parameters = layers.map(|name| (name, Tensor::new([1280, 1280], vec![0.0_f32; 1280 * 1280]).unwrap()));
    let model = move |forward: &mut Forward| {
        let x = forward.input("x")?;
        let y = layers.iter().try_fold(x, |x, name| forward.parameter(name).map(|own| x.matmul(own).tanh()))?;
        forward.graph().output("loss", y.sum(..));
        Ok(())
    };
    let mut trainer = Trainer::new(&crate::Gpu::new().unwrap(), parameters, &TrainOptions::sgd(0.1), model).unwrap();
    let x = Tensor::new([8, 1280], vec![0.0_f32; 8 * 1280]).unwrap();
    let batch = [("x", &x as &dyn Input)];
    let (_, own) = trainer.jobs(0, 1, &[&batch]).remove(0);
    let plan = trainer.session.plan(&together(&batch, &own)).unwrap();
    let end = |index| {
        plan.dispatches.iter().rposition(|own| own.places.contains(&Place::Output { index, piece: 0 })).unwrap()
    };
    assert!(end(3) + 1 < end(2) && end(2) + 1 < end(1), "{plan}");
}
