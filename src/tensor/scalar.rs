//! One element of any dtype.

use half::{bf16, f16};

use super::DType;

/// An element, held wide enough for every dtype. A bool is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Scalar {
    Float(f64),
    Int(i64),
}

impl Scalar {
    pub fn float(self) -> f64 {
        match self {
            Self::Float(x) => x,
            Self::Int(x) => x as f64,
        }
    }

    pub fn int(self) -> i64 {
        match self {
            Self::Float(x) => x as i64,
            Self::Int(x) => x,
        }
    }

    /// Converts as Rust's `as` does: floats saturate, and integers keep their low bits.
    pub fn cast(self, to: DType) -> Self {
        match (self, to) {
            (_, DType::F64) => Self::Float(self.float()),
            (Self::Int(x), DType::F32) => Self::Float((x as f32).into()),
            (_, DType::F32) => Self::Float((self.float() as f32).into()),
            (_, DType::F16) => Self::Float(f16::from_f32(self.float() as f32).into()),
            (_, DType::BF16) => Self::Float(bf16::from_f32(self.float() as f32).into()),
            (Self::Float(x), DType::I8) => Self::Int((x as i8).into()),
            (Self::Int(x), DType::I8) => Self::Int((x as i8).into()),
            (Self::Float(x), DType::U8) => Self::Int((x as u8).into()),
            (Self::Int(x), DType::U8) => Self::Int((x as u8).into()),
            (Self::Float(x), DType::I32) => Self::Int((x as i32).into()),
            (Self::Int(x), DType::I32) => Self::Int((x as i32).into()),
            (Self::Float(x), DType::U32) => Self::Int((x as u32).into()),
            (Self::Int(x), DType::U32) => Self::Int((x as u32).into()),
            (_, DType::I64) => Self::Int(self.int()),
            (_, DType::Bool) => Self::Int((self.float() != 0.0).into()),
        }
    }

    /// The bits that a shader holds this in: those of an f32 for any narrower float.
    pub fn to_bits(self, dtype: DType) -> u64 {
        match self.cast(dtype.widened()) {
            Self::Float(x) if dtype == DType::F64 => x.to_bits(),
            Self::Float(x) => (x as f32).to_bits().into(),
            Self::Int(x) => x as u64,
        }
    }

    pub fn from_bits(bits: u64, dtype: DType) -> Self {
        match dtype.widened() {
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            _ => Self::Int(bits as i64),
        }
    }
}
