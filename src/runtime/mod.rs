//! The device, and all that runs plans on it. Only this layer names wgpu.

pub(crate) mod diagnostics;
pub(crate) mod gpu;
pub(crate) mod group;
pub(crate) mod image;
pub(crate) mod session;
pub mod wgpu31;
