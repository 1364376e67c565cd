//! What a pass is written with.

pub(super) use super::pattern::*;
pub(super) use crate::error::Result;
pub(super) use crate::ir::{Argument, Concat, Function, NodeId, Normalizer, Origin, Port, Reduction, Value};
pub(super) use crate::kernels::*;
pub(super) use crate::tensor::{Constant, DType, Layout, Scalar, SparseMatrix, Tensor, WeightKey, pieces};
