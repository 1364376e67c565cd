//! Files in, weights out.

#[cfg(feature = "safetensors")]
mod safetensors;
pub(crate) mod store;

#[cfg(feature = "safetensors")]
pub use self::safetensors::Weights;
