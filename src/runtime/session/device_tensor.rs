//! Tensors that stay on the device, and how tensors get there and back.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use crate::compile::Transfer;
use crate::error::{Error, Result};
use crate::ir::Port;
use crate::kernels::Storage;
use crate::runtime::gpu::{Buffer, Gpu, Purpose, Recording, Stretch};
use crate::support::background::{ensure_wanted, unblock};
use crate::tensor::{Constant, DType, Tensor};

/// A tensor in device memory, which any session of the same [`Gpu`] takes as an input without a
/// copy. Its clones share their memory, which only an app that has [its buffer](crate::wgpu31::buffer) can change.
#[derive(Clone)]
pub struct DeviceTensor {
    pub(crate) gpu: Gpu,
    pub(crate) transfer: Transfer,
    pub(crate) buffers: Vec<Buffer>,
}

/// What a run takes: a [`Tensor`] or a [`DeviceTensor`].
pub trait Input: sealed::Sealed {}

pub(super) mod sealed {
    #[derive(Clone)]
    pub enum Given {
        Host(super::Tensor),
        Device(super::DeviceTensor),
    }

    /// Lets a run's future move between threads, where a device can.
    #[cfg(not(target_family = "wasm"))]
    pub use Sync as Shareable;
    #[cfg(target_family = "wasm")]
    pub use std::any::Any as Shareable;

    pub trait Sealed: Shareable {
        fn given(&self) -> Given;
    }
}
use sealed::{Given, Sealed};

impl Input for Tensor {}
impl Sealed for Tensor {
    fn given(&self) -> Given {
        Given::Host(self.clone())
    }
}

impl Input for DeviceTensor {}
impl Sealed for DeviceTensor {
    fn given(&self) -> Given {
        Given::Device(self.clone())
    }
}

/// Refuses an app's buffer that the host cannot read.
pub(crate) fn readable(input: &dyn Input) -> Result<()> {
    match input.given() {
        Given::Device(tensor) if !tensor.buffers.iter().all(Buffer::is_readable) => {
            Err(Error::Tensor { reason: "its buffer needs COPY_SRC usage for the host to read it".into() })
        }
        _ => Ok(()),
    }
}

impl Given {
    pub(super) fn device_bytes(&self) -> u64 {
        if let Self::Device(tensor) = self { tensor.transfer.buffer_bytes().sum() } else { 0 }
    }

    pub(super) fn port(&self, name: &str) -> Port {
        let (dtype, shape) = match self {
            Self::Host(tensor) => (tensor.dtype(), tensor.shape()),
            Self::Device(tensor) => (tensor.dtype(), tensor.shape()),
        };
        Port { name: name.to_owned(), dtype, shape: shape.to_vec() }
    }
}

impl Gpu {
    /// Copies a tensor to the device.
    #[cfg(not(target_family = "wasm"))]
    pub fn upload(&self, tensor: &Tensor) -> Result<DeviceTensor> {
        crate::block_on(self.upload_async(tensor))
    }

    /// Copies a tensor to the device.
    pub async fn upload_async(&self, tensor: &Tensor) -> Result<DeviceTensor> {
        let (gpu, constant) = (self.clone(), tensor.into());
        unblock(async move || gpu.upload_constant(&constant).await).await
    }

    /// For one that is not packed.
    pub(super) async fn upload_constant(&self, constant: &Constant) -> Result<DeviceTensor> {
        let (transfer, mut buffers) =
            (Transfer::unnamed(constant.dtype(), constant.shape(), self.capabilities())?, Vec::new());
        for piece in &transfer.pieces {
            buffers.push(self.store(&constant.part(piece.clone()), transfer.storage).await?);
        }
        self.submit(Recording::default(), |_, _| {}).await?;
        Ok(DeviceTensor { gpu: self.clone(), transfer, buffers })
    }

