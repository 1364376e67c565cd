//! The tensors that outlive a run.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::device_tensor::{Arriving, DeviceTensor};
use super::execute::reported;
use super::queued::{Status, Submitted};
use crate::compile::Transfer;
use crate::error::{Error, Result};
use crate::ir::Port;
use crate::runtime::gpu::{Buffer, Gpu, Purpose, Recording, lock};
use crate::support::background::unblock;
use crate::support::order::sort_by;
use crate::tensor::{Constant, Tensor};

/// The tensors that graphs declare as [state](crate::Graph::state), by name. They stay on the device, and may be
/// larger than a binding.
///
/// Each session starts with a `State` of its own. Clones are the same state, so several sessions can
/// [share](crate::Session::set_state) one, and one session can change between several. Runs from several threads do not
/// mix, unless they wait midway for a shape, or are profiled, checked or tuned.
///
/// ```
/// use tilewright::{DType, Gpu, Graph, Tensor};
///
/// let g = Graph::new();
/// g.assign("total", g.state("total", DType::I32, []) + g.input("x", DType::I32, []));
/// let mut session = Gpu::new()?.compile(g)?;
///
/// session.state().set("total", Tensor::scalar(40))?;
/// session.run(&[("x", &Tensor::scalar(2))])?;
/// assert_eq!(session.state().get("total")?.as_slice::<i32>()?, [42]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone)]
pub struct State(Arc<Shared>);

struct Shared {
    gpu: Gpu,
    grows: bool,
    contents: Mutex<Contents>,
    /// See [`Recording::mutex`].
    submitting: Mutex<()>,
}

#[derive(Default)]
struct Contents {
    tensors: HashMap<String, DeviceTensor>,
    fault: StateFault,
    /// Queued runs that were dropped. One of them may have failed.
    unread: Vec<Submitted>,
    /// Of the queued runs that write this, and that nobody has waited for.
    watched: Vec<Weak<Status>>,
}

/// The blocking calls.
#[cfg(not(target_family = "wasm"))]
impl State {
    /// Gives a tensor the value that the next run finds, from a [`Tensor`] or a [`Constant`].
    pub fn set(&self, name: &str, value: impl Into<Constant>) -> Result<()> {
        crate::block_on(self.set_async(name, value))
    }

    /// Copies a tensor to the host, as the runs so far have left it.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        crate::block_on(self.get_async(name))
    }

    /// Copies `rows` of the first axis of a tensor of `source` into this one's of the same name, from the row `at` on. That
    /// stays on the device. The tensor here has `len` rows: it is first made or grown, as for a graph that declares so many.
    ///
    /// The rows must be whole words, and the two states must differ.
    pub fn copy_rows(&self, name: &str, len: usize, at: usize, source: &Self, rows: Range<usize>) -> Result<()> {
        crate::block_on(self.copy_rows_async(name, len, at, source, rows))
    }
}

impl State {
    /// One that holds nothing yet. A tensor is zeros when a graph first needs it, unless it has been [set](Self::set).
    pub fn new(gpu: &Gpu) -> Self {
        Self::empty(gpu, false)
    }

    /// The same, but a tensor gains rows of zeros when a graph declares it with a longer first axis, as a cache needs.
    /// Its rows must be whole words: those of f16 have an even length.
    pub fn growing(gpu: &Gpu) -> Self {
        Self::empty(gpu, true)
    }

    fn empty(gpu: &Gpu, grows: bool) -> Self {
        Self(Arc::new(Shared { gpu: gpu.clone(), grows, contents: Mutex::default(), submitting: Mutex::default() }))
    }

