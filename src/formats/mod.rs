//! Files in, weights out.

#[cfg(feature = "weights")]
mod gguf;
#[cfg(feature = "weights")]
mod header;
#[cfg(feature = "weights")]
mod safetensors;
pub(crate) mod store;
#[cfg(any(feature = "weights", feature = "text"))]
pub(crate) mod text;
#[cfg(feature = "weights")]
mod weights;

#[cfg(feature = "weights")]
pub use weights::Weights;
