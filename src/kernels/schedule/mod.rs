//! The schedule: how a logical graph is computed. A node is one kernel, with all that is fused into it, and an edge is
//! a strided view of a node's array.

mod expr;
mod host;
mod node;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

pub(crate) use self::expr::{Expr, Step, Term};
pub(crate) use self::node::{Derived, Epilogue, Node, Operand};
use super::Op;
use crate::error::Error;
use crate::ir::{Argument, Function, Labels, NodeId, Origin, Port};
use crate::support::order::sort_indices;
use crate::tensor::{DType, Layout, WeightKey};

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub port: Port,
    /// One, unless the output is too large for a binding.
    pub pieces: Vec<Operand>,
    /// See [`Node::packs_bytes`]. Only a derived weight does.
    pub packs_bytes: bool,
}

/// What a piece of a state holds once the run is over.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub state: usize,
    pub piece: usize,
    pub value: Operand,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    /// Each node comes after those that it reads.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub states: Vec<Port>,
    pub outputs: Vec<Output>,
    pub assignments: Vec<Assignment>,
    pub labels: Labels,
    /// Whether matmuls of f32 may be done on f16.
    pub half_precision: bool,
}

impl Schedule {
    pub fn push(&mut self, node: Node) -> Operand {
        let layout = Layout::contiguous(&node.shape);
        self.nodes.push(node);
        Operand { node: self.nodes.len() - 1, layout }
    }

    pub fn dtype(&self, operand: &Operand) -> DType {
        self.nodes[operand.node].dtype
    }

    pub fn is_whole(&self, operand: &Operand) -> bool {
        operand.layout.is_whole(self.nodes[operand.node].len())
    }

    /// For a stage of a run: names the first output, and replaces the rest by the whole arrays that they are views of,
    /// so that none is copied. Gives each one's array, and its layout.
    pub fn carry_outputs(&mut self, prefix: &str) -> Vec<(Port, Layout)> {
        self.outputs[0].port.name = format!("{prefix} answer");
        let (views, mut arrays) = (self.outputs.split_off(1), HashSet::new());
        let place = |Operand { node, layout }| {
            let Node { dtype, ref shape, .. } = self.nodes[node];
            let port = Port { name: format!("{prefix} {node}"), dtype, shape: shape.clone() };
            if arrays.insert(node) {
                let pieces = vec![Operand { node, layout: Layout::contiguous(shape) }];
                self.outputs.push(Output { port: port.clone(), pieces, packs_bytes: false });
            }
            (port, layout)
        };
        views.into_iter().flat_map(|output| output.pieces).map(place).collect()
    }

    pub fn copy(&mut self, operand: &Operand, origin: Origin) -> Operand {
        self.push(Node::copy(operand, self.dtype(operand), origin))
    }

    /// A view if strides can say it, and otherwise a copy.
    pub fn reshape(&mut self, x: &Operand, shape: &[usize], origin: Origin) -> Operand {
        let view = x.layout.reshaped(shape).map(|layout| x.viewed(layout));
        view.unwrap_or_else(|| self.copy(x, origin).viewed(Layout::contiguous(shape)))
    }

    /// The error for something of a node's that cannot be split.
    pub fn past_binding(&self, node: &Node, what: &str, shape: &[usize], limit: usize) -> Error {
        let reason =
            format!("{what} of shape {shape:?} must fit in one buffer binding, which holds {limit} elements here");
        Error::unsupported(self.labels.name(node.origin), reason)
    }

    /// Puts `node` in the place of another, and of all the work between that one and the new node's operands.
    pub fn fuse(&mut self, id: NodeId, mut node: Node) {
        let is_kept =
            |own: NodeId| !self.nodes[own].is_computed() || node.operands().any(|operand| operand.node == own);
        let taken = self.reached_from(&[id], &is_kept);
        node.fused = taken.into_iter().flat_map(|own| self.nodes[own].origins()).collect();
        self.nodes[id] = node;
    }

