//! Files in, weights and tokenizers out.

mod file;
#[cfg(feature = "weights")]
mod gguf;
#[cfg(feature = "weights")]
mod header;
#[cfg(feature = "weights")]
mod safetensors;
#[cfg(any(feature = "text", feature = "llm"))]
mod tokenizer;
#[cfg(feature = "weights")]
mod weights;

pub use file::Contents;
pub(crate) use file::File;
#[cfg(feature = "onnx")]
pub(crate) use file::what_starts_with;
#[cfg(any(feature = "text", feature = "llm"))]
pub(crate) use tokenizer::tokenizer;
#[cfg(feature = "weights")]
pub use weights::Weights;
