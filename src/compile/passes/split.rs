//! Cuts each tensor that is larger than one binding into pieces, and each operation to match.
//!
//! An operation whose input lies in several pieces is cut where the pieces meet, so that a large
//! weight is read where it lies and never copied.

use std::ops::Range;

use super::parts::{can_cut, narrowed, partial, result_axis, windowed};
use crate::error::{Error, Result};
use crate::graph::{Argument, Function, Node, NodeId, Op, Operand, Port, Program};
use crate::kernels::capabilities::Capabilities;
use crate::kernels::storage::Storage;
use crate::tensor::{DType, Layout, pieces};

pub(super) fn run(program: &mut Program, capabilities: &Capabilities) -> Result<()> {
    let oversized = |dtype, shape: &[usize]| shape.iter().product::<usize>() > capabilities.binding_elements(dtype);
    if let Some(Port { name, dtype, shape }) = program.states.iter().find(|state| oversized(state.dtype, &state.shape))
    {
        return Err(Error::past_binding(
            format!("state {name:?}"),
            "a state",
            shape,
            capabilities.binding_elements(*dtype),
        ));
    }
    if program.nodes.iter().all(|node| node.len() <= limit_for(node, capabilities))
        && !program.outputs.iter().any(|output| oversized(output.port.dtype, &output.port.shape))
    {
        return Ok(());
    }
    let old = std::mem::take(&mut program.nodes);
    let (mut outputs, mut assignments) = (program.outputs.clone(), program.assignments.clone());
    let mut splitter = Splitter { program, capabilities, arrays: Vec::new() };
    for node in &old {
        let array = splitter.array(node)?;
        splitter.arrays.push(array);
    }
    let copy = |operand: &Operand| Node::copy(operand, old[operand.node].dtype, old[operand.node].origin);
    for output in &mut outputs {
        let whole = copy(&output.pieces[0]);
        let cut = pieces(&whole.shape, capabilities.binding_elements(whole.dtype));
        output.pieces =
            cut.iter().map(|piece| splitter.view(&windowed(&whole, &piece.window))).collect::<Result<_>>()?;
    }
    for assignment in &mut assignments {
        assignment.value = splitter.view(&copy(&assignment.value))?;
    }
    (program.outputs, program.assignments) = (outputs, assignments);
    Ok(())
}

/// The most elements of a node in one binding.
fn limit_for(node: &Node, capabilities: &Capabilities) -> usize {
    match &node.op {
        Op::Constant(constant) if node.is_packed() || node.is_count() => {
            Storage::of_constant(constant, capabilities).elements_in(capabilities.binding_bytes)
        }
        _ => capabilities.binding_elements(node.dtype),
    }
}

/// The new nodes that hold an old node's result, each with its range of positions.
type Array = Vec<(Range<usize>, NodeId)>;

struct Splitter<'a> {
    program: &'a mut Program,
    capabilities: &'a Capabilities,
    /// By the id that the operands of a node not yet cut use.
    arrays: Vec<Array>,
}

