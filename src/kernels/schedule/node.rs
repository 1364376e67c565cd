//! A node of the schedule.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::{Expr, Schedule, Term};
use crate::ir::{NodeId, Origin, TensorType};
use crate::kernels::{Axis, Cut, Dtypes, Kernel, MapReduce, Op, Properties};
use crate::tensor::{DType, Layout, WeightKey};

/// A view of a node's result. Every kernel reads any view.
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

    pub fn permuted(&self, order: &[usize]) -> Self {
        self.viewed(self.layout.permuted(order))
    }

    pub fn unpermuted(&self, order: &[usize]) -> Self {
        self.viewed(self.layout.unpermuted(order))
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        self.viewed(self.layout.narrowed(axis, range))
    }

    /// For a shape that a rule has checked.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        self.viewed(self.layout.broadcast(shape).expect("it broadcasts"))
    }

    /// The size of an axis, counted back from the last, which is 0.
    pub fn dim_from_last(&self, axis: usize) -> usize {
        self.shape()[self.layout.rank() - 1 - axis]
    }
}

/// A weight that is an output of a schedule with no inputs. Weights that share work share that.
#[derive(Debug)]
pub(crate) struct Derived {
    pub key: WeightKey,
    pub schedule: Arc<Schedule>,
    pub output: usize,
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

/// Its result is a contiguous array.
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
    /// See [`View::Precomputed`](crate::ir::View::Precomputed).
    pub is_precomputed: bool,
    /// Whether its 8-bit integers lie four to a word, as a constant's do.
    pub packs_bytes: bool,
}

impl Node {
    pub fn new(op: Op, inputs: Vec<Operand>, dtype: DType, shape: &[usize], origin: Origin) -> Self {
        let (shape, fused) = (shape.to_vec(), Vec::new());
        Self { op, inputs, epilogue: None, dtype, shape, origin, fused, is_precomputed: false, packs_bytes: false }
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

    /// Whether a run computes this, rather than finds it.
    pub fn is_computed(&self) -> bool {
        self.op.kernel().is_some()
    }

    /// Of a computed node.
    pub fn kernel(&self) -> &dyn Kernel {
        self.op.kernel().expect("the node is computed")
    }

    /// None unless it is computed.
    pub fn properties(&self) -> Option<Properties> {
        self.op.kernel().map(|kernel| kernel.properties(self))
    }

    /// None unless it is computed.
    pub fn dtypes(&self) -> Option<Dtypes> {
        self.properties().map(|own| own.dtypes)
    }

    /// The most storage buffers that one of its shaders binds.
    pub fn bindings(&self) -> usize {
        self.operands().count() + 1 + self.properties().map_or(0, |own| own.extra_bindings)
    }

    pub fn of(&self) -> TensorType {
        TensorType::new(self.dtype, &*self.shape)
    }

    /// The expressions that it evaluates.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let own = match &self.op {
            Op::Map(expr) | Op::MapReduce(MapReduce(expr)) => Some(expr),
            Op::Attention(attention) => Some(&attention.score),
            _ => None,
        };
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

    /// This, with one range of an axis. An axis of the result takes those of the inputs that run [along](Cut::Along) it.
    pub fn narrowed(&self, axis: Axis, range: Range<usize>) -> Self {
        let mut part = self.clone();
        for (index, input) in part.inputs.iter_mut().enumerate() {
            let is_cut = |&own: &usize| match axis {
                Axis::Result(axis) => self.kernel().cut(self, index, own) == Cut::Along(axis),
                Axis::Input(..) => axis == Axis::Input(index, own),
            };
            if let Some(own) = (0..input.layout.rank()).find(is_cut) {
                *input = input.narrowed(own, range.clone());
            }
        }
        if let Axis::Result(axis) = axis {
            part.shape[axis] = range.len();
        }
        part
    }
}
