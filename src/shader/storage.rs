//! How each dtype lies in a buffer.

use std::borrow::Cow;

use half::f16;

use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    F32,
    F16,
    /// f16 without the feature: two to a word, which can be read but not written.
    F16Pairs,
    /// f16 without the feature: rounded to f16, and held as f32.
    F16Wide,
    I32,
    U32,
    /// The low word, then the high one.
    I64,
    /// A word each.
    Bool,
}

impl Storage {
    /// For a tensor that a shader may write.
    pub fn of(dtype: DType, capabilities: &Capabilities) -> Self {
        match dtype {
            DType::F32 => Self::F32,
            DType::F16 if capabilities.f16 => Self::F16,
            DType::F16 => Self::F16Wide,
            DType::I32 => Self::I32,
            DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::Bool => Self::Bool,
        }
    }

    /// For a weight, which stays as small as it came.
    pub fn of_constant(dtype: DType, capabilities: &Capabilities) -> Self {
        match Self::of(dtype, capabilities) {
            Self::F16Wide => Self::F16Pairs,
            storage => storage,
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 | Self::F16Pairs | Self::F16Wide => DType::F16,
            Self::I32 => DType::I32,
            Self::U32 => DType::U32,
            Self::I64 => DType::I64,
            Self::Bool => DType::Bool,
        }
    }

    pub fn element_bytes(self) -> usize {
        match self {
            Self::F16Wide | Self::Bool => 4,
            _ => self.dtype().size(),
        }
    }

    /// The size of a buffer for `len` elements: whole vectors, and never none.
    pub fn buffer_bytes(self, len: usize) -> u64 {
        (len.max(1) as u64 * self.element_bytes() as u64).next_multiple_of(16)
    }

    /// The WGSL type of a buffer's scalars.
    pub(super) fn wgsl(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::F16Pairs => "u32",
            _ => register(self.dtype()),
        }
    }

    /// A host tensor's bytes as a buffer holds them.
    pub fn encode(self, host: &[u8]) -> Cow<'_, [u8]> {
        let widen = |half: &[u8]| f16::from_le_bytes([half[0], half[1]]).to_f32().to_le_bytes();
        match self {
            Self::F16Wide => host.chunks_exact(2).flat_map(widen).collect(),
            Self::Bool => host.iter().flat_map(|&byte| u32::from(byte != 0).to_le_bytes()).collect(),
            _ => host.into(),
        }
    }

    pub fn decode(self, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
        let held_as = match self {
            Self::F16Wide => DType::F32,
            Self::Bool => DType::U32,
            _ => self.dtype(),
        };
        Ok(Tensor::from_bytes(held_as, shape, bytes)?.cast(self.dtype()))
    }
}

/// The WGSL type that a shader computes with, for values of `dtype`.
pub(crate) fn register(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 | DType::F16 => "f32",
        DType::I32 => "i32",
        DType::U32 | DType::Bool => "u32",
        DType::I64 => "long",
    }
}
