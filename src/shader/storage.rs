//! How each dtype lies in a buffer.

use std::borrow::Cow;

use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::tensor::{DType, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    dtype: DType,
    pub(super) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// As on the host. An i64 is its low word, then its high one.
    Native,
    /// As on the host, but WGSL has no such type: whole words can be read, and nothing written.
    Packed,
    /// A word for each element, holding a value that the dtype can hold.
    Wide,
}

impl Storage {
    /// For a tensor that a shader may write.
    pub fn of(dtype: DType, capabilities: &Capabilities) -> Self {
        let is_native = dtype.size() >= 4 || dtype == DType::F16 && capabilities.f16;
        Self { dtype, form: if is_native { Form::Native } else { Form::Wide } }
    }

    /// For a weight, which stays as small as it came.
    pub fn of_constant(dtype: DType, capabilities: &Capabilities) -> Self {
        match Self::of(dtype, capabilities) {
            Self { form: Form::Wide, .. } if dtype != DType::Bool => Self { dtype, form: Form::Packed },
            storage => storage,
        }
    }

    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The dtype of a host tensor with the buffer's bytes.
    fn held_as(self) -> DType {
        match (self.form, self.dtype) {
            (Form::Wide, DType::Bool) => DType::U32,
            (Form::Wide, dtype) => dtype.widened(),
            (_, dtype) => dtype,
        }
    }

    pub fn element_bytes(self) -> usize {
        self.held_as().size()
    }

    /// The size of a buffer for `len` elements: whole vectors, and never none.
    pub fn buffer_bytes(self, len: usize) -> u64 {
        (len.max(1) as u64 * self.element_bytes() as u64).next_multiple_of(16)
    }

    /// The WGSL type of a buffer's scalars.
    pub(super) fn wgsl(self) -> &'static str {
        match (self.form, self.dtype) {
            (Form::Native, DType::F16) => "f16",
            (Form::Packed, _) => "u32",
            (_, dtype) => register(dtype),
        }
    }

    /// A host tensor's bytes as a buffer holds them.
    pub fn encode(self, host: &[u8]) -> Cow<'_, [u8]> {
        let widened = |size, word: fn(&[u8]) -> [u8; 4]| host.chunks_exact(size).flat_map(word).collect();
        match (self.form, self.dtype) {
            (Form::Wide, DType::F16) => widened(2, |x| half::f16::from_le_bytes([x[0], x[1]]).to_f32().to_le_bytes()),
            (Form::Wide, DType::BF16) => widened(2, |x| [0, 0, x[0], x[1]]),
            (Form::Wide, DType::I8) => widened(1, |x| i32::from(x[0] as i8).to_le_bytes()),
            (Form::Wide, DType::U8) => widened(1, |x| [x[0], 0, 0, 0]),
            (Form::Wide, _) => widened(1, |x| [u8::from(x[0] != 0), 0, 0, 0]),
            _ => host.into(),
        }
    }

    pub fn decode(self, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
        Ok(Tensor::from_bytes(self.held_as(), shape, bytes)?.cast(self.dtype))
    }
}

/// The WGSL type that a shader computes with, for values of `dtype`.
pub(crate) fn register(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 | DType::F16 | DType::BF16 => "f32",
        DType::I8 | DType::U8 | DType::I32 => "i32",
        DType::U32 | DType::Bool => "u32",
        DType::I64 => "long",
    }
}