    /// A tensor of zeros, for which nothing is copied.
    #[cfg(not(target_family = "wasm"))]
    pub fn zeros(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<DeviceTensor> {
        crate::block_on(self.zeros_async(dtype, shape))
    }

    /// A tensor of zeros, for which nothing is copied.
    pub async fn zeros_async(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<DeviceTensor> {
        let (gpu, transfer) = (self.clone(), Transfer::unnamed(dtype, shape.as_ref(), self.capabilities())?);
        unblock(async move || gpu.zeros_as(transfer).await).await
    }

    pub(super) async fn zeros_as(&self, transfer: Transfer) -> Result<DeviceTensor> {
        let mut buffers = Vec::new();
        for bytes in transfer.buffer_bytes() {
            buffers.push(self.allocate(bytes, Purpose::Tensor).await?);
        }
        Ok(DeviceTensor { gpu: self.clone(), transfer, buffers })
    }

    /// A tensor of more rows, which starts as `held` does and has zeros after that.
    pub(super) async fn grown(&self, held: &DeviceTensor, transfer: Transfer) -> Result<DeviceTensor> {
        let grown = self.zeros_as(transfer).await?;
        grown.copy_from(0, held, 0..held.shape().iter().product()).await?;
        // Until then the old buffers are not freed, and a whole state would be on the device twice.
        self.wait_async().await.map(|()| grown)
    }

    /// A new buffer that holds `constant` by the next submission. The host never holds more than a chunk of it.
    pub(super) async fn store(&self, constant: &Constant, storage: Storage) -> Result<Buffer> {
        /// The bytes on their way between two waits.
        const STAGED: usize = 16 << 20;
        /// A chunk that fits the CPU's cache is copied a third faster. In a browser, each costs a trip to the file's process.
        const CHUNKS: usize = if cfg!(target_family = "wasm") { 1 } else { 16 };
        /// A submission takes time for every buffer that is alive, so up to this many elements get none of their own.
        const SMALL: usize = 4096;
        let len = if constant.is_count() { 0 } else { constant.len() };
        let buffer = self.allocate(storage.buffer_bytes(len), Purpose::Tensor).await?;
        let chunk = storage.elements_in((STAGED / CHUNKS) as u64);
        for start in (0..len).step_by(chunk) {
            ensure_wanted()?;
            let bytes = constant.patiently(|| constant.bytes(start..len.min(start + chunk))).await?;
            if len <= SMALL {
                let all = [&storage.codebook(), &*storage.encode(&bytes)].concat();
                return self.write_later(&buffer, &all).await.map(|()| buffer);
            }
            let mut writes = vec![(&buffer, storage.data_bytes(start), storage.encode(&bytes))];
            writes
                .extend((start == 0 && storage.codebook_bytes() > 0).then(|| (&buffer, 0, storage.codebook().into())));
            self.submit(Recording { writes, ..Recording::default() }, |_, _| {}).await?;
            if (start / chunk + 1).is_multiple_of(CHUNKS) && len > chunk {
                self.wait_async().await?;
            }
        }
        Ok(buffer)
    }
}

impl DeviceTensor {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.transfer.port.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.transfer.port.shape
    }

    /// Copies the tensor to the host, after the run that makes it.
    #[cfg(not(target_family = "wasm"))]
    pub fn read(&self) -> Result<Tensor> {
        crate::block_on(self.read_async())
    }

    /// Copies the tensor to the host, after the run that makes it.
    pub async fn read_async(&self) -> Result<Tensor> {
        readable(self)?;
        let Self { gpu, transfer, buffers } = self.clone();
        unblock(async move || {
            let mut arriving = Arriving::new(&transfer);
            for (buffer, len) in buffers.iter().zip(transfer.data_bytes()) {
                gpu.read(buffer, len, |bytes| arriving.receive(bytes)).await?;
            }
            arriving.finish()
        })
        .await
    }
}

impl DeviceTensor {
    /// Copies `elements` of a tensor that is stored alike, to the position `at` and on.
    pub(super) async fn copy_from(&self, at: usize, source: &Self, elements: Range<usize>) -> Result<()> {
        self.gpu.copy_bytes(&self.stretches(at, source, elements)).await
    }

    /// The bytes that such a copy takes from each buffer, and where in which buffer they go.
    pub(super) fn stretches<'a>(&'a self, at: usize, source: &'a Self, elements: Range<usize>) -> Vec<Stretch<'a>> {
        let (bytes, mut copies) = (|elements: usize| self.transfer.storage.data_bytes(elements), Vec::new());
        for (old, from) in source.transfer.pieces.iter().zip(&source.buffers) {
            for (new, to) in self.transfer.pieces.iter().zip(&self.buffers) {
                // These count from the first element that is copied.
                let start = old.start.saturating_sub(elements.start).max(new.start.saturating_sub(at));
                let end = old.end.min(elements.end).saturating_sub(elements.start).min(new.end.saturating_sub(at));
                let in_old = |place: usize| bytes(elements.start + place - old.start);
                copies.extend(
                    (start < end).then(|| (from, in_old(start)..in_old(end), to, bytes(at + start - new.start))),
                );
            }
        }
        copies
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceTensor({} {:?})", self.dtype(), self.shape())
    }
}

/// The bytes for each of a transfer's buffers.
pub(super) fn departing<'a>(transfer: &Transfer, tensor: &'a Tensor) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let size = tensor.dtype().size();
    transfer
        .pieces
        .iter()
        .map(move |piece| transfer.storage.encode(&tensor.as_bytes()[piece.start * size..piece.end * size]))
}

/// A tensor that comes back from the device piece by piece.
pub(super) struct Arriving<'a> {
    transfer: &'a Transfer,
    bytes: Vec<u8>,
    whole: Option<Result<Tensor>>,
}

impl<'a> Arriving<'a> {
    pub fn new(transfer: &'a Transfer) -> Self {
        Self { transfer, bytes: Vec::new(), whole: None }
    }

    pub fn receive(&mut self, piece: &[u8]) {
        // The usual single piece is decoded straight from the mapped buffer.
        match self.transfer.pieces.len() {
            1 => self.whole = Some(self.transfer.storage.decode(&self.transfer.port.shape, piece)),
            _ => self.bytes.extend_from_slice(piece),
        }
    }

    pub fn finish(self) -> Result<Tensor> {
        self.whole.unwrap_or_else(|| self.transfer.storage.decode(&self.transfer.port.shape, &self.bytes))
    }
}
