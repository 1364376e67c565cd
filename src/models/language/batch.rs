//! Several answers at once. A run of the model then reads its weights once for a token of each.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::conversation::Conversation;
use super::job::Job;
use super::pool::{MOST_LANES, Pool, plain_step};
use super::token::{StopReason, Token};
use crate::{Error, Result, block_on};

/// Copying fewer tokens of another's cache takes longer than reading them.
const FEWEST_SHARED: usize = 16;

/// Jobs that decode together, each at its own position. They join and leave between any two tokens, and an answer does not
/// depend on its neighbours beyond rounding.
///
/// Up to 64 jobs of one model share each run. A prompt takes what it has in common with another member's text from that one's
/// cache, even if that one has ended.
///
/// ```no_run
/// use tilewright::{Batch, Chat, GenerateOptions, Gpu, LanguageModel, Message};
///
/// let model = LanguageModel::open(&Gpu::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let mut batch = Batch::default();
/// for question in ["Why is the sky blue?", "What is a volcano?"] {
///     batch.join(model.chat_job(&Chat::new([Message::user(question)]), &GenerateOptions::default())?);
/// }
/// while !batch.is_idle() {
///     for (member, event) in batch.step() {
///         println!("{member}: {event:?}");
///     }
/// }
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Default)]
pub struct Batch {
    /// In the order in which they joined.
    members: BTreeMap<usize, Member>,
    joined: usize,
    pool: Option<Pool>,
    events: Vec<(usize, BatchEvent)>,
}

struct Member {
    job: Job,
    conversation: Conversation,
    has_begun: bool,
    /// Whether its last event has been given.
    is_done: bool,
    /// Whether there was no memory for it in the pool.
    stays_alone: bool,
}

/// What has happened to a member of a [`Batch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BatchEvent {
    /// Its answer has one more token.
    Token(Token),
    /// Its answer is whole. This or a failure is its last event.
    Ended(StopReason),
    /// Its answer cannot go on.
    Failed(Error),
}

impl Batch {
    /// Adds a job, with a new conversation. Gives its number, which no other member ever has.
    pub fn join(&mut self, job: Job) -> usize {
        let conversation = Conversation::new(&job.engine);
        self.join_with(job, conversation)
    }

    /// The same, with a conversation that the job goes on with. The cache of another model's is dropped.
    pub fn join_with(&mut self, job: Job, mut conversation: Conversation) -> usize {
        if !Arc::ptr_eq(&job.engine, &conversation.engine) {
            let chat = conversation.chat;
            conversation = Conversation::new(&job.engine);
            conversation.chat = chat;
        }
        self.members
            .insert(self.joined, Member { job, conversation, has_begun: false, is_done: false, stays_alone: false });
        self.joined += 1;
        self.joined - 1
    }

    /// Takes a member out, whether it has ended or not, and gives its conversation. Until then it holds its cache.
    pub fn leave(&mut self, member: usize) -> Option<Conversation> {
        self.unseat(member);
        self.members.remove(&member).map(|own| own.conversation)
    }

    /// Whether every member has had its last event.
    pub fn is_idle(&self) -> bool {
        self.members.values().all(|member| member.is_done)
    }

    /// The tokens at the start of a member's prompt that it did not have to read. That is known by its first event.
    pub fn reused_tokens(&self, member: usize) -> Option<usize> {
        self.members.get(&member).map(|own| own.job.reused)
    }

    /// Reads about one chunk of the prompts that wait, and gives every other member its next token.
    pub fn step(&mut self) -> Vec<(usize, BatchEvent)> {
        self.members_that(|_| true).into_iter().for_each(|member| self.report(member, Ok(())));
        let decoding = self.members_that(|own| own.job.made() > 0);
        self.read_prompts();
        let is_alone = self.members_that(|_| true).len() == 1;
        self.seat_all(if is_alone { &[] } else { &decoding });
        for member in decoding {
            if self.pool.as_ref().and_then(|pool| pool.lane_of(member)).is_none() {
                self.advance(member, is_alone);
            }
        }
        self.run_pool();
        if self.is_idle() {
            self.pool = None;
        }
        std::mem::take(&mut self.events)
    }

