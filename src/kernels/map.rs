//! Elementwise expressions, of inputs that each have as many elements as the result.

use super::Schedule;
use super::launch::work_of;
use super::prelude::*;
use crate::ir::{Elementwise, NodeId, Number};
use crate::support::IS_WEB_CORE;

/// Keeps a shader quick to compile, even where a matmul repeats it for each register.
const LONGEST: usize = 96;
/// lavapipe takes many minutes to compile a shader with dozens of loops.
const MOST_LOOPS: usize = 2;

pub(super) fn lower(cx: &mut Lowering, op: &Elementwise, inputs: &[Operand]) -> Operand {
    let mut inputs = inputs.iter().cloned();
    let arguments = op.arguments.iter().map(|own| own.map(|()| inputs.next().expect("each tensor has an input")));
    cx.schedule.apply(op.function, &Vec::from_iter(arguments), op.dtype, cx.origin)
}

pub(super) fn lower_number(cx: &mut Lowering, &Number(value, dtype): &Number, result: &TensorType) -> Operand {
    cx.push(Expr::number(value, dtype), &[], result)
}

/// Whether one shader can compute an expression of so many inputs.
pub(crate) fn fits(expr: &Expr, inputs: usize, capabilities: &Capabilities) -> bool {
    inputs < capabilities.storage_buffers && expr.steps.len() <= LONGEST && expr.loops() <= MOST_LOOPS
}

/// For a map that gives an f32 state its next value, and reads only each element's own old one: that input, and its node.
pub(crate) fn old_value(schedule: &Schedule, id: NodeId) -> Option<(usize, NodeId)> {
    let Node { op: Op::Map(_), inputs, dtype: DType::F32, .. } = &schedule.nodes[id] else { return None };
    let assigned = schedule.assignments.iter().find(|own| own.value.node == id)?;
    let is_old = |&input: &usize| matches!(schedule.nodes[inputs[input].node].op, Op::State { index, piece } if (index, piece) == (assigned.state, assigned.piece));
    let [input] = Vec::from_iter((0..inputs.len()).filter(is_old))[..] else { return None };
    schedule.is_whole(&inputs[input]).then_some((input, inputs[input].node))
}

impl Kernel for Expr {
    fn properties(&self, node: &Node) -> Properties {
        Properties {
            flops: node.len() as u64 * self.functions().count() as u64,
            fusion: Fusion::None,
            stores_into_state: true,
            extra_bindings: 0,
            dtypes: Dtypes::Any,
            summed_terms: 0,
            range_fault: None,
        }
    }

    fn launches(&self, site: &Site) -> Result<Launches> {
        let (mut expr, mut inputs) = (self.clone(), site.node.inputs.clone());
        if !IS_WEB_CORE && site.destination == Destination::InPlace {
            // A buffer that is written cannot be bound again to be read.
            let (input, _) = old_value(site.schedule, site.id).expect("only such a map is in place");
            expr.replace_input(input, &Term::Result);
            inputs.remove(input);
        }
        Ok([launch(site, &expr, &inputs)].into())
    }

    fn reference(&self, inputs: &[Array], result: &TensorType) -> Checked<Vec<Scalar>> {
        Ok((0..result.len()).map(|index| self.evaluate([Scalar::Int(0); 2], |input| inputs[input][index])).collect())
    }

    fn cut(&self, _: &Node, _: usize, axis: usize) -> Cut {
        Cut::Along(axis)
    }

    fn part(&self, node: &Node, axis: Axis, range: Range<usize>) -> Option<Node> {
        Some(node.narrowed(axis, range))
    }
}

fn launch(site: &Site, expr: &Expr, inputs: &[Operand]) -> Launch {
    let (len, epilogue) = (site.node.stored_len(), site.epilogue_of(expr, inputs, site.output()));
    // Each lane is a copy of the expression.
    let is_too_long = site.capabilities.slow_compiler && (work_of(expr) > 256 || site.node.dtype == DType::F64);
    let mut summary = format!("{} {:?}", site.node.dtype, site.node.shape);
    let lanes = lanes_if(len.is_multiple_of(4) && !is_too_long);
    let patches = epilogue.inputs.iter().find_map(|input| Patches::for_reading(&input.layout, lanes));
    summary += if patches.is_some() { ", in patches" } else { "" };
    let slots = patches.map_or(len / lanes, |patches| patches.count(len) * 32);
    let mut launch = Launch::new(template!("map"), summary, slots.div_ceil(THREADS * 4 / lanes), len, inputs.len() + 1);
    launch.uniform("len", len);
    launch.define("in_patches", patches.is_some());
    if let Some(Patches { rows, columns, lanes }) = patches {
        launch.uniform("rows", rows);
        launch.uniform("columns", columns / lanes);
    }
    launch.epilogue(epilogue, lanes);
    launch
}

/// For an input that is transposed: the result as matrices, down whose columns that input lies in memory.
#[derive(Clone, Copy)]
struct Patches {
    rows: usize,
    columns: usize,
    lanes: usize,
}

impl Patches {
    /// Fewer elements than this stay in the cache, whatever the order.
    const FEWEST: usize = 1 << 14;

    fn for_reading(layout: &Layout, lanes: usize) -> Option<Self> {
        let layout = layout.merged();
        let axis = layout.strides.iter().position(|stride| stride.abs() == 1)?;
        let (rows, columns) = (layout.shape[axis], layout.shape[axis + 1..].iter().product::<usize>());
        let is_spread = layout.strides[layout.rank() - 1].abs() >= 8 && layout.distinct_len() >= Self::FEWEST;
        let is_wide = columns >= 16 && columns.is_multiple_of(lanes);
        (is_spread && rows >= 8 && is_wide).then_some(Self { rows, columns, lanes })
    }

    /// See `shaders/map.wgsl`.
    fn count(self, len: usize) -> usize {
        let down = 2 * self.lanes.max(2);
        len / (self.rows * self.columns) * self.rows.div_ceil(down) * (self.columns / self.lanes).div_ceil(32 / down)
    }
}

/// Fills the node's buffer from a view that has its dtype and length.
pub(crate) fn copy(site: &Site, from: &Operand) -> Launch {
    launch(site, &Expr::of(Term::Input(0), site.node.dtype), std::slice::from_ref(from))
}

pub(super) fn zeros(site: &Site) -> Launch {
    launch(site, &Expr::of(Term::Scalar(0), site.node.dtype), &[])
}
