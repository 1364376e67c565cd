//! How a device is opened.

use std::path::PathBuf;

/// Which adapter to open, and how.
///
/// wgpu's environment variables apply too: `WGPU_BACKEND`, `WGPU_POWER_PREF`, and
/// `WGPU_ADAPTER_NAME` unless [`adapter`](Self::adapter) is set.
#[derive(Clone, Debug, Default)]
pub struct GpuOptions {
    pub(super) adapter: Option<String>,
    pub(super) portable: bool,
    pub(super) memory_budget: Option<u64>,
    pub(super) dump: Option<PathBuf>,
    pub(super) tuning_folder: Option<PathBuf>,
}

impl GpuOptions {
    /// Chooses an adapter by its number in [`Gpu::adapters`](crate::Gpu::adapters), or by a part of its name in any case.
    #[must_use]
    pub fn adapter(self, number_or_name: impl Into<String>) -> Self {
        Self { adapter: Some(number_or_name.into()), ..self }
    }

    /// Uses no optional feature, keeps to WebGPU's default limits, and leaves every runtime check
    /// on. What runs this way needs nothing that any conforming adapter lacks.
    #[must_use]
    pub fn portable(self, portable: bool) -> Self {
        Self { portable, ..self }
    }

    /// The most bytes that the device's buffers may hold at once, as [`Gpu::usage`](crate::Gpu::usage) counts them. A model that would
    /// pass it fails with [`Error::OverBudget`](crate::Error::OverBudget), before its weights are uploaded.
    #[must_use]
    pub fn memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Writes each plan, and each shader before it is compiled, into a folder. The environment variable
    /// `TILEWRIGHT_DUMP` does the same.
    #[must_use]
    pub fn dump_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { dump: Some(folder.into()), ..self }
    }

    /// Reads what [`Gpu::tune`](crate::Gpu::tune) and [`Session::tune`](crate::Session::tune) have found from a folder,
    /// and stores it there. Without one, it lasts as long as the `Gpu`.
    /// The environment variable `TILEWRIGHT_TUNING` does the same.
    #[must_use]
    pub fn tuning_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { tuning_folder: Some(folder.into()), ..self }
    }
}
