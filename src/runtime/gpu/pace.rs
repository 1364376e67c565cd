//! Keeps a session's share of the queue short, so that other threads' runs and the app's own frames get in between.
//!
//! A queue runs its submissions in order, so whatever comes next waits for all that is in flight. No API tells a
//! device's speed: it is learnt from how long submissions take.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use web_time::Instant;

use super::{AdapterKind, Gpu, lock};
use crate::compile::MOST_WORK;
use crate::error::Result;

/// How long one session's work in flight should take.
const TARGET: Duration = Duration::from_millis(12);
/// That is cut into this many submissions, so that the device has work while the host wakes to give it more.
const SUBMISSIONS: u64 = 4;
/// Tiny runs would take for ever to fill the budget, so the oldest are forgotten.
const MOST_REMEMBERED: usize = 128;

pub(crate) struct Pace(Mutex<Backlog>);

struct Backlog {
    /// The work that the device does in the target time.
    budget: u64,
    /// A queue that others keep full looks like a slow device, which must not starve this session.
    least_budget: u64,
    in_flight: VecDeque<InFlight>,
}

struct InFlight {
    submission: wgpu::SubmissionIndex,
    work: u64,
    since: Instant,
    /// The session's work in flight at that time, with its own.
    backlog: u64,
}

impl Pace {
    pub fn new(gpu: &Gpu) -> Self {
        let (budget, least_budget) = match gpu.adapter().kind {
            AdapterKind::Discrete => (SUBMISSIONS * MOST_WORK, 8_000_000_000),
            AdapterKind::Integrated | AdapterKind::Other => (16_000_000_000, 2_000_000_000),
            AdapterKind::Software => (40_000_000, 10_000_000),
        };
        Self(Mutex::new(Backlog { budget, least_budget, in_flight: VecDeque::new() }))
    }

    /// The most work for the next submission.
    pub(super) fn slice(&self) -> u64 {
        (lock(&self.0).budget / SUBMISSIONS).min(MOST_WORK)
    }

    /// Blocks until another submission may go.
    pub(super) fn make_room(&self, gpu: &Gpu) -> Result<()> {
        let mut own = lock(&self.0);
        while let Some(oldest) = own.is_full().then(|| own.in_flight.pop_front()).flatten() {
            let was_done = gpu.is_done(&oldest.submission)?;
            if !was_done {
                gpu.drive(Some(oldest.submission))?;
            }
            let measured = (oldest.backlog as f64 * TARGET.div_duration_f64(oldest.since.elapsed())) as u64;
            // One that was done before anyone looked may have been much faster.
            let least = if was_done { own.budget } else { own.least_budget };
            own.budget = measured.clamp(least, own.budget.saturating_mul(2));
        }
        Ok(())
    }

    pub(super) fn note(&self, submission: Option<wgpu::SubmissionIndex>, work: u64) {
        let mut own = lock(&self.0);
        let (since, backlog) = (Instant::now(), own.work() + work);
        own.in_flight.extend(submission.map(|submission| InFlight { submission, work, since, backlog }));
        if own.in_flight.len() > MOST_REMEMBERED {
            own.in_flight.pop_front();
        }
    }
}

impl Backlog {
    fn work(&self) -> u64 {
        self.in_flight.iter().map(|own| own.work).sum()
    }

    /// A dispatch cannot be cut. A single one is waited for only if it is so long that the gap after it costs nothing.
    fn is_full(&self) -> bool {
        self.work() / if self.in_flight.len() == 1 { 4 } else { 1 } >= self.budget
    }
}
