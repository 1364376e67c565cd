//! What an operator's file is written with.

pub(super) use super::{Operator, any, binary, fold, many, one, unary};
pub(super) use crate::io::onnx::call::{Call, Held, axes, axis, dims, set_of_axes, shape_of, signed, size, sizes};
pub(super) use crate::io::onnx::fault::{Outcome, invalid, unsupported};
pub(super) use crate::ir::{Affine, Attention, Function, Reduction, Value, View, Window};
pub(super) use crate::tensor::{DType, Scalar, checked_len};