    /// Of those that go on.
    fn members_that(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<usize> {
        self.members.iter().filter(|(_, own)| !own.is_done && is_wanted(own)).map(|(&number, _)| number).collect()
    }

    fn member(&mut self, member: usize) -> &mut Member {
        self.members.get_mut(&member).expect("it has not left")
    }

    /// Gives the events that some work on a member has led to.
    fn report(&mut self, member: usize, mut outcome: Result<()>) {
        let Member { job, conversation, is_done, .. } = self.members.get_mut(&member).expect("it has not left");
        while outcome.is_ok() && !job.has_ended() && !job.chosen.is_empty() {
            outcome = job
                .give(conversation)
                .map(|token| self.events.extend(token.map(|own| (member, BatchEvent::Token(own)))));
        }
        if let Some(last) = outcome.err().map(BatchEvent::Failed).or(job.stop.map(BatchEvent::Ended)) {
            (*is_done, job.ahead) = (true, None);
            self.events.push((member, last));
            self.unseat(member);
        }
    }

    /// With the member's own cache.
    fn advance(&mut self, member: usize, may_go_on: bool) {
        let Member { job, conversation, .. } = self.member(member);
        let outcome = block_on(job.advance(conversation, may_go_on));
        self.report(member, outcome);
    }

    /// One after another, so that the later can share the work of the earlier.
    fn read_prompts(&mut self) {
        let mut read = 0;
        for member in self.members_that(|own| own.job.made() == 0) {
            if !std::mem::replace(&mut self.member(member).has_begun, true) {
                self.begin(member);
            }
            let Member { job, conversation, .. } = self.member(member);
            let chunk = conversation.sequence.rules.chunk;
            // A short run takes longer than its tokens would in a long one.
            read += (job.text.len() - conversation.sequence.tokens.len()).max(chunk / 8);
            self.advance(member, false);
            if read >= chunk {
                break;
            }
        }
    }

    /// Starts from the cache that has the most of its prompt.
    fn begin(&mut self, member: usize) {
        let job = &self.members[&member].job;
        let usable = |own: &Member| {
            let sequence = &own.conversation.sequence;
            sequence.trimmed(sequence.shared_with(&job.text[..job.text.len() - 1])).1
        };
        let others = self.members.iter().filter(|(_, own)| Arc::ptr_eq(&own.job.engine, &job.engine));
        let best = others.map(|(&number, own)| (usable(own), number)).max();
        if let Some((tokens, other)) = best.filter(|own| own.0 >= usable(&self.members[&member]) + FEWEST_SHARED) {
            let sequence = &self.members[&other].conversation.sequence;
            let fork = match self.pool.as_ref().and_then(|pool| pool.lane_of(other).map(|lane| (pool, lane))) {
                Some((pool, lane)) => pool.fork(lane, sequence, tokens),
                None => block_on(sequence.forked(tokens, None)),
            };
            // Without the copy it reads its prompt, and meets any fault of the device there.
            fork.into_iter().for_each(|fork| self.member(member).conversation.sequence = fork);
        }
        let Member { job, conversation, .. } = self.member(member);
        job.begin(conversation);
    }

    /// Leaves in the pool those of `wanted` whose next step it can make, if that is more than one.
    fn seat_all(&mut self, wanted: &[usize]) {
        let step_of = |own: &Member| {
            plain_step(&own.conversation.sequence, own.job.text.len())
                .filter(|_| own.job.ahead.is_none() && !own.stays_alone)
        };
        let mut steps = BTreeMap::new();
        steps.extend(wanted.iter().filter_map(|member| Some((*member, step_of(&self.members[member])?))));
        if steps.len() < 2 {
            steps.clear();
        }
        let misfits = self.pool.iter().flat_map(|pool| {
            let fits = |lane, member| steps.get(&member).is_some_and(|&step| pool.has_room(lane, step));
            pool.seats.iter().enumerate().filter(move |(lane, seat)| !fits(*lane, seat.member)).map(|own| own.1.member)
        });
        Vec::from_iter(misfits).into_iter().for_each(|member| self.unseat(member));
        for member in steps.into_keys() {
            let own = self.members.get_mut(&member).expect("it has not left");
            self.pool.take_if(|pool| pool.seats.is_empty() && !Arc::ptr_eq(&pool.engine, &own.job.engine));
            let pool = self.pool.get_or_insert_with(|| Pool::new(&own.job.engine));
            let may_join = Arc::ptr_eq(&pool.engine, &own.job.engine) && pool.seats.len() < MOST_LANES;
            if let Some(step) = step_of(own).filter(|_| may_join && pool.lane_of(member).is_none()) {
                own.stays_alone = pool.admit(member, &own.conversation.sequence, step, own.job.room()).is_err();
            }
        }
    }

    /// Gives a member its cache back. If that cannot be done, it has to read its text again.
    fn unseat(&mut self, member: usize) {
        let Some((lane, pool)) = self.pool.as_mut().and_then(|pool| Some((pool.lane_of(member)?, pool))) else {
            return;
        };
        let sequence = &mut self.members.get_mut(&member).expect("it has not left").conversation.sequence;
        match pool.fork(lane, sequence, sequence.tokens.len()) {
            Ok(own) => *sequence = own,
            Err(_) => sequence.free(),
        }
        if pool.vacate(lane).is_err() {
            self.drop_pool();
        }
    }

    /// Its members go on alone, from the start of their texts.
    fn drop_pool(&mut self) {
        for seat in self.pool.take().into_iter().flat_map(|pool| pool.seats) {
            let own = self.member(seat.member);
            own.conversation.sequence.free();
            own.stays_alone = true;
        }
    }

    fn run_pool(&mut self) {
        let seated =
            |batch: &Self| Vec::from_iter(batch.pool.iter().flat_map(|pool| &pool.seats).map(|seat| seat.member));
        let mut choices = BTreeMap::new();
        for member in seated(self) {
            match self.member(member).job.choices(&[]) {
                Ok(own) => choices.extend(own.into_iter().map(|choice| (member, choice))),
                Err(error) => self.report(member, Err(error)),
            }
        }
        let members = seated(self);
        let Some(pool) = self.pool.as_ref().filter(|_| !members.is_empty()) else { return };
        let runs = Vec::from_iter(members.iter().map(|member| {
            let Member { job: Job { text, .. }, conversation, .. } = &self.members[member];
            (text[text.len() - 1], conversation.sequence.run(text.len() - 1, text.len(), 1, false))
        }));
        let tokens = Vec::from_iter(runs.iter().map(|(token, run)| (*token, run.step)));
        let choices = Vec::from_iter(members.iter().filter_map(|member| choices.remove(member)));
        // Alone, each may fit, or else fails for itself.
        let Ok(chosen) = pool.run(&tokens, &choices) else { return self.drop_pool() };
        for ((&member, (_, run)), chosen) in members.iter().zip(runs).zip(chosen) {
            let Member { job, conversation, .. } = self.member(member);
            conversation.sequence.cursor = run.next;
            conversation.sequence.reach(&job.text);
            job.chosen.push_back(chosen);
        }
        members.into_iter().for_each(|member| self.report(member, Ok(())));
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("members", &self.members.len()).finish_non_exhaustive()
    }
}
