//! Several devices of one machine, which work together.

#[cfg(not(target_family = "wasm"))]
mod collectives;
#[cfg(not(target_family = "wasm"))]
mod work;

use std::fmt;
use std::sync::Arc;

#[cfg(not(target_family = "wasm"))]
pub use self::work::ReduceOp;
use super::gpu::Gpu;
use crate::error::Error;

/// Several devices of one machine, which may be of different makers. A member's *rank* is its place among them.
///
/// It has NCCL's collectives, and is what a [language model](crate::LanguageModel::split) or a
/// [trainer](crate::Trainer::set_group) is spread over. Clones share it.
///
/// ```
/// use tilewright::{Gpu, Group, ReduceOp, Tensor};
///
/// let group = Group::new([Gpu::new()?, Gpu::new()?])?;
/// let upload = |rank: usize, data: [f32; 2]| group.gpus()[rank].upload(&Tensor::new([2], data)?);
/// let sums = group.all_reduce(&[upload(0, [1.0, 2.0])?, upload(1, [10.0, 20.0])?], ReduceOp::Sum)?;
/// assert_eq!(sums[1].read()?.as_slice::<f32>()?, [11.0, 22.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone)]
pub struct Group {
    gpus: Arc<[Gpu]>,
    #[cfg(not(target_family = "wasm"))]
    shared: Arc<collectives::Shared>,
}

impl Group {
    /// They must be different devices, but may be of one adapter.
    #[cfg(not(target_family = "wasm"))]
    pub fn new(gpus: impl IntoIterator<Item = Gpu>) -> Result<Self, Error> {
        let gpus = Vec::from_iter(gpus);
        if gpus.is_empty() || (1..gpus.len()).any(|rank| gpus[..rank].contains(&gpus[rank])) {
            return Err(Error::input("gpus", "a group takes at least one device, and each only once"));
        }
        Ok(Self::of(gpus))
    }

    fn of(gpus: Vec<Gpu>) -> Self {
        Self {
            #[cfg(not(target_family = "wasm"))]
            shared: Arc::new(collectives::Shared::new(gpus.len())),
            gpus: gpus.into(),
        }
    }

    /// Its members, by rank.
    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus
    }

    /// Makes an error of one member's, such as its loss or its lack of memory, say which that is.
    pub fn blame(&self, rank: usize, error: Error) -> Error {
        match self.gpus.get(rank).filter(|_| self.gpus.len() > 1) {
            Some(gpu) => error.on(&format!("device {rank} ({})", gpu.adapter())),
            None => error,
        }
    }
}

impl From<&Gpu> for Group {
    fn from(gpu: &Gpu) -> Self {
        Self::of(vec![gpu.clone()])
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group({:?})", self.gpus)
    }
}
