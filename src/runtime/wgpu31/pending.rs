//! Results that are on their way to the host.

use std::fmt;
use std::sync::Arc;

use crate::compile::Transfer;
use crate::error::{Error, Result};
use crate::runtime::gpu::{Arrival, Gpu};
use crate::runtime::session::{Outputs, StateFault, reported};

/// What a [`Recorder`](super::Recorder) was asked to read, and whether its runs met a bad index.
pub struct Pending {
    gpu: Gpu,
    /// In the encoder's order, with the end of its work last.
    pub(super) awaited: std::collections::VecDeque<(Awaited, Arrival)>,
    bytes: Vec<u8>,
    outcome: Result<Outputs>,
}

pub(super) enum Awaited {
    /// One buffer of a tensor. The last has the tensor's name and form.
    Piece(Option<Transfer>),
    /// A run's status word, with what its codes mean, and where to record a failure if it writes state.
    Status(Arc<[Error]>, Option<StateFault>),
    End,
}

impl Pending {
    pub(super) fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), awaited: Default::default(), bytes: Vec::new(), outcome: Ok(Outputs(Vec::new())) }
    }

    /// The tensors that were read, once the device has done the encoder's work, and until then `None`. It never blocks.
    pub fn poll(&mut self) -> Result<Option<Outputs>> {
        // After one run has failed, the others' statuses are still read, for their sessions' sake.
        while !self.awaited.is_empty() {
            match self.take_next() {
                Ok(false) => return Ok(None),
                Ok(true) => {}
                Err(error) => {
                    self.outcome = Err(error);
                    self.awaited.clear();
                }
            }
        }
        self.outcome.clone().map(Some)
    }

    /// Says whether it had arrived.
    fn take_next(&mut self) -> Result<bool> {
        if !self.gpu.collect(&mut self.awaited[0].1, |bytes| self.bytes.extend(bytes))? {
            return Ok(false);
        }
        match (self.awaited.pop_front().map(|(awaited, _)| awaited), &mut self.outcome) {
            (Some(Awaited::Piece(Some(Transfer { port, storage, .. }))), outcome) => {
                let tensor = storage.decode(&port.shape, &std::mem::take(&mut self.bytes))?;
                if let Ok(outputs) = outcome {
                    outputs.0.push((port.name, tensor));
                }
            }
            (Some(Awaited::Status(errors, state_fault)), outcome) => {
                if let Err(error) = reported(&std::mem::take(&mut self.bytes), &errors) {
                    state_fault.iter().for_each(|fault| fault.record(&error));
                    if outcome.is_ok() {
                        *outcome = Err(error);
                    }
                }
            }
            (Some(Awaited::End), _) if self.bytes == [0] => {
                let reason = "it refused the submission, and told the app why".into();
                return Err(Error::Device { doing: "running the app's encoder".into(), reason });
            }
            _ => {}
        }
        Ok(true)
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
