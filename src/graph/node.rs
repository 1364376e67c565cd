//! The primitives.

use std::hash::{Hash, Hasher};
use std::panic::Location;
use std::sync::Arc;

use super::{Expr, Function, Program, Term};
use crate::ir::custom::CustomKernel;
use crate::tensor::{Constant, DType, Layout, Scalar, WeightKey};

pub(crate) type NodeId = usize;

/// With this many rows or fewer, the time of a product goes into reading the other side.
pub(crate) const FEW_ROWS: usize = 4;

/// A view of a node's result. Views live on the edges of the graph, so they never cost a dispatch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub node: NodeId,
    pub layout: Layout,
}

impl Operand {
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn viewed(&self, layout: Layout) -> Self {
        Self { node: self.node, layout }
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Op {
    /// One piece of the program's nth input.
    Input {
        index: usize,
        piece: usize,
    },
    /// The program's nth state, as the run finds it.
    State(usize),
    Constant(Constant),
    /// A weight that is computed from others, once.
    Derived(Arc<Derived>),
    /// An expression over inputs that each have as many elements as the result.
    Map(Expr),
    /// `[.., m, k]` times `[.., k, n]`, with equal leading axes.
    MatMul,
    /// The same, of a left side that still lacks its RMS norm, and then a gain, which is a third input.
    NormedMatMul {
        epsilon: u32,
    },
    /// Windows of `[batch, positions.., groups * channels]`, times `[groups, taps * channels, n]`.
    /// Gives `[batch, positions.., groups * n]`. A group's channels are a multiple of four.
    Conv(Vec<Slide>),
    /// Reduces each window of `[batch, positions.., channels]`, channel by channel. A second input
    /// weighs them by `[taps, channels]`, which makes a depthwise convolution.
    Pool(Reduction, Vec<Slide>),
    /// Queries `[.., m, d]`, keys `[.., n, d]` and values `[.., n, e]`, with equal leading axes.
    Attention {
        /// From the product of a query and a key to their score. Its inputs follow the values, and
        /// are `[.., m, n]`.
        score: Expr,
        causal: Option<Causal>,
    },
    /// The rows' u32 bounds `[m, 2]` and the entries of a sparse matrix, times `[k, n]`.
    Sparse(SparsePart),
    /// The last axis of its input and of its result is 2 for complex numbers, and 1 for real ones.
    Fourier(Transform),
    /// Reduces the input's trailing axes: those that the result lacks.
    Reduce(Reduction),
    /// Normalises along the last axis.
    Normalize(Normalizer),
    /// Picks from an axis of a table by indices into `0..extent`. The table holds that axis from
    /// `first` on, and an index that is valid but outside the table gives zero.
    Gather {
        axis: usize,
        first: usize,
        extent: usize,
        /// The axis as the caller knows it.
        named_axis: usize,
    },
    /// Picks from an axis of a table by indices that have the result's shape.
    Pick {
        axis: usize,
    },
    /// A target, with updates put at positions on `axis`, or joined to what is there. The inputs are
    /// the target, the i32 positions, the updates, and the order that sorts the positions.
    Scatter {
        axis: usize,
        join: Option<Function>,
    },
    /// The i32 order that sorts each block of `run * ways` along the last axis. Unless `run` is 1,
    /// a second input is the order that sorts each run.
    Sort {
        descending: bool,
        run: usize,
        ways: usize,
    },
    Concat {
        axis: usize,
    },
    /// A target, with a block written over it from a position on `axis` that is data.
    Update {
        axis: usize,
    },
    Custom {
        kernel: CustomKernel,
        grid: [usize; 3],
        uniform: Vec<u32>,
        is_zeroed: bool,
    },
}

/// Where a sparse product's inputs start, of all its entries and of all the rows of its dense side. What they
/// lack takes no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SparsePart {
    pub first_entry: usize,
    pub first_row: usize,
    /// The entries in a row, for the choice of a kernel.
    pub row_length: usize,
}

/// A Fourier transform of one axis. The input may have fewer points than its length, and the rest are then zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Transform {
    pub axis: usize,
    pub length: usize,
    pub is_inverse: bool,
    /// Whether each point past the middle is the conjugate of the one as far before it.
    pub is_mirrored: bool,
    /// The result has some of the bins, from this one on.
    pub first_bin: usize,
    /// For the first pass of a longer transform, its length. A second input then gives each transform's column,
    /// and each bin turns by that root of unity to the power of the bin times the column.
    pub period: Option<usize>,
}

