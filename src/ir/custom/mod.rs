//! Users' own WGSL, as elementwise functions and as whole kernels.

mod call;
mod formula;
mod kernel;
mod operation;
#[cfg(not(target_family = "wasm"))]
mod reflect;

pub use call::KernelCall;
pub use formula::Formula;
pub use kernel::CustomKernel;
pub(crate) use operation::Custom;
