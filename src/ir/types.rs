//! The type of a value, and the dtypes that an operation takes.

use std::fmt;

use super::Checked;
use crate::tensor::DType;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TensorType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The dtype that this and all of `others` have.
    pub fn common_dtype(&self, others: &[&Self]) -> Checked<DType> {
        match others.iter().find(|other| other.dtype != self.dtype) {
            None => Ok(self.dtype),
            Some(other) => Err(format!("{self} and {other} differ in dtype: cast one of them")),
        }
    }

    pub fn check_integer(&self, role: &str) -> Checked<()> {
        if self.dtype.is_integer() { Ok(()) } else { Err(format!("{role} must be of an integer dtype, not {self}")) }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Floats,
    Numbers,
    /// What a matmul takes.
    Factors,
    Integers,
    Bools,
    Bits,
    Anything,
}

impl Takes {
    pub fn check(self, x: &TensorType) -> Checked<()> {
        let dtype = x.dtype;
        let wanted = match self {
            Self::Floats if !dtype.is_float() => "floats",
            Self::Factors if matches!(dtype, DType::I64 | DType::Bool) => "floats, or integers of up to 32 bits",
            Self::Integers if !dtype.is_integer() => "integers",
            Self::Bits if dtype.is_float() => "integers or bool",
            Self::Numbers if dtype == DType::Bool => "numbers",
            Self::Bools if dtype != DType::Bool => "bool",
            _ => return Ok(()),
        };
        Err(format!("it takes {wanted}, not {x}"))
    }
}
