//! The logical graph: what is computed, with no device, layout or fusion in it.
//!
//! Each operation has its shape rule, its definition on the host, its gradient and its method of [`Value`] in one file.

mod attention;
mod attention_gradient;
pub(crate) mod axes;
mod bytes;
mod concat;
mod convolution;
pub(crate) mod custom;
mod cut;
mod delta_rule;
mod detection;
mod elementwise;
mod failure;
mod fourier;
mod function;
mod gather_matmul;
mod gradient;
mod graph;
mod hasten;
mod host;
mod indexing;
mod matmul;
mod normalize;
mod packed_rows;
mod philox;
mod pooling;
mod program;
mod recurrence;
mod reduce;
mod rope;
mod sorting;
mod types;
mod update;
mod view;
mod window;

pub use attention::Attention;
pub(crate) use attention::{
    Causal, HUGE_PEAK, LOG_TOTALS, LogTotal, NO_KEYS, ScaledDotProduct, attend, fits_flash_attention,
};
pub(crate) use attention_gradient::AttentionGradient;
pub use axes::Axes;
#[cfg(feature = "onnx")]
pub(crate) use bytes::Affine;
pub(crate) use bytes::{ConvOfBytes, convolve_bytes};
pub(crate) use concat::Concat;
pub(crate) use convolution::{Conv, ConvTranspose, FilterGradient, convolve, filter_gradient};
pub(crate) use custom::Custom;
pub(crate) use delta_rule::DeltaRule;
pub(crate) use detection::{RoiAlign, Suppress};
pub use elementwise::ValueOrNumber;
pub(crate) use elementwise::{Argument, Elementwise, Number};
pub(crate) use failure::HasFailed;
pub(crate) use fourier::Dft;
pub(crate) use function::Function;
pub(crate) use gather_matmul::GatherMatMul;
pub(crate) use gradient::Backward;
pub use graph::{Graph, Value};
pub(crate) use host::Array;
pub(crate) use indexing::{Gather, GatherElements, Scatter, SumRows, out_of_range, within};
pub(crate) use matmul::{MatMul, SparseMatMul, sparse_matmul};
pub(crate) use normalize::{Normalize, NormalizeGradient, Normalizer};
pub(crate) use packed_rows::PackRows;
pub(crate) use pooling::{MaxPoolGradient, Pool, Scan, doublings, pool, unpool};
pub(crate) use program::{Labels, Node, NodeId, Origin, Port, Program, ValueId};
pub(crate) use recurrence::{Cell, CellStep, Recurrence};
pub(crate) use reduce::{Reduce, Reduction};
pub(crate) use rope::Rope;
pub(crate) use sorting::{TopK, sorted_order};
pub(crate) use types::{Takes, TensorType};
pub(crate) use update::Update;
pub(crate) use view::View;
pub use window::Window;
pub(crate) use window::WindowAxis;

use crate::support::HAS_ALL_DEFINITIONS;
use crate::tensor::{Constant, Scalar};

/// The outcome of a rule. Whoever applies it adds the operation and its line to the reason.
pub(crate) type Checked<T> = Result<T, String>;

/// What an operation with `N` results must declare.
pub(crate) trait Operation<const N: usize = 1>: Into<Op> {
    /// The shape rule: the type of each result, or why there is none.
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; N]>;

    /// The definition, in f64 and as plainly as it can be written. `result` is the first one's type, which has
    /// at least one element. An error says which index is out of range.
    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; N]>;

    /// Gives its inputs their gradients, from those by its results. It is called only if one of them wants that. An error
    /// says why it has no rule.
    fn gradient(&self, at: &mut Backward) -> Checked<()>;
}

macro_rules! operations {
    (folded: $($folded:ident),*; others: $($other:ident),*;) => {
        operations!($($folded,)* $($other),*);

        impl Op {
            /// Whether the host computes it where its inputs are small constants.
            pub fn folds(&self) -> bool {
                matches!(self, Self::Constant(_) $(| Self::$folded(_))*)
            }

            fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Vec<Scalar>>> {
                match self {
                    $(Self::$folded(operation) => operation.evaluate(inputs, result).map(Vec::from),)*
                    $(Self::$other(operation) if HAS_ALL_DEFINITIONS => operation.evaluate(inputs, result).map(Vec::from),)*
                    _ => unreachable!("the host does not compute it"),
                }
            }
        }
    };
    ($($name:ident),*) => {
        #[derive(Clone, Debug)]
        pub(crate) enum Op {
            /// The program's nth input.
            Input(usize),
            /// The program's nth state, as the run finds it.
            State(usize),
            Constant(Constant),
            $($name($name),)*
        }

        $(impl From<$name> for Op {
            fn from(operation: $name) -> Self {
                Self::$name(operation)
            }
        })*

        impl Op {
            fn gradient(&self, at: &mut Backward) -> Checked<()> {
                match self {
                    Self::Input(_) | Self::State(_) | Self::Constant(_) => Ok(()),
                    $(Self::$name(operation) => operation.gradient(at),)*
                }
            }
        }
    };
}

operations! {
    folded: View, Number, Elementwise, MatMul, Scan, Reduce, Gather, GatherElements, Scatter, TopK, Concat;
    others: SparseMatMul, Conv, ConvTranspose, Pool, ScaledDotProduct, Rope, Dft, Recurrence, Normalize, Update, Custom,
        GatherMatMul, DeltaRule, PackRows, Suppress, RoiAlign, ConvOfBytes, AttentionGradient, FilterGradient,
        MaxPoolGradient, NormalizeGradient, SumRows, HasFailed;
}
