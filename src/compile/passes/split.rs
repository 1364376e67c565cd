//! Cuts each tensor that is larger than one binding into pieces, and each operation to match.
//!
//! An operation whose input lies in several pieces is cut where the pieces meet, so that a large
//! weight is read where it lies and never copied.

use std::ops::Range;

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    let oversized = |port: &Port| port.shape.iter().product::<usize>() > capabilities.binding_elements(port.dtype);
    if schedule.nodes.iter().all(|node| node.len() <= limit_for(node, capabilities))
        && !schedule.outputs.iter().map(|output| &output.port).chain(&schedule.states).any(oversized)
    {
        return Ok(());
    }
    let old = std::mem::take(&mut schedule.nodes);
    let (mut outputs, whole_assignments) = (schedule.outputs.clone(), schedule.assignments.clone());
    let mut splitter = Splitter { schedule, capabilities, arrays: Vec::new() };
    for node in &old {
        let array = splitter.array(node)?;
        splitter.arrays.push(array);
    }
    let mut in_pieces = |operand: &Operand| -> Result<Vec<Operand>> {
        let whole = Node::copy(operand, old[operand.node].dtype, old[operand.node].origin);
        let cut = pieces(&whole.shape, capabilities.binding_elements(whole.dtype));
        cut.iter().map(|piece| splitter.view(&windowed(&whole, &piece.window).expect("a copy can be cut"))).collect()
    };
    for output in &mut outputs {
        output.pieces = in_pieces(&output.pieces[0])?;
    }
    let mut assignments = Vec::new();
    for Assignment { state, value, .. } in whole_assignments {
        assignments.extend((0..).zip(in_pieces(&value)?).map(|(piece, value)| Assignment { state, piece, value }));
    }
    (schedule.outputs, schedule.assignments) = (outputs, assignments);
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

fn part(node: &Node, axis: usize, range: Range<usize>) -> Option<Node> {
    node.kernel().part(node, Axis::Result(axis), range)
}

/// The node that gives a range of each leading axis.
fn windowed(node: &Node, window: &[Range<usize>]) -> Option<Node> {
    window.iter().enumerate().try_fold(node.clone(), |node, (axis, range)| part(&node, axis, range.clone()))
}

/// The new nodes that hold an old node's result, each with its range of positions.
type Pieces = Vec<(Range<usize>, NodeId)>;

struct Splitter<'a> {
    schedule: &'a mut Schedule,
    capabilities: &'a Capabilities,
    /// By the id that the operands of a node not yet cut use.
    arrays: Vec<Pieces>,
}

impl Splitter<'_> {
    fn array(&mut self, node: &Node) -> Result<Pieces> {
        let limit = limit_for(node, self.capabilities);
        let mut array = Pieces::new();
        for (index, piece) in pieces(&node.shape, limit).into_iter().enumerate() {
            let leaf = |op| Node::new(op, Vec::new(), node.dtype, &[piece.elements.len()], node.origin);
            let part = match &node.op {
                Op::Input { index: input, .. } => leaf(Op::Input { index: *input, piece: index }),
                Op::State { index: state, .. } => leaf(Op::State { index: *state, piece: index }),
                Op::Constant(constant) if !piece.window.is_empty() => {
                    leaf(Op::Constant(constant.part(piece.elements.clone())))
                }
                _ => windowed(node, &piece.window)
                    .ok_or_else(|| self.schedule.past_binding(node, "a result", &node.shape, limit))?,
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
            return Ok(self.schedule.push(Node { inputs: bound.into_iter().flatten().collect(), ..node.clone() }));
        };
        let (axis, runs) = self.runs(&node.inputs[input]);
        let join = match node.kernel().cut(node, input, axis) {
            Cut::Along(axis) if part(node, axis, runs[0].clone()).is_some() => {
                return self.side_by_side(node, axis, runs);
            }
            Cut::Along(_) | Cut::Never => return self.with_input_copied(node, input),
            Cut::Keys => return self.by_keys(node, Axis::Input(input, axis), runs),
            Cut::Joined(join) => join,
        };
        let (dtype, mut total) = (node.dtype.widened(), None);
        for run in runs {
            let partial = node.kernel().part(node, Axis::Input(input, axis), run).expect("the axis can be cut");
            let part = self.compute(&Node { dtype, ..partial })?;
            total = Some(match total {
                None => part,
                Some(total) => self.schedule.apply(join, &[total, part].map(Argument::Tensor), dtype, node.origin),
            });
        }
        Ok(self.schedule.cast(total.expect("an operand in several pieces is not empty"), node.dtype, node.origin))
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
        let parts = runs.into_iter().map(|run| self.compute(&part(node, axis, run).expect("the axis can be cut")));
        let parts = parts.collect::<Result<_>>()?;
        let joined = Node::new(Concat(axis).into(), parts, node.dtype, &node.shape, node.origin);
        Ok(self.schedule.push(Node { is_precomputed: node.is_precomputed, ..joined }))
    }

    /// For attention whose keys or values lie in several pieces.
    fn by_keys(&mut self, node: &Node, keys: Axis, runs: Vec<Range<usize>>) -> Result<Operand> {
        let parts = Vec::from_iter(runs.into_iter().filter_map(|run| node.kernel().part(node, keys, run)));
        // Each gives a little more than the node does.
        if parts[0].len() > self.capabilities.binding_elements(DType::F32)
            && let Some((axis, &size)) = node.shape.iter().enumerate().find(|(_, size)| **size > 1)
        {
            return self.side_by_side(node, axis, vec![0..size / 2, size / 2..size]);
        }
        let inputs = parts.iter().map(|part| self.compute(part)).collect::<Result<_>>()?;
        let joined = expand(self.schedule, &Node { inputs, ..node.clone() }, &|x| Ok(FlashAttention::joined(node, x)))?;
        Ok(if self.schedule.is_whole(&joined) { joined } else { self.schedule.copy(&joined, node.origin) })
    }

    /// For an axis that cannot be cut: brings the input into one buffer first.
    fn with_input_copied(&mut self, node: &Node, input: usize) -> Result<Operand> {
        let operand = &node.inputs[input];
        let dtype = self.schedule.nodes[self.arrays[operand.node][0].1].dtype;
        let limit = self.capabilities.binding_elements(dtype);
        if operand.layout.len() > limit {
            let shrinks = |&axis: &usize| {
                let (size, less) = (node.shape[axis], |range| {
                    part(node, axis, range).is_some_and(|part| part.inputs[input].layout.len() < operand.layout.len())
                });
                size > 1 && (less(0..size / 2) || less(size / 2..size))
            };
            let Some(axis) = (0..node.shape.len()).find(shrinks) else {
                return Err(self.schedule.past_binding(node, "an input", operand.shape(), limit));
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