    /// The names of the tensors that have been set or used, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names = lock(&self.0.contents).tensors.keys().cloned().collect();
        sort_by(&mut names, String::cmp);
        names
    }

    /// Frees one tensor, if it has that.
    pub fn remove(&self, name: &str) {
        lock(&self.0.contents).tensors.remove(name);
    }

    /// Frees all of its tensors, so that the next run finds zeros.
    pub fn reset(&self) {
        *lock(&self.0.contents) = Contents::default();
    }

    /// Gives [`Error::StateSpoiled`] if a run is known to have failed while it wrote this. It waits for no queued run.
    pub fn validate(&self) -> Result<()> {
        self.fault().0.get().map_or(Ok(()), |cause| Err(Error::StateSpoiled { cause: cause.clone() }))
    }

    /// The async form of [`set`](Self::set).
    pub async fn set_async(&self, name: &str, value: impl Into<Constant>) -> Result<()> {
        let (gpu, mut value): (_, Constant) = (self.0.gpu.clone(), value.into());
        let upload = async move || {
            if value.format().is_some() {
                value = value.patiently(|| value.read()).await?.into();
            }
            gpu.upload_constant(&value).await
        };
        let tensor = unblock(upload).await?;
        lock(&self.0.contents).tensors.insert(name.to_owned(), tensor);
        Ok(())
    }

    /// The async form of [`get`](Self::get).
    pub async fn get_async(&self, name: &str) -> Result<Tensor> {
        let (state, name) = (self.clone(), name.to_owned());
        unblock(async move || state.read(&name).await).await
    }

    /// The async form of [`copy_rows`](Self::copy_rows).
    pub async fn copy_rows_async(
        &self,
        name: &str,
        len: usize,
        at: usize,
        source: &Self,
        rows: Range<usize>,
    ) -> Result<()> {
        if Arc::ptr_eq(&self.0, &source.0) || self.gpu() != source.gpu() {
            return Err(Error::input("source", "it must be another state of the same `Gpu`"));
        }
        let (state, name, source) = (self.clone(), name.to_owned(), source.clone());
        unblock(async move || state.copy(&name, len, at, &source.settled(&name).await?, rows).await).await
    }

    async fn copy(&self, name: &str, len: usize, at: usize, from: &DeviceTensor, rows: Range<usize>) -> Result<()> {
        let (held, row) = from.shape().split_first().unwrap_or((&0, &[]));
        let width: usize = row.iter().product();
        if rows.start > rows.end || rows.end > *held || at.saturating_add(rows.len()) > len {
            return Err(Error::input(name, format!("the rows {rows:?} of {held} do not go to the row {at} of {len}")));
        }
        if !from.transfer.storage.data_bytes(width).is_multiple_of(4) {
            return Err(Error::input(name, "its rows are not whole words"));
        }
        let mut transfer = Transfer::unnamed(from.dtype(), &[&[len], row].concat(), self.gpu().capabilities())?;
        transfer.port.name = name.to_owned();
        let to = DeviceTensor { gpu: self.gpu().clone(), buffers: self.buffers(&transfer).await?, transfer };
        to.copy_from(at * width, from, rows.start * width..rows.end * width).await
    }

    /// A tensor, once the runs so far are known to have left it whole.
    async fn settled(&self, name: &str) -> Result<DeviceTensor> {
        self.settle(true).await?;
        let unknown = || Error::input(name, format!("the state has no such tensor; it has {:?}", self.names()));
        self.tensor(name).ok_or_else(unknown)
    }

    async fn read(&self, name: &str) -> Result<Tensor> {
        let DeviceTensor { gpu, transfer, buffers } = self.settled(name).await?;
        let mut readbacks = Vec::new();
        for bytes in transfer.buffer_bytes() {
            readbacks.push(gpu.allocate(bytes, Purpose::Readback).await?);
        }
        // All pieces are read under one lock, so that they are of one moment.
        let reads = buffers.iter().zip(&readbacks).zip(transfer.data_bytes()).map(|((from, to), len)| (from, to, len));
        let recording = Recording { reads: reads.collect(), mutex: Some(self.submitting()), ..Recording::default() };
        let mut arriving = Arriving::new(&transfer);
        gpu.submit(recording, |_, bytes| arriving.receive(bytes)).await?;
        arriving.finish()
    }

    /// For a graph that leaves its state as it was when a run fails.
    pub(crate) fn forget_fault(&self) {
        lock(&self.0.contents).fault = StateFault::default();
    }

    pub(crate) fn tensor(&self, name: &str) -> Option<DeviceTensor> {
        lock(&self.0.contents).tensors.get(name).cloned()
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn insert(&self, name: String, tensor: DeviceTensor) {
        lock(&self.0.contents).tensors.insert(name, tensor);
    }

    pub(super) fn leave_unread(&self, run: Option<Submitted>) {
        lock(&self.0.contents).unread.extend(run);
    }

    pub(super) fn watch(&self, status: Option<&Arc<Status>>) {
        let watched = &mut lock(&self.0.contents).watched;
        watched.retain(|own| own.strong_count() > 0);
        watched.extend(status.map(Arc::downgrade));
    }

    /// Validates, after waiting for the queued runs that were dropped and, with `all`, for those that are held.
    pub(crate) async fn settle(&self, all: bool) -> Result<()> {
        let unread = std::mem::take(&mut lock(&self.0.contents).unread);
        for run in unread {
            _ = run.finish(self.gpu(), |_, _| {}).await;
        }
        let held = Vec::from_iter(lock(&self.0.contents).watched.extract_if(.., |_| all).flat_map(|own| own.upgrade()));
        for Status(word, errors) in held.iter().map(Arc::as_ref) {
            let note = |bytes: &[u8]| _ = reported(bytes, errors).inspect_err(|error| self.fault().record(error));
            self.gpu().read(word, 4, note).await?;
        }
        self.validate()
    }

    /// The buffers of a tensor that a plan declares.
    pub(super) async fn buffers(&self, declared: &Transfer) -> Result<Vec<Buffer>> {
        let Port { name, dtype, shape } = &declared.port;
        let held = match self.tensor(name) {
            Some(held) => held,
            None => {
                let zeros = self.0.gpu.zeros_as(declared.clone()).await?;
                lock(&self.0.contents).tensors.entry(name.clone()).or_insert(zeros).clone()
            }
        };
        if (held.transfer.storage, held.shape()) == (declared.storage, shape) {
            return Ok(held.buffers);
        }
        if let (Some((rows, row)), Some((more, same))) = (held.shape().split_first(), shape.split_first())
            && (self.0.grows && rows < more && (held.transfer.storage, row) == (declared.storage, same))
            && declared.storage.data_bytes(row.iter().product()).is_multiple_of(4)
        {
            let grown = self.0.gpu.grown(&held, declared.clone()).await?;
            lock(&self.0.contents).tensors.insert(name.clone(), grown.clone());
            return Ok(grown.buffers);
        }
        let reason =
            format!("the state holds {} {:?}, but this graph declares {dtype} {shape:?}", held.dtype(), held.shape());
        Err(Error::Graph { node: format!("state {name:?}"), reason })
    }

    pub(super) fn bytes(&self) -> u64 {
        lock(&self.0.contents).tensors.values().flat_map(|tensor| &tensor.buffers).map(Buffer::size).sum()
    }

    pub(super) fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    pub(super) fn submitting(&self) -> &Mutex<()> {
        &self.0.submitting
    }

    pub(super) fn fault(&self) -> StateFault {
        lock(&self.0.contents).fault.clone()
    }

    /// Puts a buffer of the test's own in a tensor's place.
    #[cfg(test)]
    pub(crate) fn replace_buffer(&self, name: &str, buffer: Buffer) {
        lock(&self.0.contents).tensors.get_mut(name).unwrap().buffers = vec![buffer];
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "State({:?})", self.names())
    }
}

/// The failure of a run that had begun to write the state, if there was one. Its clones are the same record, since
/// a recorded or queued run is found to have failed only after the session has let go of it.
#[derive(Clone, Default)]
pub(crate) struct StateFault(Arc<OnceLock<String>>);

impl StateFault {
    pub fn record(&self, cause: &Error) {
        // Every later run reports a lost device as that. A run with state is cancelled only before it starts.
        if !matches!(cause, Error::DeviceLost { .. } | Error::Cancelled) {
            self.0.get_or_init(|| cause.to_string());
        }
    }
}