impl Splitter<'_> {
    fn array(&mut self, node: &Node) -> Result<Array> {
        let limit = limit_for(node, self.capabilities);
        let cut = pieces(&node.shape, limit);
        if (0..cut[0].window.len()).any(|axis| !can_cut(node, axis)) {
            let what = match node.op {
                Op::Sort { .. } => "a row of a tensor",
                Op::Custom { .. } => "a result",
                _ => "a target",
            };
            return Err(Error::past_binding(self.program.name(node.origin), what, &node.shape, limit));
        }
        let mut array = Array::new();
        for (index, piece) in cut.into_iter().enumerate() {
            let leaf = |op| Node::new(op, Vec::new(), node.dtype, &[piece.elements.len()], node.origin);
            let part = match &node.op {
                Op::Input { index: input, .. } => leaf(Op::Input { index: *input, piece: index }),
                Op::Constant(constant) if !piece.window.is_empty() => {
                    leaf(Op::Constant(constant.part(piece.elements.clone())))
                }
                _ => windowed(node, &piece.window),
            };
            array.push((piece.elements, self.compute(&part)?.node));
        }
        Ok(array)
    }

    /// The operand as a view of one piece, if it lies in one.
    fn bind(&self, operand: &Operand) -> Option<Operand> {
        let (array, span) = (&self.arrays[operand.node], operand.layout.span());
        let (positions, node) = &array[array.partition_point(|(positions, _)| positions.start <= span.start) - 1];
        let offset = operand.layout.offset - positions.start;
        (span.end <= positions.end)
            .then(|| Operand { node: *node, layout: Layout { offset, ..operand.layout.clone() } })
    }

    /// What `copy` gives, without copying if a view will do.
    fn view(&mut self, copy: &Node) -> Result<Operand> {
        self.bind(&copy.inputs[0]).map_or_else(|| self.compute(copy), Ok)
    }

    /// Computes a node whose result fits in a binding, though its inputs may not.
    fn compute(&mut self, node: &Node) -> Result<Operand> {
        let bound: Vec<Option<Operand>> = node.inputs.iter().map(|input| self.bind(input)).collect();
        let Some(input) = bound.iter().position(Option::is_none) else {
            return Ok(self.program.push(Node { inputs: bound.into_iter().flatten().collect(), ..node.clone() }));
        };
        let (axis, runs) = self.runs(&node.inputs[input]);
        if let Some(axis) = result_axis(node, input, axis).filter(|&axis| can_cut(node, axis)) {
            return self.side_by_side(node, axis, runs);
        }
        let join = match node.op {
            Op::Gather { .. } if node.dtype == DType::Bool => Function::Maximum,
            Op::Gather { .. } | Op::MatMul => Function::Add,
            Op::Sparse(_) if input > 0 => Function::Add,
            Op::Reduce(reduction) if !reduction.finds_index() => reduction.function(),
            _ => return self.with_input_copied(node, input),
        };
        let (dtype, mut total) = (node.dtype.widened(), None);
        for run in runs {
            let part = self.compute(&Node { dtype, ..partial(node, input, axis, run) })?;
            total = Some(match total {
                None => part,
                Some(total) => self.program.apply(join, &[total, part].map(Argument::Tensor), dtype, node.origin),
            });
        }
        Ok(self.program.cast(total.expect("an operand in several pieces is not empty"), node.dtype, node.origin))
    }

    /// The operand's outermost axis in memory, and the longest runs of it that lie in one piece.
    /// A run of one may still lie in several.
    fn runs(&self, operand: &Operand) -> (usize, Vec<Range<usize>>) {
        let layout = &operand.layout;
        let outermost =
            (0..layout.rank()).filter(|&axis| layout.shape[axis] > 1).max_by_key(|&axis| layout.strides[axis].abs());
        let axis = outermost.expect("one element lies in one piece");
        let (size, mut runs, mut start) = (layout.shape[axis], Vec::new(), 0);
        while start < size {
            let mut end = start + 1;
            for step in (0..=size.ilog2()).rev().map(|bit| 1 << bit) {
                if end + step <= size && self.bind(&operand.viewed(layout.narrowed(axis, start..end + step))).is_some()
                {
                    end += step;
                }
            }
            runs.push(start..end);
            start = end;
        }
        (axis, runs)
    }

    fn side_by_side(&mut self, node: &Node, axis: usize, runs: Vec<Range<usize>>) -> Result<Operand> {
        let parts = runs.into_iter().map(|run| self.compute(&narrowed(node, axis, run))).collect::<Result<_>>()?;
        let joined = Node::new(Op::Concat { axis }, parts, node.dtype, &node.shape, node.origin);
        Ok(self.program.push(Node { is_settled: node.is_settled, ..joined }))
    }

    /// For an axis that cannot be cut: brings the input into one buffer first.
    fn with_input_copied(&mut self, node: &Node, input: usize) -> Result<Operand> {
        let operand = &node.inputs[input];
        let dtype = self.program.nodes[self.arrays[operand.node][0].1].dtype;
        let limit = self.capabilities.binding_elements(dtype);
        if operand.layout.len() > limit {
            let shrinks = |&axis: &usize| {
                let (size, less) = (node.shape[axis], |range| {
                    narrowed(node, axis, range).inputs[input].layout.len() < operand.layout.len()
                });
                size > 1 && can_cut(node, axis) && (less(0..size / 2) || less(size / 2..size))
            };
            let Some(axis) = (0..node.shape.len()).find(shrinks) else {
                return Err(Error::past_binding(self.program.name(node.origin), "an input", operand.shape(), limit));
            };
            let size = node.shape[axis];
            return self.side_by_side(node, axis, vec![0..size / 2, size / 2..size]);
        }
        let copy = self.compute(&Node::copy(operand, dtype, node.origin))?;
        self.arrays.push(vec![(0..copy.layout.len(), copy.node)]);
        let mut node = node.clone();
        node.inputs[input] = Operand { node: self.arrays.len() - 1, ..copy };
        let result = self.compute(&node);
        self.arrays.pop();
        result
    }
}
