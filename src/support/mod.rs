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

/// Whether the host can compute every operation, as the tests and the checker need. The npm package has neither.
pub(crate) const HAS_ALL_DEFINITIONS: bool = cfg!(any(test, not(target_family = "wasm")));

/// Whether this is the core of the npm package. Its JavaScript cannot reach GGUF's formats, a language model's cache or
/// gradients, so it leaves their code out of the download.
pub(crate) const IS_WEB_CORE: bool = cfg!(target_family = "wasm") && option_env!("TILEWRIGHT_WEB_CORE").is_some();
