//! The primitives, their shape rules, and the builder that users call.

mod attention;
mod audio;
mod axes;
mod builder;
mod convolution;
mod custom;
#[cfg(feature = "onnx")]
mod cut;
mod elementwise;
mod expr;
mod fourier;
mod generators;
mod indexing;
mod matmul;
mod node;
mod operators;
mod pooling;
mod program;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod sampling;
mod sorting;
mod sparse;
mod standardizing;
mod views;
mod window;

pub use attention::Attention;
pub use audio::{Mel, Taper};
pub use axes::Axes;
pub use builder::{Graph, Value};
pub use elementwise::ValueOrNumber;
pub(crate) use expr::{Expr, Function, Step, Term};
pub(crate) use node::{
    Causal, Derived, Epilogue, FEW_ROWS, Node, NodeId, Normalizer, Op, Operand, Origin, Reduction, Slide, SparsePart,
    Transform,
};
pub(crate) use program::{Argument, Assignment, Output, Port, Program};
pub use random::Random;
pub use resampling::{Border, Interpolation};
pub use window::Window;
#[cfg(feature = "onnx")]
pub(crate) use {
    axes::{resolve as resolve_axis, resolve_distinct as resolve_distinct_axes},
    fourier::Fourier,
    generators::check_table,
    recurrent::{Activation, Cell},
    resampling::Filter,
};

/// The outcome of a shape rule: the builder adds the operation and its line to the reason.
pub(crate) type Checked<T> = Result<T, String>;
