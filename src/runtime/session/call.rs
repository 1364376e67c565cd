//! What a run is given. It borrows nothing, so it can go to another thread.

use super::device_tensor::sealed::Given;
use super::{DeviceTensor, State};
use crate::compile::{Plan, Transfer};
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct Call {
    pub inputs: Vec<(String, Given)>,
    pub state: State,
}

impl Call {
    pub fn device_bytes(&self) -> u64 {
        self.inputs.iter().map(|(_, given)| given.device_bytes()).sum::<u64>() + self.state.bytes()
    }

    /// Stores anew the tensors from before the device lost f16, which lie in another form than a later plan reads.
    pub(super) async fn conform(&mut self, plan: &Plan, can_wait: bool) -> Result<()> {
        if self.state.gpu().edition() == 0 {
            return Ok(());
        }
        let differs = |own: &DeviceTensor, wanted: &Transfer| {
            let differs = own.dtype() == wanted.port.dtype && own.transfer.storage != wanted.storage;
            let reason = "it is from before the device's f16 was turned off: read it, and upload or set it again";
            if differs && !can_wait { Err(Error::input(&wanted.port.name, reason)) } else { Ok(differs) }
        };
        for wanted in &plan.inputs {
            if let Some((_, Given::Device(own))) = self.inputs.iter_mut().find(|(name, _)| *name == wanted.port.name)
                && differs(own, wanted)?
            {
                *own = own.gpu.upload_async(&own.read_async().await?).await?;
            }
        }
        for wanted @ Transfer { port, .. } in &plan.states {
            if self.state.tensor(&port.name).map_or(Ok(false), |own| differs(&own, wanted))? {
                self.state.set_async(&port.name, self.state.get_async(&port.name).await?).await?;
            }
        }
        Ok(())
    }
}
