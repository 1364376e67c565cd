//! The kernels, and the schedule that is made of them.
//!
//! A kernel's file holds all that is known of it: how operations are lowered onto it, and what [`Kernel`] asks for.

mod attention;
mod backward;
mod concat;
mod conv;
mod custom;
mod delta_rule;
mod device;
mod failure;
mod fft;
mod gather;
mod kernel;
mod launch;
mod lowering;
pub(crate) mod map;
mod matmul;
pub(crate) mod normalize;
mod pack_rows;
mod pool;
mod prelude;
mod probe;
pub(crate) mod recurrence;
mod reduce;
mod roi_align;
mod rope;
mod scatter;
mod schedule;
pub(crate) mod shader;
mod sort;
mod sparse;
mod suppress;
mod top_k;
mod update;

use std::sync::Arc;

pub(crate) use self::attention::FlashAttention;
pub(crate) use self::device::{BUNDLE, Capabilities, Choices, Cooperative, Decision, Feature, Form, Storage, rounded};
pub(crate) use self::kernel::{Axis, Cut, Dtypes, Fusion, Kernel, Properties};
pub(crate) use self::launch::{Destination, Exact, Launch, Site, Target, storage};
use self::lowering::Lowering;
pub(crate) use self::lowering::{expand, lower};
pub(crate) use self::matmul::{FEW_ROWS, Gemm};
pub(crate) use self::probe::Probe;
pub(crate) use self::reduce::MapReduce;
pub(crate) use self::schedule::{
    Assignment, Derived, Epilogue, Expr, Node, Operand, Output, Schedule, Term, memory_order,
};
pub(crate) use self::shader::{Shader, Template, template};
pub(crate) use self::update::BlockUpdate;
use crate::error::Result;
use crate::ir::{self, Array, Checked, TensorType};
use crate::support::{HAS_ALL_DEFINITIONS, IS_WEB_CORE};
use crate::tensor::{Constant, Scalar};

macro_rules! kernels {
    (folded { $($folded:ident($folded_kernel:ty),)* } others { $($other:ident($other_kernel:ty),)* }
        beyond_web_core { $($beyond:ident($beyond_kernel:ty),)* }) => {
        kernels!($($folded($folded_kernel),)* $($other($other_kernel),)* $($beyond($beyond_kernel),)*);

        impl Op {
            /// None for what a run finds, rather than computes.
            pub fn kernel(&self) -> Option<&dyn Kernel> {
                match self {
                    $(Self::$folded(kernel) => Some(kernel),)*
                    $(Self::$other(kernel) => Some(kernel),)*
                    $(Self::$beyond(kernel) if !IS_WEB_CORE => Some(kernel),)*
                    _ => None,
                }
            }

            /// Whether the host computes it where its inputs are small constants.
            pub fn folds(&self) -> bool {
                matches!(self, $(Self::$folded(_))|*)
            }

            /// See [`Kernel::reference`].
            fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
                match self {
                    $(Self::$folded(kernel) => kernel.reference(inputs, result),)*
                    $(Self::$other(kernel) if HAS_ALL_DEFINITIONS => kernel.reference(inputs, result),)*
                    $(Self::$beyond(kernel) if HAS_ALL_DEFINITIONS => kernel.reference(inputs, result),)*
                    _ => unreachable!("the host does not compute it"),
                }
            }
        }
    };
    ($($name:ident($kernel:ty),)*) => {
        /// Where a node of the schedule gets its array from.
        #[derive(Clone, Debug, Hash)]
        pub(crate) enum Op {
            /// One piece of the nth input.
            Input { index: usize, piece: usize },
            /// One piece of the nth state, as the run finds it.
            State { index: usize, piece: usize },
            Constant(Constant),
            /// A weight that is computed from others, once.
            Derived(Arc<Derived>),
            $($name($kernel),)*
        }

        $(impl From<$kernel> for Op {
            fn from(kernel: $kernel) -> Self {
                Self::$name(kernel)
            }
        })*
    };
}

