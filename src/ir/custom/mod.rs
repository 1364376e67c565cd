//! Users' own WGSL, checked and described. The graph takes it from here.

mod call;
mod formula;
mod kernel;
#[cfg(not(target_family = "wasm"))]
mod reflect;

pub use call::KernelCall;
pub use formula::Formula;
pub use kernel::CustomKernel;
pub(crate) use kernel::Slot;
