//! What long work and saved files need, in any layer.

pub(crate) mod cancel;
pub(crate) mod paths;
pub(crate) mod progress;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod saving;
