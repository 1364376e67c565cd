//! For one fused node and a device's capabilities: which shader, tile, grid and uniforms.

mod attention;
mod builder;
mod indexing;
mod map;
mod matmul;
mod normalize;
mod pool;
mod reduce;
mod sort;
mod team;
mod window;

use builder::{Ending, View};
pub(crate) use builder::{Kernel, Target};

use crate::capabilities::Capabilities;
use crate::error::{Error, Result};
use crate::graph::{Epilogue, Expr, Node, NodeId, Op, Operand, Program, Term};
use crate::shader::Storage;
use crate::tensor::{DType, Layout};

/// The kernels that compute one node, in order.
#[derive(Default)]
pub(crate) struct Lowered {
    pub kernels: Vec<Kernel>,
    /// The size of [`Target::Partials`], if they use it.
    pub partial_bytes: Option<u64>,
}

impl From<Vec<Kernel>> for Lowered {
    fn from(kernels: Vec<Kernel>) -> Self {
        Self { kernels, partial_bytes: None }
    }
}

/// How a node's result lies in its buffer.
pub(crate) fn storage(node: &Node, capabilities: &Capabilities) -> Storage {
    match node.op {
        Op::Constant(_) => Storage::of_constant(node.dtype, capabilities),
        _ => Storage::of(node.dtype, capabilities),
    }
}

/// With `in_place`, an update's buffer already holds its target. `largest` is the most elements that
/// any node of the program computes.
pub(crate) fn lower(
    program: &Program,
    id: NodeId,
    in_place: bool,
    largest: usize,
    capabilities: &Capabilities,
) -> Result<Lowered> {
    let site = Site { program, id, node: &program.nodes[id], largest, capabilities };
    Ok(match &site.node.op {
        _ if site.node.len() == 0 => Lowered::default(),
        Op::Input { .. } | Op::State(_) | Op::Constant(_) | Op::Derived(_) => Lowered::default(),
        Op::Map(expr) => vec![map::lower(&site, expr, &site.node.inputs)].into(),
        Op::MatMul => matmul::lower(&site)?,
        Op::Conv(slides) => matmul::conv(&site, slides)?,
        Op::Pool(reduction, slides) => vec![pool::lower(&site, *reduction, slides)?].into(),
        Op::Attention { score, causal } => vec![attention::lower(&site, score, *causal)?].into(),
        Op::Reduce(reduction) => reduce::lower(&site, *reduction)?,
        Op::Normalize(normalizer) => vec![normalize::lower(&site, *normalizer)].into(),
        Op::Gather { axis, first, extent, .. } => vec![indexing::gather(&site, *axis, *first, *extent)].into(),
        Op::Pick { axis } => vec![indexing::pick(&site, *axis)].into(),
        Op::Scatter { axis, join } => vec![indexing::scatter(&site, *axis, *join)].into(),
        Op::Sort { descending, run, ways } => vec![sort::lower(&site, *descending, *run, *ways)].into(),
        Op::Concat { axis } => indexing::concat(&site, *axis).into(),
        Op::Update { axis } => {
            let copy = (!in_place).then(|| map::copy(&site, &site.node.inputs[0]));
            copy.into_iter().chain([indexing::update(&site, *axis)]).collect::<Vec<_>>().into()
        }
    })
}

/// Copies a node's result to the buffer of the state that it is assigned to.
pub(crate) fn assign(program: &Program, value: &Operand, state: usize, capabilities: &Capabilities) -> Kernel {
    let site = Site { program, id: value.node, node: &program.nodes[value.node], largest: 0, capabilities };
    let mut kernel = map::copy(&site, value);
    *kernel.targets.last_mut().expect("the output is bound last") = Target::State(state);
    kernel
}

/// The node that is being lowered, in its program.
struct Site<'a> {
    program: &'a Program,
    id: NodeId,
    node: &'a Node,
    largest: usize,
    capabilities: &'a Capabilities,
}

impl Site<'_> {
    fn view(&self, operand: &Operand) -> View {
        let storage = storage(&self.program.nodes[operand.node], self.capabilities);
        View { target: Target::Node(operand.node), storage, layout: operand.layout.clone() }
    }

    fn input(&self, index: usize) -> View {
        self.view(&self.node.inputs[index])
    }

    fn output(&self) -> View {
        self.view(&Operand { node: self.id, layout: Layout::contiguous(&self.node.shape) })
    }

    /// What the node's last kernel does with each value that it computes.
    fn ending(&self) -> Ending {
        match &self.node.epilogue {
            None => Ending::storing(self.output()),
            Some(Epilogue { expr, inputs, store }) => Ending {
                expr: expr.clone(),
                inputs: inputs.iter().map(|input| self.view(input)).collect(),
                output: View { layout: store.clone(), ..self.output() },
            },
        }
    }

    fn unsupported(&self, reason: String) -> Error {
        Error::Unsupported { what: self.program.name(self.node.origin), reason }
    }

    /// How many partial results of `dtype` each element of the result has room for.
    fn room_for_partials(&self, dtype: DType) -> usize {
        self.capabilities.binding_elements(dtype) / self.node.len()
    }

    /// Room for `count` partial results for each element of the result, which are the columns.
    fn partials(&self, count: usize, dtype: DType) -> Result<View> {
        let shape = [count, self.node.len()];
        if count > self.room_for_partials(dtype) {
            return Err(Error::past_binding(
                self.program.name(self.node.origin),
                "the partial results",
                &shape,
                self.capabilities.binding_elements(dtype),
            ));
        }
        let storage = Storage::of(dtype, self.capabilities);
        Ok(View { target: Target::Partials, storage, layout: Layout::contiguous(&shape) })
    }
}

impl Ending {
    fn storing(output: View) -> Self {
        Self { expr: Expr::of(Term::Result, output.storage.dtype()), inputs: Vec::new(), output }
    }
}