    /// Applies `function` to arguments of one shape, and gives a result of `dtype`.
    ///
    /// The result lies in memory as its largest argument does. So an image that a convolution has
    /// left with its channels last stays so until the next one. Along an axis where every argument is broadcast, so is the
    /// result, as an attention mask often is.
    pub fn apply(&mut self, function: Function, args: &[Argument<Operand>], dtype: DType, origin: Origin) -> Operand {
        let (mut expr, mut inputs) = (Expr::default(), Vec::new());
        let steps = args.iter().map(|argument| match argument {
            Argument::Tensor(operand) => {
                inputs.push(operand.clone());
                expr.push(Term::Input(inputs.len() - 1), self.dtype(operand))
            }
            Argument::Number(value, dtype) => expr.push_scalar(*value, *dtype),
        });
        let steps = steps.collect();
        expr.push(Term::Apply(function, steps), dtype);
        let shape = inputs.first().map_or(Vec::new(), |input| input.shape().to_vec());
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            if inputs.iter().all(|input| input.layout.strides[axis] == 0) {
                inputs.iter_mut().for_each(|input| input.layout.shape[axis] = 1);
            }
        }
        let order = memory_order(&inputs);
        inputs.iter_mut().for_each(|input| input.layout = input.layout.permuted(&order));
        let computed = inputs.first().map_or(Vec::new(), |input| input.shape().to_vec());
        self.push(Node::new(Op::Map(expr), inputs, dtype, &computed, origin)).unpermuted(&order).broadcast(&shape)
    }

    pub fn cast(&mut self, operand: Operand, dtype: DType, origin: Origin) -> Operand {
        if self.dtype(&operand) == dtype {
            return operand;
        }
        self.apply(Function::Cast, &[Argument::Tensor(operand)], dtype, origin)
    }

    /// For each node, whether it is made of constants alone.
    pub fn constants(&self) -> Vec<bool> {
        let mut constant = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let varies = matches!(node.op, Op::Input { .. } | Op::State { .. });
            constant.push(!varies && node.operands().all(|operand| constant[operand.node]));
        }
        constant
    }

    /// Whether it assigns any state but the count of runs that random numbers follow, which is sound after any run.
    pub fn assigns_users_state(&self) -> bool {
        self.assignments.iter().any(|assignment| self.states[assignment.state].name != crate::ops::RUNS)
    }

    /// All that outlives a run: assignments first, then outputs.
    pub fn results(&self) -> impl Iterator<Item = &Operand> {
        let assigned = self.assignments.iter().map(|assignment| &assignment.value);
        assigned.chain(self.outputs.iter().flat_map(|output| &output.pieces))
    }

    fn results_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let assigned = self.assignments.iter_mut().map(|assignment| &mut assignment.value);
        assigned.chain(self.outputs.iter_mut().flat_map(|output| &mut output.pieces))
    }

    /// How many operands and results read each node.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        for operand in self.nodes.iter().flat_map(Node::operands).chain(self.results()) {
            counts[operand.node] += 1;
        }
        counts
    }

    /// Builds the schedule anew. `replace` gets each node with its old id and its new operands,
    /// and gives a view with the same elements in the same order.
    pub fn rebuild(&mut self, mut replace: impl FnMut(&mut Self, NodeId, Node) -> Operand) {
        let mut moved: Vec<Operand> = Vec::with_capacity(self.nodes.len());
        for (id, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            node.operands_mut().for_each(|operand| self.follow(operand, &mut moved[operand.node]));
            moved.push(replace(self, id, node));
        }
        self.change_results(|schedule, result| schedule.follow(result, &mut moved[result.node]));
    }

    /// `change` may add nodes.
    pub fn change_results(&mut self, mut change: impl FnMut(&mut Self, &mut Operand)) {
        let mut results: Vec<Operand> = self.results().cloned().collect();
        results.iter_mut().for_each(|result| change(self, result));
        self.results_mut().zip(results).for_each(|(old, new)| *old = new);
    }

    /// Turns a view of an array into a view of where that array now lies, which is copied if strides
    /// cannot say that.
    pub fn follow(&mut self, operand: &mut Operand, array: &mut Operand) {
        if array.layout.offset != 0 || !array.layout.is_whole(array.layout.len()) {
            match operand.layout.through(&array.layout).and_then(|layout| layout.reshaped(operand.shape())) {
                Some(layout) => operand.layout = layout,
                None => *array = self.copy(array, self.nodes[array.node].origin),
            }
        }
        operand.node = array.node;
    }

    /// Drops the nodes that are not `live`, which no live node or result may read. Gives the new ids.
    pub fn retain(&mut self, live: &[bool]) -> Vec<NodeId> {
        let counted = |count: &mut usize, &live: &bool| Some(std::mem::replace(count, *count + usize::from(live)));
        let (moved, mut live) = (live.iter().scan(0, counted).collect::<Vec<NodeId>>(), live.iter());
        self.nodes.retain(|_| live.next() == Some(&true));
        self.nodes.iter_mut().flat_map(Node::operands_mut).for_each(|operand| operand.node = moved[operand.node]);
        self.results_mut().for_each(|result| result.node = moved[result.node]);
        moved
    }

    /// Forgets the inputs that no node reads.
    pub fn drop_unread_inputs(&mut self) {
        let mut kept = vec![None; self.inputs.len()];
        let inputs = std::mem::take(&mut self.inputs);
        for node in &mut self.nodes {
            if let Op::Input { index, .. } = &mut node.op {
                *index = *kept[*index].get_or_insert_with(|| {
                    self.inputs.push(inputs[*index].clone());
                    self.inputs.len() - 1
                });
            }
        }
    }

    /// The same for schedules that do the same work. It is for one that no pass has changed.
    pub fn fingerprint(&self) -> WeightKey {
        let nodes =
            self.nodes.iter().map(|own| (&own.op, &own.inputs, own.dtype, &own.shape, own.origin, own.is_precomputed));
        let outputs = Vec::from_iter(self.outputs.iter().map(|own| (&own.port, &own.pieces)));
        WeightKey::of(&(Vec::from_iter(nodes), &self.inputs, &self.states, outputs, self.half_precision))
    }

    /// For each node, whether it is one of `roots` or is read on the way to one.
    pub fn needed_by(&self, roots: impl Iterator<Item = NodeId>) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        roots.for_each(|root| needed[root] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.operands().for_each(|operand| needed[operand.node] = true);
            }
        }
        needed
    }

    /// These nodes and all that they read, in order, but for those where the search `stops`. It looks at no others.
    fn reached_from(&self, roots: &[NodeId], stops: &dyn Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut seen, mut reached, mut waiting) = (HashSet::new(), Vec::new(), roots.to_vec());
        while let Some(id) = waiting.pop() {
            if !stops(id) && seen.insert(id) {
                reached.push(id);
                waiting.extend(self.nodes[id].operands().map(|operand| operand.node));
            }
        }
        sort_indices(&mut reached, |id| id);
        reached
    }

    /// A schedule that computes the whole of these nodes alone, and assigns nothing.
    pub fn extract(&self, roots: &[NodeId]) -> Self {
        let needed = self.reached_from(roots, &|_| false);
        let moved: HashMap<NodeId, NodeId> = needed.iter().copied().zip(0..).collect();
        let mut nodes: Vec<Node> = needed.iter().map(|&id| self.nodes[id].clone()).collect();
        nodes.iter_mut().flat_map(Node::operands_mut).for_each(|operand| operand.node = moved[&operand.node]);

        let output = |(number, id): (usize, &NodeId)| {
            let Node { dtype, ref shape, packs_bytes, .. } = self.nodes[*id];
            let port = Port { name: format!("value {number}"), dtype, shape: shape.clone() };
            Output { port, pieces: vec![Operand { node: moved[id], layout: Layout::contiguous(shape) }], packs_bytes }
        };
        let outputs = roots.iter().enumerate().map(output).collect();
        Self { nodes, outputs, labels: self.labels.clone(), ..Self::default() }
    }
}

/// The order in memory of the axes of the largest of some operands of one rank.
pub(crate) fn memory_order(operands: &[Operand]) -> Vec<usize> {
    let largest = operands.iter().min_by_key(|operand| Reverse(operand.layout.distinct_len()));
    largest.map_or(Vec::new(), |operand| operand.layout.memory_order())
}
