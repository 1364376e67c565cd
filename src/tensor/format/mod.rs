//! The formats that weights are packed in.

mod blockwise;
mod codebooks;
mod decode;
mod encode;

use std::fmt;

pub use self::blockwise::Blockwise;
pub(crate) use self::blockwise::Levels;

/// How a packed [`Constant`](crate::Constant) holds its numbers. Those from `Q8_0` to `TQ2_0` are GGUF's.
///
/// A format has blocks of neighbouring elements, which share their scales. A row is a whole number of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types, reason = "these are the names that the formats are known by")]
pub enum Format {
    /// 16-bit floats.
    F16,
    /// 16-bit floats with the range of an f32.
    BF16,
    /// 8-bit floats with three bits of mantissa, and no infinity.
    F8_E4M3,
    /// 8-bit floats with two bits of mantissa.
    F8_E5M2,
    /// An f32 scale, then 32 of [`F8_E4M3`](Self::F8_E4M3).
    F8_Scaled,
    /// 32 codes of eight bits, and a scale.
    Q8_0,
    /// 32 codes of four bits, and a scale.
    Q4_0,
    /// 32 codes of four bits, a scale and a minimum.
    Q4_1,
    /// 32 codes of five bits, and a scale.
    Q5_0,
    /// 32 codes of five bits, a scale and a minimum.
    Q5_1,
    /// 256 codes of two bits, with a scale and a minimum for each 16.
    Q2_K,
    /// 256 codes of three bits, with a scale for each 16.
    Q3_K,
    /// 256 codes of four bits, with a scale and a minimum for each 32.
    Q4_K,
    /// 256 codes of five bits, with a scale and a minimum for each 32.
    Q5_K,
    /// 256 codes of six bits, with a scale for each 16.
    Q6_K,
    /// 32 codes for 16 uneven levels, and a scale.
    IQ4_NL,
    /// 32 floats of four bits, and a power of two.
    MXFP4,
    /// 64 floats of four bits, with an 8-bit float for a scale of each 16.
    NVFP4,
    /// 256 codes for the levels of [`IQ4_NL`](Self::IQ4_NL), with a scale for each 32.
    IQ4_XS,
    /// 256 elements, four from each of a codebook's 512 points, with their signs and a scale for each 32.
    IQ3_S,
    /// As [`IQ3_S`](Self::IQ3_S), with 256 points and seven signs for eight elements.
    IQ3_XXS,
    /// 256 elements, eight from each of a codebook's 1,024 points, with their signs and a scale for each 16.
    IQ2_S,
    /// As [`IQ2_S`](Self::IQ2_S), with 512 points and seven signs for eight elements.
    IQ2_XS,
    /// As [`IQ2_XS`](Self::IQ2_XS), with 256 points and a scale for each 32.
    IQ2_XXS,
    /// 256 elements, eight from each of a codebook's 2,048 ternary points, with a scale and a shift for each 32.
    IQ1_S,
    /// As [`IQ1_S`](Self::IQ1_S), with a scale for each 16 and a shift for each eight.
    IQ1_M,
    /// 256 codes for -1, 0 and 1, five to a byte, and a scale.
    TQ1_0,
    /// 256 codes for -1, 0 and 1, four to a byte, and a scale.
    TQ2_0,
    /// Those that the weights of a quantised ONNX file are kept in.
    Blockwise(Blockwise),
}

/// The name and the bytes of each part of a block, in order.
type Fields = &'static [(&'static str, usize)];

