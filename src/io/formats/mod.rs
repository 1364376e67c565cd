//! Files in, weights out.

mod file;
#[cfg(feature = "weights")]
mod gguf;
#[cfg(feature = "weights")]
mod header;
#[cfg(feature = "weights")]
mod safetensors;
#[cfg(feature = "weights")]
mod weights;

#[cfg(feature = "onnx")]
pub(crate) use file::what_starts_with;
pub use file::{Contents, File};
#[cfg(feature = "weights")]
pub use weights::Weights;