kernels! {
    folded {
        Map(Expr),
        MatMul(Gemm),
        Pool(pool::Pooling),
        Reduce(ir::Reduction),
        Gather(gather::TableGather),
        GatherElements(ir::GatherElements),
        Scatter(scatter::SortedScatter),
        Concat(ir::Concat),
    }
    others {
        IndexedMatMul(matmul::indexed::IndexedGemm),
        Conv(conv::ImplicitGemm),
        Attention(FlashAttention),
        Sparse(sparse::Spmm),
        Fft(fft::Fft),
        Recurrence(ir::Recurrence),
        DeltaRule(ir::DeltaRule),
        Normalize(ir::Normalizer),
        Sort(sort::MergeSort),
        TopK(top_k::ShortTopK),
        Suppress(ir::Suppress),
        RoiAlign(ir::RoiAlign),
        Update(BlockUpdate),
        Custom(ir::Custom),
    }
    beyond_web_core {
        PackRows(ir::PackRows),
        MapReduce(MapReduce),
        AttentionGradient(backward::attention::FlashBackward),
        FilterGradient(backward::filter::FilterGemm),
        NormalizeGradient(ir::NormalizeGradient),
        SumRows(backward::sum_rows::SegmentSum),
        Unpool(backward::unpool::Unpool),
        HasFailed(ir::HasFailed),
    }
}

/// Adds the kernels of one logical operation to the schedule, and gives a view of each result. `result` is the first.
fn lower_operation(cx: &mut Lowering, op: &ir::Op, x: &[Operand], result: &TensorType) -> Result<Vec<Operand>> {
    Ok(vec![match op {
        ir::Op::Input(index) => cx.input(*index, result),
        ir::Op::State(index) => cx.push(Op::State { index: *index, piece: 0 }, &[], result),
        ir::Op::Constant(constant) => cx.push(Op::Constant(constant.clone()), &[], result),
        ir::Op::View(view) => cx.view(&x[0], view),
        ir::Op::Number(number) => map::lower_number(cx, number, result),
        ir::Op::Elementwise(op) => map::lower(cx, op, x),
        ir::Op::MatMul(op) => matmul::lower(cx, op, x, result)?,
        ir::Op::GatherMatMul(_) => matmul::indexed::lower(cx, x, result),
        ir::Op::SparseMatMul(op) => sparse::lower(cx, op, &x[0])?,
        ir::Op::Conv(op) => conv::lower(cx, op, x, result)?,
        ir::Op::ConvOfBytes(op) => conv::lower_bytes(cx, &op.0, x, result)?,
        ir::Op::ConvTranspose(op) => conv::lower_transposed(cx, op, x)?,
        ir::Op::Pool(op) => pool::lower(cx, op, &x[0], result)?,
        ir::Op::Scan(op) => pool::lower_scan(cx, op, &x[0]),
        ir::Op::ScaledDotProduct(op) => attention::lower(cx, op, x, result)?,
        ir::Op::Rope(op) => rope::lower(cx, op, x)?,
        ir::Op::Dft(op) => fft::lower(cx, *op, &x[0], result)?,
        ir::Op::Recurrence(op) => cx.push(op.clone(), x, result),
        ir::Op::DeltaRule(op) => return Ok(delta_rule::lower(cx, *op, x, result)),
        ir::Op::Reduce(op) => reduce::lower(cx, op, &x[0], result),
        ir::Op::Normalize(op) => normalize::lower(cx, op, &x[0])?,
        ir::Op::Gather(op) => gather::lower(cx, op, x),
        ir::Op::GatherElements(op) => gather::lower_elements(cx, op.0, &x[0], &x[1]),
        ir::Op::Scatter(op) => scatter::lower(cx, op, x, result)?,
        ir::Op::TopK(op) => return Ok(top_k::lower(cx, op, &x[0]).into()),
        ir::Op::Suppress(_) => suppress::lower(cx, x, result),
        ir::Op::RoiAlign(op) => roi_align::lower(cx, op, x, result)?,
        ir::Op::Concat(op) => concat::lower(cx, op, x, result),
        ir::Op::Update(op) => update::lower(cx, op, x, result),
        ir::Op::Custom(op) => cx.push(op.clone(), x, result),
        _ if IS_WEB_CORE => unreachable!(),
        ir::Op::PackRows(op) => cx.push(*op, x, result),
        ir::Op::AttentionGradient(op) => return Ok(backward::attention::lower(cx, op, x)),
        ir::Op::FilterGradient(op) => backward::filter::lower(cx, op, x, result)?,
        ir::Op::MaxPoolGradient(op) => backward::unpool::lower(cx, op, x)?,
        ir::Op::NormalizeGradient(op) => cx.push(*op, x, result),
        ir::Op::HasFailed(op) => cx.push(*op, x, result),
        ir::Op::SumRows(op) => backward::sum_rows::lower(cx, op, x, result)?,
    }])
}
