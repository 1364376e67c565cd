//! Element types.

use std::fmt;

use half::{bf16, f16};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// A 32-bit float.
    F32,
    /// A 16-bit float. It is a way to store numbers: arithmetic and sums are done in f32.
    F16,
    /// A 16-bit float with the range of an f32. It too is only a way to store numbers.
    BF16,
    /// A signed 8-bit integer.
    I8,
    /// An unsigned 8-bit integer.
    U8,
    /// A signed 32-bit integer.
    I32,
    /// An unsigned 32-bit integer.
    U32,
    /// A signed 64-bit integer, exact on every adapter.
    I64,
    /// True or false.
    Bool,
    /// A 64-bit float. On every adapter, casts, arithmetic, rounding, comparisons and sums have all of its digits.
    /// Other operations, such as `exp` and `matmul`, have those of an f32.
    F64,
}

impl DType {
    /// The bytes that one element takes on the host.
    pub(crate) fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether it is f64, f32, f16 or bf16.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The dtype that arithmetic on this one is done in.
    pub(crate) fn widened(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::I8 | Self::U8 => Self::I32,
            _ => self,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::Bool => "bool",
            Self::F64 => "f64",
        })
    }
}

/// A Rust type that a [`Tensor`](crate::Tensor) can hold.
///
/// `f64` is left out so that a plain `0.5` is an `f32`. It has [`Tensor::new_f64`](crate::Tensor::new_f64) and
/// [`as_f64_slice`](crate::Tensor::as_f64_slice).
pub trait Element: sealed::Plain {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

mod sealed {
    pub trait Plain: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Plain for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements! {
    f32 => F32, f16 => F16, bf16 => BF16,
    i8 => I8, u8 => U8, i32 => I32, u32 => U32, i64 => I64, bool => Bool
}

/// What the matmuls, convolutions and attention of f32 tensors take their operands as. Their sums are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Nothing is rounded. A tensor that is f16 already stays so.
    #[default]
    F32,
    /// Both operands are stored as f16, which uses tensor cores and halves the weights. Results keep about
    /// three digits, and a value past 65,504 that goes into a matmul becomes infinite. Inputs and
    /// outputs stay f32.
    F16,
}