impl Format {
    /// The elements in a block, and its fields if those have fixed sizes.
    fn block(self) -> (usize, Fields) {
        match self {
            Self::F16 | Self::BF16 => (1, &[("codes", 2)]),
            Self::F8_E4M3 | Self::F8_E5M2 => (1, &[("codes", 1)]),
            Self::F8_Scaled => (32, &[("scale", 4), ("codes", 32)]),
            Self::Q8_0 => (32, &[("scale", 2), ("codes", 32)]),
            Self::Q4_0 | Self::IQ4_NL => (32, &[("scale", 2), ("codes", 16)]),
            Self::Q4_1 => (32, &[("factors", 4), ("codes", 16)]),
            Self::Q5_0 => (32, &[("scale", 2), ("high", 4), ("codes", 16)]),
            Self::Q5_1 => (32, &[("factors", 4), ("high", 4), ("codes", 16)]),
            Self::Q2_K => (256, &[("scales", 16), ("codes", 64), ("factors", 4)]),
            Self::Q3_K => (256, &[("high", 32), ("codes", 64), ("scales", 12), ("scale", 2)]),
            Self::Q4_K => (256, &[("scales", 16), ("codes", 128)]),
            Self::Q5_K => (256, &[("scales", 16), ("high", 32), ("codes", 128)]),
            Self::Q6_K => (256, &[("codes", 128), ("high", 64), ("scales", 16), ("scale", 2)]),
            Self::MXFP4 => (32, &[("scale", 1), ("codes", 16)]),
            Self::NVFP4 => (64, &[("scales", 4), ("codes", 32)]),
            Self::IQ4_XS => (256, &[("scale", 2), ("high", 2), ("scales", 4), ("codes", 128)]),
            Self::IQ3_S => (256, &[("scale", 2), ("codes", 64), ("high", 8), ("signs", 32), ("scales", 4)]),
            Self::IQ3_XXS => (256, &[("scale", 2), ("codes", 64), ("signs", 32)]),
            Self::IQ2_S => (256, &[("scale", 2), ("codes", 32), ("signs", 32), ("high", 8), ("scales", 8)]),
            Self::IQ2_XS => (256, &[("scale", 2), ("codes", 64), ("scales", 8)]),
            Self::IQ2_XXS => (256, &[("scale", 2), ("codes", 64)]),
            Self::IQ1_S => (256, &[("scale", 2), ("codes", 32), ("high", 16)]),
            Self::IQ1_M => (256, &[("codes", 32), ("high", 16), ("scales", 8)]),
            Self::TQ1_0 => (256, &[("codes", 48), ("last", 4), ("scale", 2)]),
            Self::TQ2_0 => (256, &[("codes", 64), ("scale", 2)]),
            Self::Blockwise(own) => (own.len.into(), &[]),
        }
    }

    /// The elements in one block.
    pub fn block_len(self) -> usize {
        self.block().0
    }

    /// The bytes of one block.
    pub fn block_bytes(self) -> usize {
        self.fields().map(|(_, bytes)| bytes).sum()
    }

    pub(crate) fn fields(self) -> impl Iterator<Item = (&'static str, usize)> {
        let varying = if let Self::Blockwise(own) = self { own.fields() } else { [("", 0); 3] };
        self.block().1.iter().copied().chain(varying).filter(|&(_, bytes)| bytes > 0)
    }

    /// Whether an element is a whole number from -128 to 127, times a scale, plus any offset.
    pub(crate) fn has_integer_codes(self) -> bool {
        match self {
            Self::Blockwise(own) => own.levels.table().is_none(),
            _ => self.block_len() > 1 && self != Self::F8_Scaled,
        }
    }

    /// The bytes of `len` elements, which are whole blocks.
    pub(crate) fn bytes(self, len: usize) -> u64 {
        (len / self.block_len()) as u64 * self.block_bytes() as u64
    }

    pub(crate) fn check_rows(self, shape: &[usize]) -> Result<(), String> {
        match shape.last().unwrap_or(&1).is_multiple_of(self.block_len()) {
            true => Ok(()),
            false => Err(format!("the rows of {shape:?} are not whole {self} blocks of {}", self.block_len())),
        }
    }
}

/// In lower case, as `q4_k`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blockwise(own) => f.pad(&own.to_string()),
            _ => f.pad(&format!("{self:?}").to_ascii_lowercase()),
        }
    }
}
