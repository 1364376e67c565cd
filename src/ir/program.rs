//! A logical graph as plain data.

use std::panic::Location;
use std::sync::Arc;

use super::{Elementwise, Function, Op, TensorType};
use crate::error::Error;
use crate::tensor::DType;

pub(crate) type NodeId = usize;

/// One result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId {
    pub node: NodeId,
    pub result: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub results: Vec<TensorType>,
    pub origin: Origin,
}

impl Node {
    /// Whether a run computes this, rather than finds it or views another.
    pub fn is_computed(&self) -> bool {
        !matches!(self.op, Op::Input(_) | Op::State(_) | Op::Constant(_) | Op::View(_))
    }

    /// Whether it has a user's WGSL, which only a device can run.
    pub fn is_custom(&self) -> bool {
        matches!(self.op, Op::Custom(_) | Op::Elementwise(Elementwise { function: Function::Formula(_), .. }))
    }
}

/// A named input, output or state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    /// Each node comes after those that it reads.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub states: Vec<Port>,
    pub outputs: Vec<(Port, ValueId)>,
    /// What some of the states hold once the run is over.
    pub assignments: Vec<(usize, ValueId)>,
    pub labels: Labels,
    /// Whether matmuls of f32 may be done on f16.
    pub half_precision: bool,
}

impl Program {
    pub fn type_of(&self, value: ValueId) -> &TensorType {
        &self.nodes[value.node].results[value.result]
    }

    pub fn output(&self, name: String, value: ValueId) -> (Port, ValueId) {
        let TensorType { dtype, shape } = self.type_of(value).clone();
        (Port { name, dtype, shape }, value)
    }

    /// All that outlives a run.
    pub fn results(&self) -> impl Iterator<Item = ValueId> {
        self.assignments.iter().map(|(_, value)| *value).chain(self.outputs.iter().map(|(_, value)| *value))
    }

    /// For each node, whether it gives one of `roots` or is read on the way to one.
    pub fn needed_by(&self, roots: impl Iterator<Item = ValueId>) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        roots.for_each(|root| needed[root.node] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.inputs.iter().for_each(|input| needed[input.node] = true);
            }
        }
        needed
    }
}

/// What made a node.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Origin {
    Call(&'static str, &'static Location<'static>),
    /// A part of a model file, by its place in the [`Labels`].
    Label(usize),
}

impl Origin {
    #[track_caller]
    pub fn caller(operation: &'static str) -> Self {
        Self::Call(operation, Location::caller())
    }
}

/// The names of a model file's parts. The first is the file's own, which every other begins with.
#[derive(Clone, Debug, Default)]
pub(crate) struct Labels(pub Arc<[String]>);

impl Labels {
    pub fn name(&self, origin: Origin) -> String {
        match origin {
            Origin::Call(operation, location) => format!("{operation} at {location}"),
            Origin::Label(label) => self.0[label].clone(),
        }
    }

    pub fn invalid(&self, origin: Origin, reason: String) -> Error {
        match origin {
            Origin::Call(..) => Error::Graph { node: self.name(origin), reason },
            Origin::Label(_) => Error::in_model(self.name(origin), reason),
        }
    }

    pub fn bad_data(&self, origin: Origin, reason: String) -> Error {
        Error::Data { node: self.name(origin), reason }
    }
}
