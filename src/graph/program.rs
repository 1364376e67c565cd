//! A finished graph, as the passes and the planner see it.

use std::collections::HashMap;

use super::{Expr, Function, Node, NodeId, Op, Operand, Origin, Term};
use crate::tensor::{DType, Layout, Scalar};

/// A named input, output or state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub port: Port,
    /// One, unless the output is too large for a binding.
    pub pieces: Vec<Operand>,
}

/// What a state holds once the run is over.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub state: usize,
    pub value: Operand,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    /// Each node comes after those that it reads.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub states: Vec<Port>,
    pub outputs: Vec<Output>,
    pub assignments: Vec<Assignment>,
}

/// An argument of an elementwise function.
#[derive(Clone)]
pub(crate) enum Argument {
    Tensor(Operand),
    Number(Scalar, DType),
}

impl Program {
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

    pub fn copy(&mut self, operand: &Operand, origin: Origin) -> Operand {
        self.push(Node::copy(operand, self.dtype(operand), origin))
    }

    /// Applies `function` to arguments of one shape, and gives a result of `dtype`.
    pub fn apply(&mut self, function: Function, arguments: &[Argument], dtype: DType, origin: Origin) -> Operand {
        let (mut expr, mut inputs) = (Expr::default(), Vec::new());
        let steps = arguments.iter().map(|argument| match argument {
            Argument::Tensor(operand) => {
                inputs.push(operand.clone());
                expr.push(Term::Input(inputs.len() - 1), self.dtype(operand))
            }
            Argument::Number(value, dtype) => expr.push_scalar(*value, *dtype),
        });
        let steps = steps.collect();
        expr.push(Term::Apply(function, steps), dtype);
        let shape = inputs.first().map_or(Vec::new(), |input| input.shape().to_vec());
        self.push(Node::new(Op::Map(expr), inputs, dtype, &shape, origin))
    }

    pub fn cast(&mut self, operand: Operand, dtype: DType, origin: Origin) -> Operand {
        if self.dtype(&operand) == dtype {
            return operand;
        }
        self.apply(Function::Cast, &[Argument::Tensor(operand)], dtype, origin)
    }

    /// All that outlives a run: assignments first, then outputs.
    pub fn results(&self) -> impl Iterator<Item = &Operand> {
        let assigned = self.assignments.iter().map(|assignment| &assignment.value);
        assigned.chain(self.outputs.iter().flat_map(|output| &output.pieces))
    }

    pub fn results_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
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

    /// Builds the program anew. `replace` gets each node with its old id and its new operands,
    /// and gives the new node that holds the same array.
    pub fn rebuild(&mut self, mut replace: impl FnMut(&mut Self, NodeId, Node) -> NodeId) {
        let mut moved: Vec<NodeId> = Vec::with_capacity(self.nodes.len());
        for (id, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            node.operands_mut().for_each(|operand| operand.node = moved[operand.node]);
            moved.push(replace(self, id, node));
        }
        self.results_mut().for_each(|result| result.node = moved[result.node]);
    }

    /// A program that computes `operand` alone, and assigns nothing.
    pub fn extract(&self, operand: &Operand) -> Self {
        let mut needed = std::collections::BTreeSet::new();
        let mut waiting = vec![operand.node];
        while let Some(id) = waiting.pop() {
            if needed.insert(id) {
                waiting.extend(self.nodes[id].operands().map(|operand| operand.node));
            }
        }
        let moved: HashMap<NodeId, NodeId> = needed.iter().copied().zip(0..).collect();
        let mut nodes: Vec<Node> = needed.iter().map(|&id| self.nodes[id].clone()).collect();
        nodes.iter_mut().flat_map(Node::operands_mut).for_each(|operand| operand.node = moved[&operand.node]);

        let port = Port { name: "value".into(), dtype: self.dtype(operand), shape: operand.shape().to_vec() };
        let pieces = vec![Operand { node: moved[&operand.node], layout: operand.layout.clone() }];
        Self { nodes, outputs: vec![Output { port, pieces }], ..Self::default() }
    }
}
