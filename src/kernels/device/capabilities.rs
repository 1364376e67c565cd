//! What a device offers.

use crate::kernels::Choices;
use crate::tensor::DType;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Capabilities {
    /// Whether shaders may store f16.
    pub f16: bool,
    /// Whether a pair of f16 is multiplied as fast as one f32.
    pub f16_arithmetic: bool,
    /// Whether its own conversion to f16 rounds to the nearest, and overflows to infinity. WGSL promises neither.
    pub rounds_to_f16: bool,
    /// Whether shaders have u64, which multiplies two words in one step.
    pub int64: bool,
    /// Whether `dot4I8Packed` is one instruction.
    pub integer_dots: bool,
    /// The fewest threads that a subgroup may have. It is 1 where shaders cannot use subgroups.
    pub subgroup: usize,
    pub cooperative: Option<Cooperative>,
    pub timestamps: bool,
    /// Whether shaders keep wgpu's bounds checks, loop bounds and zeroed workgroup memory.
    pub checked: bool,
    pub binding_bytes: u64,
    pub storage_buffers: usize,
    pub workgroup_bytes: usize,
    pub workgroups_per_axis: usize,
    /// About how many large workgroups run at once: NVIDIA's SMs, or as many units of 128 lanes.
    pub compute_units: usize,
    /// Whether a thread may hold some 250 registers, rather than 128, before it spills.
    pub many_registers: bool,
    /// Whether tiles should be small, to compile quickly. A browser's software adapter spells out the zeroing of
    /// each word of workgroup memory, and takes two seconds over 12 KiB.
    pub lean_tiles: bool,
    /// Whether shaders go to FXC, whose time grows far faster than their length.
    pub slow_compiler: bool,
    pub choices: Choices,
}

/// Square cooperative matrices that multiply f16 into f32.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cooperative {
    pub size: usize,
    /// The driver picks a subgroup size, up to this, for each pipeline.
    pub largest_subgroup: usize,
    pub subgroup_varies: bool,
    /// Whether they load from arrays of vectors. Metal's take only scalars.
    pub loads_vectors: bool,
}

impl Capabilities {
    /// WebGPU's default limits, no optional feature, and every check.
    pub const PORTABLE: Self = Self {
        f16: false,
        f16_arithmetic: false,
        rounds_to_f16: false,
        int64: false,
        integer_dots: false,
        subgroup: 1,
        cooperative: None,
        timestamps: false,
        checked: true,
        binding_bytes: 128 << 20,
        storage_buffers: 8,
        workgroup_bytes: 16 << 10,
        workgroups_per_axis: 65535,
        compute_units: 32,
        many_registers: false,
        lean_tiles: false,
        slow_compiler: false,
        choices: Choices::ByRule,
    };

    /// This device with each of the guesses that no API confirms, for a tuning to choose from.
    #[cfg(not(target_family = "wasm"))]
    pub fn sorts(&self) -> impl Iterator<Item = Self> {
        let sort = |compute_units, many_registers| Self { compute_units, many_registers, ..self.clone() };
        [8, 16, 32, 64, 128].into_iter().flat_map(move |units| [sort(units, false), sort(units, true)])
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn sort_name(&self) -> String {
        format!("{} units, {} tiles", self.compute_units, if self.many_registers { "large" } else { "small" })
    }

    /// Whether a short shader is worth more than a fast one.
    pub fn compiles_slowly(&self) -> bool {
        self.lean_tiles || self.slow_compiler
    }

    /// About how many large workgroups keep memory busy. Teams are powers of two, so this is the nearest one.
    pub fn groups_to_fill(&self) -> usize {
        8 * (self.compute_units * 3 / 4).next_power_of_two()
    }

    /// The most elements that one binding holds, however the dtype is stored.
    pub fn binding_elements(&self, dtype: DType) -> usize {
        (self.binding_bytes / dtype.size().max(4) as u64) as usize
    }
}
