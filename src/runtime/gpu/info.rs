//! What users are told about an adapter.

use std::fmt;

use crate::kernels::{Capabilities, Feature};

/// An adapter, with the features and limits that tilewright uses on it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// The name that its driver gives.
    pub name: String,
    /// `vulkan`, `metal`, `dx12` or `webgpu`.
    pub backend: &'static str,
    /// What kind of device it is.
    pub kind: AdapterKind,
    /// The driver's name and version, where it tells them.
    pub driver: String,
    /// The bytes of its memory, where it tells them. Only Vulkan does.
    pub memory: Option<u64>,
    /// Whether it is the one that the options choose.
    pub selected: bool,
    /// The optional features in use: `f16`, `int64`, `f16-arithmetic`, `integer-dots`, `subgroups`, `cooperative-matrix`, `timestamps`.
    pub features: Vec<&'static str>,
    /// Those that it offers but that are not used, each with the reason.
    pub turned_off: Vec<(&'static str, String)>,
    /// The limits that plans keep to, by name.
    pub limits: Vec<(&'static str, u64)>,
    /// For each kind of work whose path depends on the adapter, the path that it takes here.
    pub kernels: Vec<(&'static str, String)>,
}

/// What kind of device an adapter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdapterKind {
    /// A GPU with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A driver that runs on the CPU: right, but slow.
    Software,
    /// A virtual GPU, or one that does not say.
    Other,
}

impl AdapterKind {
    pub(super) fn of(adapter: &wgpu::AdapterInfo) -> Self {
        match adapter.device_type {
            wgpu::DeviceType::DiscreteGpu => Self::Discrete,
            wgpu::DeviceType::IntegratedGpu => Self::Integrated,
            wgpu::DeviceType::Cpu => Self::Software,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => Self::Other,
        }
    }
}

impl AdapterInfo {
    pub(super) fn new(adapter: &wgpu::AdapterInfo, capabilities: &Capabilities) -> Self {
        let Capabilities { f16, cooperative, timestamps, checked, .. } = *capabilities;
        let features = Feature::ALL.into_iter().rev().filter(|&own| capabilities.has(own)).map(Feature::name);
        let plain = "register tiles, matrix-vector, split-K";
        let in_registers =
            if capabilities.f16_arithmetic { format!("f16 arithmetic in {plain}") } else { plain.into() };
        let matmul_f16 = cooperative.map_or(in_registers, |matrices| {
            format!("{0}x{0} cooperative matrices, matrix-vector, split-K", matrices.size)
        });
        Self {
            name: adapter.name.clone(),
            backend: adapter.backend.to_str(),
            kind: AdapterKind::of(adapter),
            driver: format!("{} {}", adapter.driver, adapter.driver_info).trim().to_owned(),
            memory: None,
            selected: true,
            features: features.chain(timestamps.then_some("timestamps")).collect(),
            turned_off: Vec::new(),
            limits: vec![
                ("binding_bytes", capabilities.binding_bytes),
                ("storage_buffers", capabilities.storage_buffers as u64),
                ("workgroup_bytes", capabilities.workgroup_bytes as u64),
                ("workgroups_per_axis", capabilities.workgroups_per_axis as u64),
                ("compute_units", capabilities.compute_units as u64),
            ],
            kernels: vec![
                ("matmul_f32", plain.into()),
                ("matmul_f16", matmul_f16),
                ("f16_storage", if f16 { "native" } else { "weights in pairs, the rest as f32" }.into()),
                ("runtime_checks", if checked { "on" } else { "off" }.into()),
            ],
        }
    }
}

impl fmt::Display for AdapterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.backend)
    }
}

impl fmt::Display for AdapterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Software => "software",
            Self::Other => "other",
        })
    }
}
