//! All that the passes, the planner and the checker may ask of a kernel. Nothing here has a default.

use std::ops::Range;

use super::launch::{Launches, Site};
use super::schedule::Node;
use crate::error::Result;
use crate::ir::{Array, Checked, Function, TensorType};
use crate::tensor::Scalar;

/// `node` is always the node of the schedule that has this kernel.
pub(crate) trait Kernel {
    fn properties(&self, node: &Node) -> Properties;

    /// The shaders, grids and uniforms that compute a node of at least one element.
    fn launches(&self, site: &Site) -> Result<Launches>;

    /// What it computes before its epilogue, on the host. That folds small constants, and serves `Session::check`.
    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>>
    where
        Self: Sized;

    // The rest say how it is split, where a tensor is larger than one binding.

    /// What comes of cutting an axis of an input.
    fn cut(&self, node: &Node, input: usize, axis: usize) -> Cut;

    /// The node that takes only one range of an axis, if there is one. [`Node::narrowed`] does most of that.
    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    /// This axis of the result is cut with it.
    Along(usize),
    /// It is summed over or picked from. Each range gives a whole result, and this function joins those.
    Joined(Function),
    /// It counts attention's keys. See [`FlashAttention::joined`](super::FlashAttention::joined).
    Keys,
    /// All of it is needed at once, or only [`Kernel::part`] knows which of it.
    Never,
}

impl Cut {
    pub fn along_if(runs_along: bool, axis: usize) -> Self {
        if runs_along { Self::Along(axis) } else { Self::Never }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Axis {
    Result(usize),
    /// An input, and an axis of it that is [joined](Cut::Joined) or counts [keys](Cut::Keys).
    Input(usize, usize),
}

pub(crate) struct Properties {
    /// The arithmetic that the result needs, for a profile. A multiply-add is two, and any other function is one.
    pub flops: u64,
    pub fusion: Fusion,
    /// Whether it may store its result straight into a state, as the block of an update.
    pub stores_into_state: bool,
    /// The storage buffers that it may bind beside its operands and its result, such as the status word.
    pub extra_bindings: usize,
    pub dtypes: Dtypes,
    /// The terms in the sum that gives one element, whose rounding the checker allows for. 0 if it is no such sum.
    pub summed_terms: usize,
    /// For a kernel that takes positions as data: what is wrong when it reports one as out of range.
    pub range_fault: Option<String>,
}

impl Properties {
    /// For a matmul that reads windows, and sums `k` terms for each element.
    pub fn of_implicit_gemm(node: &Node, k: usize) -> Self {
        Self {
            flops: 2 * node.len() as u64 * k as u64,
            fusion: Fusion::Elements,
            stores_into_state: false,
            extra_bindings: 0,
            dtypes: Dtypes::TensorCores,
            summed_terms: k,
            range_fault: None,
        }
    }
}

/// Which elementwise work may become its epilogue.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fusion {
    None,
    /// That on each element alone.
    Elements,
    /// Also that on an element and its neighbour, since each thread ends with two or four of them.
    Pairs,
}

impl Fusion {
    pub fn pairs_if(has_pairs: bool) -> Self {
        if has_pairs { Self::Pairs } else { Self::Elements }
    }
}

/// What the passes may do about its dtypes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dtypes {
    /// It reads and writes any, so its result may be stored as f16 for a matmul that follows.
    Any,
    /// The same, but it has no f64 form, so f64 is cast to f32 and back.
    NoF64,
    /// As `NoF64`, and it is faster with operands of f16.
    TensorCores,
    /// Its result must keep its dtype, as an update keeps its target's.
    Fixed,
    /// It has no loaders. It reads only plain arrays of the dtypes that it declares, so views are copied first.
    Declared,
}
