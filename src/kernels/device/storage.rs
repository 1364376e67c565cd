//! How each dtype lies in a buffer.

use std::borrow::Cow;
use std::fmt;

use crate::error::Result;
use crate::kernels::Capabilities;
use crate::tensor::{Constant, DType, Format, Tensor};

/// The blocks that lie together, field by field, so that each field starts on a whole vector.
pub(crate) const BUNDLE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    dtype: DType,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// As on the host. An i64 or an f64 is its low word, then its high one.
    Native,
    /// As on the host, but WGSL has no such type. Whole words are read, and only bytes can be written.
    Packed,
    /// A word for each element, holding a value that the dtype can hold.
    Wide,
    /// Any codebook and then bundles of blocks, which can only be read: see `shaders/parts/blocks.wgsl`.
    Blocks(Format),
    /// No bytes: a load gives its own position.
    Count,
}

impl Storage {
    /// For a tensor that a shader may write.
    pub fn of(dtype: DType, capabilities: &Capabilities) -> Self {
        let is_native = dtype.size() >= 4 || dtype == DType::F16 && capabilities.f16;
        Self { dtype, form: if is_native { Form::Native } else { Form::Wide } }
    }

    /// For 8-bit integers that only kernels see.
    pub fn of_bytes(dtype: DType) -> Self {
        Self { dtype, form: Form::Packed }
    }

    /// For a weight, which stays as small as it came.
    pub fn of_constant(constant: &Constant, capabilities: &Capabilities) -> Self {
        let dtype = match constant.format() {
            None if constant.is_count() => return Self { dtype: DType::I32, form: Form::Count },
            None => constant.dtype(),
            Some(Format::F16) => DType::F16,
            Some(Format::BF16) => DType::BF16,
            Some(format) => return Self { dtype: DType::F32, form: Form::Blocks(format) },
        };
        match Self::of(dtype, capabilities) {
            Self { form: Form::Wide, .. } if dtype != DType::Bool => Self { dtype, form: Form::Packed },
            storage => storage,
        }
    }

    pub fn blocks(self) -> Option<Format> {
        match self.form {
            Form::Blocks(format) => Some(format),
            _ => None,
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

    /// The fewest elements that lie apart from all others, and their bytes.
    fn unit(self) -> (usize, u64) {
        match self.form {
            Form::Blocks(format) => (BUNDLE * format.block_len(), (BUNDLE * format.block_bytes()) as u64),
            Form::Count => (usize::MAX, 4),
            _ => (1, self.element_bytes() as u64),
        }
    }

    /// What comes before the elements.
    pub fn codebook(self) -> Vec<u8> {
        self.blocks().and_then(Format::codebook).into_iter().flat_map(|own| own.words()).collect()
    }

    pub fn codebook_bytes(self) -> u64 {
        self.blocks().and_then(Format::codebook).map_or(0, |own| 4 * own.len() as u64)
    }

    /// Where the first `len` elements end.
    pub fn data_bytes(self, len: usize) -> u64 {
        self.codebook_bytes() + len.div_ceil(self.unit().0) as u64 * self.unit().1
    }

    /// The size of a buffer for `len` elements: whole vectors, and never none.
    pub fn buffer_bytes(self, len: usize) -> u64 {
        self.data_bytes(len.max(1)).next_multiple_of(16)
    }

    /// The most elements that `bytes` hold.
    pub fn elements_in(self, bytes: u64) -> usize {
        let units = (bytes - self.codebook_bytes()) / self.unit().1;
        usize::try_from(units).map_or(usize::MAX, |units| units.saturating_mul(self.unit().0))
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
            _ if let Some(format) = self.blocks().filter(|format| format.fields().count() > 1) => {
                bundled(format, host).into()
            }
            _ => host.into(),
        }
    }

    pub fn decode(self, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
        Ok(Tensor::from_bytes(self.held_as(), shape, bytes)?.cast(self.dtype))
    }
}

/// The format of packed blocks, or else the dtype.
impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.blocks().map_or_else(|| self.dtype.to_string(), |format| format.to_string()).fmt(f)
    }
}

fn bundled(format: Format, blocks: &[u8]) -> Vec<u8> {
    let size = format.block_bytes();
    let mut bundles = vec![0; blocks.len().next_multiple_of(BUNDLE * size)];
    for (bundle, blocks) in bundles.chunks_exact_mut(BUNDLE * size).zip(blocks.chunks(BUNDLE * size)) {
        let mut start = 0;
        for (_, bytes) in format.fields() {
            for (place, block) in bundle[BUNDLE * start..].chunks_exact_mut(bytes).zip(blocks.chunks_exact(size)) {
                place.copy_from_slice(&block[start..][..bytes]);
            }
            start += bytes;
        }
    }
    bundles
}
