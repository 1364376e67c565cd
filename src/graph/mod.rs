//! The primitives, their shape rules, and the builder that users call.

mod axes;
mod builder;
mod elementwise;
mod expr;
mod indexing;
mod matmul;
mod node;
mod operators;
mod program;
mod reductions;
mod views;

pub use axes::Axes;
pub use builder::{Graph, Value};
pub use elementwise::ValueOrNumber;
pub(crate) use expr::{Expr, Function, Term};
pub(crate) use node::{Derived, Epilogue, Node, NodeId, Normalizer, Op, Operand, Origin, Reduction};
pub(crate) use program::{Argument, Assignment, Output, Port, Program};

/// The outcome of a shape rule: the builder adds the operation and its line to the reason.
type Checked<T> = Result<T, String>;
