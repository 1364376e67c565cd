//! All work with wgpu: adapters, buffers, pipelines, submission, textures and timestamps.

mod adapter;
mod buffer;
mod chip;
mod compiling;
mod faults;
mod features;
mod info;
mod options;
mod pace;
mod pipeline;
mod record;
#[cfg(not(target_family = "wasm"))]
mod staging;
mod submit;
mod textures;
mod timestamps;
#[cfg(not(target_family = "wasm"))]
mod tuning;
mod waiting;

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub(crate) use adapter::{descriptor, wrap};
pub use buffer::Usage;
pub(crate) use buffer::{Buffer, Purpose, WeakBuffer};
pub use info::{AdapterInfo, AdapterKind};
pub use options::GpuOptions;
pub(crate) use pace::Pace;
pub(crate) use pipeline::{BindGroup, Pipeline};
pub(crate) use record::{Arrival, Fence};
#[cfg(not(target_family = "wasm"))]
pub(crate) use staging::{End, carry};
pub(crate) use submit::{Awaited, Command, Recording, Stretch};
pub(crate) use textures::Conversion;
#[cfg(not(target_family = "wasm"))]
pub(crate) use tuning::SORT_OF_DEVICE;

use crate::error::Result;
use crate::kernels::{Capabilities, Shader};
use crate::support::background::unblock;

/// An open device. Clones share it, with its compiled pipelines, and may go to other threads.
///
/// Each call that waits for the device has a blocking form, on native targets, and an `_async`
/// one, which works on any executor and never blocks it: see [`unblock`].
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    device: wgpu::Device,
    queue: wgpu::Queue,
    features: features::Features,
    pipelines: Mutex<HashMap<Shader, Pipeline>>,
    texture_pipelines: Mutex<textures::TexturePipelines>,
    usage: Arc<Mutex<Usage>>,
    budget: Option<u64>,
    /// Submissions that nobody may have waited for, oldest first.
    in_flight: Mutex<VecDeque<wgpu::SubmissionIndex>>,
    /// Why the device was lost, once it is known to be.
    lost: Arc<OnceLock<String>>,
    dump: Option<PathBuf>,
    #[cfg(not(target_family = "wasm"))]
    findings: Mutex<tuning::Findings>,
    #[cfg(not(target_family = "wasm"))]
    staging: Mutex<Vec<staging::Staging>>,
    /// What a faulty driver makes of a shader.
    #[cfg(test)]
    tamper: OnceLock<Tamper>,
}

#[cfg(test)]
pub(crate) type Tamper = fn(&Shader, String) -> String;

impl Gpu {
    /// Opens the fastest adapter, or the one that wgpu's environment variables choose.
    #[cfg(not(target_family = "wasm"))]
    pub fn new() -> Result<Self> {
        Self::with_options(&GpuOptions::default())
    }

    /// Opens the adapter that `options` choose.
    #[cfg(not(target_family = "wasm"))]
    pub fn with_options(options: &GpuOptions) -> Result<Self> {
        crate::block_on(Self::with_options_async(options))
    }

    /// Opens the adapter that `options` choose.
    pub async fn with_options_async(options: &GpuOptions) -> Result<Self> {
        let options = options.clone();
        unblock(async move || adapter::open(&options, |capabilities| capabilities).await).await
    }

    /// Opens a device that claims other capabilities, which it must be able to honour.
    #[cfg(test)]
    pub(crate) async fn pretending(
        options: &GpuOptions,
        change: impl FnOnce(Capabilities) -> Capabilities,
    ) -> Result<Self> {
        adapter::open(options, change).await
    }

    #[cfg(test)]
    pub(crate) fn tamper(&self, how: Tamper) {
        self.0.tamper.set(how).unwrap();
    }

    /// Every adapter, fastest first, as it would be opened with `options`.
    #[cfg(not(target_family = "wasm"))]
    pub fn adapters(options: &GpuOptions) -> Result<Vec<AdapterInfo>> {
        pollster::block_on(adapter::list(options))
    }

    /// The adapter that this device is on, with the features that it has now.
    pub fn adapter(&self) -> &AdapterInfo {
        &self.0.features.now().info
    }

    /// The device memory and pipelines that this device's sessions and tensors hold.
    pub fn usage(&self) -> Usage {
        let pipelines = lock(&self.0.pipelines).len();
        Usage { pipelines, ..*lock(&self.0.usage) }
    }

    /// See [`GpuOptions::memory_budget`].
    pub fn memory_budget(&self) -> Option<u64> {
        self.0.budget
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.0.features.now().capabilities
    }

    /// What to plan with.
    pub(crate) fn tuned_capabilities(&self) -> Capabilities {
        #[cfg(not(target_family = "wasm"))]
        return self.findings().applied_to(self.capabilities());
        #[cfg(target_family = "wasm")]
        self.capabilities().clone()
    }

    /// The most bytes in one buffer binding. A larger tensor is split over several, which takes more dispatches.
    pub fn binding_bytes(&self) -> u64 {
        self.capabilities().binding_bytes
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn findings(&self) -> MutexGuard<'_, tuning::Findings> {
        lock(&self.0.findings)
    }

    pub(crate) fn raw(&self) -> (&wgpu::Device, &wgpu::Queue) {
        (&self.0.device, &self.0.queue)
    }

    /// See [`GpuOptions::dump_folder`].
    pub(crate) fn dump_folder(&self) -> Option<&Path> {
        self.0.dump.as_deref()
    }
}

/// Clones are equal, and two devices of one adapter are not.
impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({})", self.adapter())
    }
}

/// These locks guard counters and caches, which a panic elsewhere cannot leave half changed.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
