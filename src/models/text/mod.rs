//! What the jobs on texts share: an encoder from ONNX or safetensors, its tokenizer, and the batches that it runs in.

mod batching;
mod encoder;
mod tokens;
mod vocabulary;

pub(super) use self::batching::Group;
pub(super) use self::encoder::Encoder;
pub(super) use self::tokens::{Piece, TextTokenizer, Tokens, Windows};
