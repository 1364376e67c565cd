//! The sets of capabilities that tests run under, and those that they only plan for.

use crate::kernels::{Capabilities, Choices, Cooperative};
use crate::{Gpu, GpuOptions};

/// A way to open the adapter that the tests run on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Profile {
    /// All that the adapter has, planned as for a large GPU: small tiles and many splits.
    Wide,
    /// The same, planned as for a tiny GPU with many registers: the largest tiles.
    Narrow,
    /// Cooperative matrices as on Metal: from scalars, and with subgroups of unknown size.
    Vague,
    /// As `--portable`.
    Portable,
    /// Limits so low that small tensors are split over bindings, grids and dispatches. Its tiles are lean.
    Cramped,
    /// Apple's or Intel's limits: 32 KiB for a workgroup, few units, and subgroups that may be as small as 4.
    Laptop,
    /// Android's: 16 KiB and 8 bindings, with any f16 and subgroups, and no u64.
    Phone,
    /// DX12 with its old compiler: no optional feature, and rolled loops.
    Fxc,
}

impl Profile {
    pub fn capabilities(self, adapter: Capabilities) -> Capabilities {
        // Any adapter can run these, if slowly.
        let adapter = Capabilities { integer_dots: !adapter.slow_compiler, f16_arithmetic: adapter.f16, ..adapter };
        match self {
            Self::Wide => Capabilities { compute_units: 128, ..adapter },
            Self::Narrow => Capabilities { compute_units: 1, many_registers: true, ..adapter },
            Self::Vague => {
                let vague = |matrices: Cooperative| Cooperative {
                    largest_subgroup: (2 * matrices.largest_subgroup).min(64),
                    subgroup_varies: true,
                    loads_vectors: false,
                    ..matrices
                };
                Capabilities { cooperative: adapter.cooperative.map(vague), ..adapter }
            }
            Self::Portable => adapter,
            Self::Laptop => Capabilities {
                subgroup: adapter.subgroup.min(4),
                workgroup_bytes: adapter.workgroup_bytes.min(32 << 10),
                compute_units: 32,
                many_registers: false,
                cooperative: None,
                ..adapter
            },
            Self::Phone => Capabilities {
                f16: adapter.f16,
                subgroup: adapter.subgroup,
                checked: false,
                compute_units: 8,
                ..Capabilities::PORTABLE
            },
            Self::Fxc => Capabilities {
                workgroup_bytes: adapter.workgroup_bytes.min(32 << 10),
                binding_bytes: adapter.binding_bytes,
                storage_buffers: adapter.storage_buffers,
                timestamps: false,
                compute_units: 8,
                ..FXC
            },
            Self::Cramped => Capabilities {
                workgroups_per_axis: 7,
                binding_bytes: 16 << 10,
                checked: false,
                lean_tiles: true,
                ..Capabilities::PORTABLE
            },
        }
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn gpu(self) -> &'static Gpu {
        use std::sync::OnceLock;

        static GPUS: [OnceLock<Gpu>; 8] = [const { OnceLock::new() }; 8];
        GPUS[self as usize].get_or_init(|| {
            let options = GpuOptions::default().portable(self == Self::Portable);
            let gpu = pollster::block_on(Gpu::pretending(&options, |adapter| self.capabilities(adapter)));
            gpu.unwrap_or_else(|error| panic!("{error}"))
        })
    }
}

pub(super) const NVIDIA: Capabilities = Capabilities {
    f16: true,
    f16_arithmetic: true,
    rounds_to_f16: true,
    int64: true,
    integer_dots: true,
    subgroup: 32,
    cooperative: Some(Cooperative { size: 16, largest_subgroup: 32, subgroup_varies: false, loads_vectors: true }),
    timestamps: true,
    checked: false,
    binding_bytes: (2 << 30) - 256,
    storage_buffers: 16,
    workgroup_bytes: 48 << 10,
    workgroups_per_axis: 65535,
    compute_units: 128,
    many_registers: true,
    lean_tiles: false,
    slow_compiler: false,
    choices: Choices::ByRule,
};

pub(crate) const AMD: Capabilities = Capabilities {
    rounds_to_f16: false,
    cooperative: Some(Cooperative { size: 16, largest_subgroup: 64, subgroup_varies: true, loads_vectors: true }),
    workgroup_bytes: 32 << 10,
    ..NVIDIA
};

pub(super) const APPLE: Capabilities = Capabilities {
    f16_arithmetic: false,
    rounds_to_f16: false,
    integer_dots: false,
    subgroup: 4,
    cooperative: Some(Cooperative { size: 8, largest_subgroup: 64, subgroup_varies: true, loads_vectors: false }),
    workgroup_bytes: 32 << 10,
    compute_units: 32,
    many_registers: false,
    ..NVIDIA
};

pub(super) const DXC: Capabilities = Capabilities { cooperative: None, ..AMD };

pub(super) const FXC: Capabilities = Capabilities {
    f16: false,
    f16_arithmetic: false,
    int64: false,
    integer_dots: false,
    subgroup: 1,
    slow_compiler: true,
    ..DXC
};
