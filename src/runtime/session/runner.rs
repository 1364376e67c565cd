//! What takes a run to the device: a plain submission, an app's encoder, the profiler or the checker.

use std::time::Duration;

use super::StateFault;
use super::execute::{Buffers, Delivery};
use crate::compile::{Plan, Transfer};
use crate::error::Result;
use crate::runtime::gpu::{Buffer, Gpu, Recording};

/// One stage of a run, with all of its buffers found.
pub(crate) struct Run<'a> {
    pub gpu: &'a Gpu,
    pub plan: &'a Plan,
    /// It has a command for each of the plan's dispatches.
    pub recording: Recording<'a>,
    pub buffers: Buffers<'a>,
    /// Where a failure must be recorded, if the run writes state.
    pub state_fault: Option<StateFault>,
    pub delivery: Delivery,
}

pub(crate) trait Runner {
    /// The caller's own buffer for an output that stays on the device.
    fn buffer_for(&self, _: &Transfer) -> Result<Option<Buffer>> {
        Ok(None)
    }

    /// Refuses a run before any of it is done.
    fn check(&self, _: &Plan, _: Buffers<'_>) -> Result<()> {
        Ok(())
    }

    /// As [`Gpu::submit`].
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>>;
}

pub(crate) struct Submit;

impl Runner for Submit {
    async fn run(&mut self, run: Run<'_>, receive: impl FnMut(usize, &[u8])) -> Result<Option<Duration>> {
        run.gpu.submit(run.recording, receive).await
    }
}
