//! Files in: ONNX, safetensors, GGUF and tokenizers, from a folder or from the hub; and sound and images.

#[cfg(feature = "speech")]
pub(crate) mod audio;
pub(crate) mod formats;
#[cfg(feature = "vision")]
pub(crate) mod image;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
pub(crate) mod repository;