impl Transform {
    /// The most points that one workgroup holds.
    pub const LONGEST: usize = 4096;
    /// Of the factors of a length.
    pub const LARGEST_PRIME: usize = 31;
}

/// Query `i` sees only the keys up to `i + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Causal {
    pub offset: isize,
    /// Whether the last input, which is one integer throughout, is added to the offset.
    pub has_position: bool,
    /// How many of those keys it sees, from the last back.
    pub window: Option<usize>,
}

/// How a window moves along one axis. Tap `t` of window `w` lies at `w * stride + t * dilation - before`,
/// and takes no part if that is outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slide {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: isize,
}

impl Slide {
    /// The positions from the first tap to the last.
    pub fn reach(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    pub fn position(self, window: usize, tap: usize) -> isize {
        (window * self.stride + tap * self.dilation) as isize - self.before
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    ArgMax,
    ArgMin,
}

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Max => "max",
            Self::Min => "min",
            Self::ArgMax => "argmax",
            Self::ArgMin => "argmin",
        }
    }

    pub fn finds_index(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }

    /// What joins two partial values.
    pub fn function(self) -> Function {
        match self {
            Self::Sum => Function::Add,
            Self::Product => Function::Mul,
            Self::Max | Self::ArgMax => Function::Maximum,
            Self::Min | Self::ArgMin => Function::Minimum,
        }
    }

    /// The value that changes nothing when joined to another.
    pub fn identity(self, dtype: DType) -> Scalar {
        let value = match self {
            Self::Sum => 0.0,
            Self::Product => 1.0,
            Self::Max | Self::ArgMax if dtype == DType::Bool => 0.0,
            Self::Max | Self::ArgMax => f64::NEG_INFINITY,
            Self::Min | Self::ArgMin => f64::INFINITY,
        };
        Scalar::Float(value).cast(dtype)
    }
}

/// A norm's epsilon is held as the bits of an f32, so that it can be hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Normalizer {
    Softmax,
    LogSoftmax,
    LayerNorm { epsilon: u32 },
    RmsNorm { epsilon: u32 },
}

impl Normalizer {
    /// The longest row that one workgroup holds in its registers.
    pub const LONGEST_ROW: usize = 16384;

    pub fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::LayerNorm { .. } => "layer_norm",
            Self::RmsNorm { .. } => "rms_norm",
        }
    }

    pub fn epsilon(self) -> f32 {
        match self {
            Self::Softmax | Self::LogSoftmax => 0.0,
            Self::LayerNorm { epsilon } | Self::RmsNorm { epsilon } => f32::from_bits(epsilon),
        }
    }
}

/// A program with no inputs, whose one output is a weight.
#[derive(Debug)]
pub(crate) struct Derived {
    pub key: WeightKey,
    pub program: Program,
}

impl Hash for Derived {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

/// Elementwise work that a kernel does on each value before it stores it.
#[derive(Clone, Debug)]
pub(crate) struct Epilogue {
    pub expr: Expr,
    /// Read at the index of the value that was computed.
    pub inputs: Vec<Operand>,
    /// Where in the node's result each value goes.
    pub store: Layout,
    /// Whether each two neighbouring values give one, so that the inputs and the store count pairs.
    pub joins_pairs: bool,
}

/// What made a node. [`Program::name`] puts it in words.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Call(&'static str, &'static Location<'static>),
    /// A part of a model file, by its place in the program's labels.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code))]
    Label(usize),
}

impl Origin {
    #[track_caller]
    pub fn caller(operation: &'static str) -> Self {
        Self::Call(operation, Location::caller())
    }
}

