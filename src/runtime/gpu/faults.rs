//! Turns what wgpu reports, or panics with, into errors.

use std::time::Duration;

use wgpu::ErrorFilter;

use super::Gpu;
use crate::error::{Error, Result};

impl Gpu {
    /// Runs `work`, and catches what the device reports of it. Uncaught, that would be a panic on
    /// native targets, and zeros in a browser.
    pub(super) async fn scoped<T>(&self, doing: impl Fn() -> String, work: impl FnOnce() -> T) -> Result<T> {
        let (outcome, reports) = {
            let push = |filter| self.0.device.push_error_scope(filter);
            let (memory, validation, internal) =
                (push(ErrorFilter::OutOfMemory), push(ErrorFilter::Validation), push(ErrorFilter::Internal));
            let outcome = self.surviving(work);
            let (internal, validation, memory) = (internal.pop(), validation.pop(), memory.pop());
            (outcome, [memory, validation, internal])
        };
        for report in reports {
            match report.await {
                None => {}
                Some(wgpu::Error::OutOfMemory { .. }) => return Err(Error::OutOfMemory { doing: doing() }),
                Some(error) => return Err(self.failure(&doing(), error)),
            }
        }
        outcome
    }

    /// wgpu panics in `submit` and `poll` when the driver reports a lost device.
    fn surviving<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        // An app's device tells the app that it is lost, so here the panic is all that there is to go by.
        let message = outcome.as_ref().err().and_then(|panic| panic.downcast_ref::<String>());
        if let Some(message) = message.filter(|message| message.contains("device is lost")) {
            _ = self.0.lost.set(message.clone());
        }
        match (self.0.lost.get(), outcome) {
            (Some(reason), _) => Err(Error::DeviceLost { reason: reason.clone() }),
            (None, Ok(value)) => Ok(value),
            (None, Err(panic)) => std::panic::resume_unwind(panic),
        }
    }

    pub(super) fn failure(&self, doing: &str, reason: impl ToString) -> Error {
        match self.0.lost.get() {
            Some(reason) => Error::DeviceLost { reason: reason.clone() },
            None => Error::Device { doing: doing.to_owned(), reason: reason.to_string() },
        }
    }

    /// Blocks until a submission, or else the last one, is done, and runs its callbacks. A browser
    /// does that by itself.
    pub(super) fn drive(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.poll(wgpu::PollType::Wait { submission_index, timeout: None }).map(drop)
    }

    /// Runs the callbacks of the submissions that are done.
    pub(super) fn look(&self) -> Result<()> {
        self.poll(wgpu::PollType::Poll).map(drop)
    }

    pub(super) fn is_done(&self, submission: &wgpu::SubmissionIndex) -> Result<bool> {
        self.poll(wgpu::PollType::Wait { submission_index: Some(submission.clone()), timeout: Some(Duration::ZERO) })
    }

    /// Says whether it ended before any timeout.
    fn poll(&self, how: wgpu::PollType) -> Result<bool> {
        if cfg!(target_family = "wasm") {
            return Ok(true);
        }
        match self.surviving(|| self.0.device.poll(how))? {
            Ok(_) => Ok(true),
            Err(wgpu::PollError::Timeout) => Ok(false),
            Err(error) => Err(self.failure("waiting for a run", error)),
        }
    }

    #[cfg(all(test, not(target_family = "wasm")))]
    pub(crate) fn lose(&self) {
        self.0.device.destroy();
    }
}
