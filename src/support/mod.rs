//! What any layer may need: for long work, saved files and sorting.

#[cfg_attr(target_family = "wasm", path = "background_wasm.rs")]
pub(crate) mod background;
pub(crate) mod cancel;
pub(crate) mod lendable;
pub(crate) mod order;
pub(crate) mod paths;
pub(crate) mod progress;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod saving;
