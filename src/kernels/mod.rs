//! For one fused node and a device's capabilities: which shader, tile, grid and uniforms.

mod attention;
mod builder;
pub(crate) mod capabilities;
pub(crate) mod choices;
mod cooperative;
mod custom;
mod flops;
mod fourier;
mod indexing;
mod map;
mod matmul;
mod normalize;
mod pool;
mod reduce;
pub(crate) mod shader;
mod site;
mod sort;
mod sparse;
pub(crate) mod storage;
mod team;
mod window;

use builder::{Ending, View};
pub(crate) use builder::{Exact, Kernel, Target};
use site::Site;
pub(crate) use site::{Destination, storage};

use crate::error::Result;
use crate::graph::{NodeId, Op, Operand, Program};
use crate::kernels::capabilities::Capabilities;
use crate::kernels::choices::Decision;

/// The kernels that compute one node, in order.
#[derive(Default)]
pub(crate) struct Lowered {
    pub kernels: Vec<Kernel>,
    /// The size of [`Target::Partials`], if they use it.
    pub partial_bytes: Option<u64>,
    /// Where there were several ways to run it.
    pub decision: Option<Decision>,
}

impl From<Vec<Kernel>> for Lowered {
    fn from(kernels: Vec<Kernel>) -> Self {
        Self { kernels, ..Self::default() }
    }
}

/// `largest` is the most elements that any node of the program computes.
pub(crate) fn lower(
    program: &Program,
    id: NodeId,
    destination: Destination,
    largest: usize,
    capabilities: &Capabilities,
) -> Result<Lowered> {
    let site = Site { program, id, node: &program.nodes[id], destination, largest, capabilities };
    let mut lowered = match &site.node.op {
        _ if site.node.len() == 0 || destination == Destination::Done => Lowered::default(),
        Op::Input { .. } | Op::State(_) | Op::Constant(_) | Op::Derived(_) => Lowered::default(),
        Op::Map(expr) => vec![map::lower(&site, expr, &site.node.inputs)].into(),
        Op::MatMul | Op::NormedMatMul { .. } => matmul::lower(&site)?,
        Op::Conv(slides) => matmul::conv(&site, slides)?,
        Op::Pool(reduction, slides) => vec![pool::lower(&site, *reduction, slides)?].into(),
        Op::Attention { score, causal } => attention::lower(&site, score, *causal)?,
        Op::Sparse(part) => vec![sparse::lower(&site, *part)].into(),
        Op::Fourier(transform) => vec![fourier::lower(&site, *transform)].into(),
        Op::Reduce(reduction) => reduce::lower(&site, *reduction)?,
        Op::Normalize(normalizer) => vec![normalize::lower(&site, *normalizer)].into(),
        Op::Gather { axis, first, extent, .. } => vec![indexing::gather(&site, *axis, *first, *extent)].into(),
        Op::Pick { axis } => vec![indexing::pick(&site, *axis)].into(),
        Op::Scatter { axis, join } => vec![indexing::scatter(&site, *axis, *join)].into(),
        Op::Sort { descending, run, ways } => vec![sort::lower(&site, *descending, *run, *ways)].into(),
        Op::Concat { axis } => indexing::concat(&site, *axis).into(),
        Op::Update { axis } => {
            let copy = (destination == Destination::Own).then(|| map::copy(&site, &site.node.inputs[0]));
            copy.into_iter().chain([indexing::update(&site, *axis)]).collect::<Vec<_>>().into()
        }
        Op::Custom { kernel, grid, uniform, is_zeroed } => {
            let zeros = is_zeroed.then(|| map::zeros(&site));
            Vec::from_iter(zeros.into_iter().chain([custom::lower(&site, kernel, *grid, uniform)?])).into()
        }
    };
    lowered.kernels.iter_mut().take(1).for_each(|first| first.flops = flops::count(site.node));
    lowered.kernels.iter_mut().for_each(|kernel| kernel.shader.int64 = capabilities.int64);
    Ok(lowered)
}

/// Copies a node's result to the buffer of the state that it is assigned to.
pub(crate) fn assign(program: &Program, value: &Operand, state: usize, capabilities: &Capabilities) -> Kernel {
    let (id, node) = (value.node, &program.nodes[value.node]);
    let site = Site { program, id, node, destination: Destination::Own, largest: 0, capabilities };
    let mut kernel = map::copy(&site, value);
    *kernel.targets.last_mut().expect("the output is bound last") = Target::State(state);
    kernel
}
