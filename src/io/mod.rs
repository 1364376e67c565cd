//! Files in: ONNX, safetensors, GGUF and tokenizers, from a folder or from the hub.

pub(crate) mod formats;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
pub(crate) mod repository;
