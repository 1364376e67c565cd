//! Copies a tensor to another device.

use super::{DeviceTensor, readable};
use crate::compile::Transfer;
use crate::error::{Error, Result};
use crate::runtime::gpu::{End, Gpu, carry};
use crate::support::background::{block_on, unblock};

impl DeviceTensor {
    /// Copies it to another device, after the run that makes it. It goes through the host, a few megabytes at a time.
    pub fn copy_to(&self, gpu: &Gpu) -> Result<Self> {
        let (source, target) =
            (format!("the source, {}", self.gpu.adapter()), format!("the target, {}", gpu.adapter()));
        self.cross(&|error| error.on(&source), (gpu, &|error| error.on(&target)), None)
    }

    /// The async form of [`copy_to`](Self::copy_to).
    pub async fn copy_to_async(&self, gpu: &Gpu) -> Result<Self> {
        let (tensor, gpu) = (self.clone(), gpu.clone());
        unblock(async move || tensor.copy_to(&gpu)).await
    }

    /// It may overwrite an `earlier` copy, and give that.
    pub(crate) fn cross(&self, of_source: &dyn Fn(Error) -> Error, end: End, earlier: Option<Self>) -> Result<Self> {
        let (gpu, of_target) = end;
        if *gpu == self.gpu {
            return Ok(self.clone());
        }
        readable(self)?;
        let (own, wanted) = (&self.transfer, Transfer::unnamed(self.dtype(), self.shape(), gpu.capabilities())?);
        let is_in_words =
            own.pieces.iter().chain(&wanted.pieces).all(|piece| own.storage.data_bytes(piece.start) % 4 == 0);
        // A device without f16 holds that as f32.
        if own.storage != wanted.storage || !is_in_words {
            return gpu.upload(&self.read().map_err(of_source)?).map_err(of_target);
        }
        let copy = earlier.map_or_else(|| block_on(gpu.zeros_as(wanted)), Ok).map_err(of_target)?;
        let stretches = copy.stretches(0, self, 0..self.shape().iter().product());
        carry((&self.gpu, of_source), end, &stretches).map(|()| copy.clone())
    }
}
