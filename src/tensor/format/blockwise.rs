//! The blocks of ONNX's quantised weights, which come in too many sizes for each to have a name.

use std::fmt;

use half::f16;

/// The quantiles of a normal distribution that QLoRA takes.
const NF4: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];
/// bitsandbytes' floats, in twelfths. The highest bit is the sign.
const FP4: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];

/// The sizes of a [`Format::Blockwise`](super::Format::Blockwise).
///
/// A block is a scale, any zero point, and its codes. Each 16 of those take whole words, and each four of them the same bits
/// of a word's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blockwise {
    pub(crate) levels: Levels,
    /// A power of two, from 16 to 256.
    pub(crate) len: u16,
    /// An f16 or an f32.
    pub(crate) scale_bytes: u8,
    /// None, a code or an f32. Without one, the code in the middle is zero.
    pub(crate) zero_bytes: u8,
}

/// What a code stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Levels {
    /// Of 2, 4 or 8 bits.
    Integers(u8),
    Nf4,
    Fp4,
}

impl Levels {
    pub fn bits(self) -> usize {
        if let Self::Integers(bits) = self { bits.into() } else { 4 }
    }

    /// The number for each code, unless they are integers.
    pub fn table(self) -> Option<[f32; 16]> {
        match self {
            Self::Integers(_) => None,
            Self::Nf4 => Some(NF4),
            Self::Fp4 => Some(std::array::from_fn(|code| FP4[code % 8] / if code < 8 { 12.0 } else { -12.0 })),
        }
    }
}

impl Blockwise {
    pub(super) fn fields(self) -> [(&'static str, usize); 3] {
        let codes = usize::from(self.len) * self.levels.bits() / 8;
        [("scale", self.scale_bytes.into()), ("zero", self.zero_bytes.into()), ("codes", codes)]
    }

    /// The byte of a block's codes that has an element, and the lowest of its bits there.
    fn place(self, element: usize) -> (usize, usize) {
        let bit = element / 4 * self.levels.bits();
        (bit / 8 * 4 + element % 4, bit % 8)
    }

    /// Appends codes, of which each is given in a byte.
    pub(crate) fn pack(self, codes: &[u8], bytes: &mut Vec<u8>) {
        let bits = self.levels.bits();
        for layers in codes.as_chunks::<4>().0.chunks(8 / bits) {
            bytes.extend(layers.iter().rfold(0, |word, &four| word << bits | u32::from_le_bytes(four)).to_le_bytes());
        }
    }

    pub(super) fn element(self, block: &[u8], element: usize) -> f32 {
        let (scale, rest) = block.split_at(self.scale_bytes.into());
        let ((zero, codes), (byte, shift)) = (rest.split_at(self.zero_bytes.into()), self.place(element));
        let code = usize::from(codes[byte] >> shift) % (1 << self.levels.bits());
        let number = |bytes: &[u8]| match *bytes {
            [code] => f32::from(code),
            [a, b] => f16::from_le_bytes([a, b]).to_f32(),
            [a, b, c, d] => f32::from_le_bytes([a, b, c, d]),
            _ => (1 << (self.levels.bits() - 1)) as f32,
        };
        number(scale) * self.levels.table().map_or(code as f32 - number(zero), |table| table[code])
    }
}

/// As `int4/32`.
impl fmt::Display for Blockwise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.levels {
            Levels::Integers(bits) => write!(f, "int{bits}/{}", self.len),
            Levels::Nf4 => write!(f, "nf4/{}", self.len),
            Levels::Fp4 => write!(f, "fp4/{}", self.len),
        }
    }
}
