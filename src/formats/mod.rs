//! Files in, weights out.

mod safetensors;

pub use self::safetensors::Weights;