/// An operation, whose result is a contiguous array.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<Operand>,
    pub epilogue: Option<Epilogue>,
    /// The dtype of the result, after the epilogue.
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub origin: Origin,
    /// What made the other nodes whose work it has taken over.
    pub fused: Vec<Origin>,
    /// Whether its shape is known not to follow the inputs', so that if it is made of weights alone,
    /// it is worth making once however large it is.
    pub is_settled: bool,
}

impl Node {
    pub fn new(op: Op, inputs: Vec<Operand>, dtype: DType, shape: &[usize], origin: Origin) -> Self {
        Self { op, inputs, epilogue: None, dtype, shape: shape.to_vec(), origin, fused: Vec::new(), is_settled: false }
    }

    /// Makes a view contiguous.
    pub fn copy(of: &Operand, dtype: DType, origin: Origin) -> Self {
        Self::new(Op::Map(Expr::of(Term::Input(0), dtype)), vec![of.clone()], dtype, of.shape(), origin)
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements in its buffer.
    pub fn stored_len(&self) -> usize {
        self.epilogue.as_ref().map_or(self.len(), |epilogue| epilogue.store.len())
    }

    pub fn is_packed(&self) -> bool {
        matches!(&self.op, Op::Constant(constant) if constant.format().is_some())
    }

    pub fn is_count(&self) -> bool {
        matches!(&self.op, Op::Constant(constant) if constant.is_count())
    }

    /// For a product: whether its time goes into reading the right side.
    pub fn has_few_rows(&self) -> bool {
        self.shape[..self.shape.len() - 1].iter().product::<usize>() <= FEW_ROWS
    }

    /// Whether this is a product that needs no split of k to be fast, and that gives fours of columns. Each
    /// column of its right side is then a row in memory.
    pub fn is_product_by_rows(&self) -> bool {
        let (Op::MatMul | Op::NormedMatMul { .. }, [_, right, ..]) = (&self.op, &self.inputs[..]) else { return false };
        matches!((right.shape(), &right.layout.strides[..]), (&[.., k, n], [.., 1, _])
            if k <= Normalizer::LONGEST_ROW && n > FEW_ROWS && n.is_multiple_of(4))
    }

    /// Whether a run computes this, rather than finds it.
    pub fn is_computed(&self) -> bool {
        !matches!(self.op, Op::Input { .. } | Op::State(_) | Op::Constant(_) | Op::Derived(_))
    }

    /// The expressions that it evaluates.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let own = if let Op::Map(expr) | Op::Attention { score: expr, .. } = &self.op { Some(expr) } else { None };
        own.into_iter().chain(self.epilogue.iter().map(|epilogue| &epilogue.expr))
    }

    /// Whether it has a user's WGSL, which only a device can run.
    pub fn is_custom(&self) -> bool {
        matches!(self.op, Op::Custom { .. }) || self.expressions().flat_map(Expr::formulas).next().is_some()
    }

    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        self.fused.iter().copied().chain([self.origin])
    }

    /// The key of the result, if its inputs are weights with these keys.
    pub fn weight_key(&self, inputs: &[WeightKey]) -> WeightKey {
        let layouts: Vec<&Layout> = self.inputs.iter().map(|input| &input.layout).collect();
        WeightKey::of(&(&self.op, inputs, layouts, self.dtype, &self.shape))
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.inputs.iter().chain(self.epilogue.iter().flat_map(|epilogue| &epilogue.inputs))
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.inputs.iter_mut().chain(self.epilogue.iter_mut().flat_map(|epilogue| &mut epilogue.inputs))
    }

    /// For an operation that takes positions as data, what is wrong when one is out of range.
    pub fn range_fault(&self) -> Option<String> {
        let outside = |axis, size| format!("an index is out of range for axis {axis}, whose size is {size}");
        Some(match self.op {
            Op::Gather { named_axis, extent, .. } => outside(named_axis, extent),
            Op::Pick { axis } | Op::Scatter { axis, .. } => outside(axis, self.inputs[0].shape()[axis]),
            Op::Update { axis } => format!(
                "the position puts a block of shape {:?} outside axis {axis} of {:?}",
                self.inputs[2].shape(),
                self.shape
            ),
            _ => return None,
        })
    }
}
