//! What a kernel's file is written with.

pub(super) use std::ops::Range;

pub(super) use super::launch::*;
pub(super) use super::lowering::Lowering;
pub(super) use super::shader::{Parameter, Template, calls, record, register, template};
pub(super) use super::{Axis, Capabilities, Cut, Dtypes, Expr, Fusion, Kernel, Node, Op, Operand, Properties, Term};
pub(super) use crate::error::Result;
pub(super) use crate::ir::{Array, Checked, Function, Operation, TensorType, Value, axes};
pub(super) use crate::tensor::{DType, Layout, Scalar, checked_len};
