//! What every family of kernels knows of the node that it lowers.

use super::builder::{Ending, Shift, Target, View};
use crate::error::{Error, Result};
use crate::graph::{Epilogue, Expr, Node, NodeId, Op, Operand, Program, Term};
use crate::kernels::capabilities::Capabilities;
use crate::kernels::storage::Storage;
use crate::tensor::{DType, Layout};

/// Where a node's result goes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Destination {
    #[default]
    Own,
    /// For an update: a buffer that already holds its target.
    InPlace,
    /// For the block of an update in place: straight to where that would put it.
    Block { update: NodeId, reports: bool },
    /// For that update: nothing is left to do.
    Done,
}

/// How a node's result lies in its buffer.
pub(crate) fn storage(node: &Node, capabilities: &Capabilities) -> Storage {
    match &node.op {
        Op::Constant(constant) => Storage::of_constant(constant, capabilities),
        _ => Storage::of(node.dtype, capabilities),
    }
}

/// The node that is being lowered, in its program.
pub(super) struct Site<'a> {
    pub program: &'a Program,
    pub id: NodeId,
    pub node: &'a Node,
    pub destination: Destination,
    pub largest: usize,
    pub capabilities: &'a Capabilities,
}

impl Site<'_> {
    pub fn view(&self, operand: &Operand) -> View {
        let storage = storage(&self.program.nodes[operand.node], self.capabilities);
        View { target: Target::Node(operand.node), storage, layout: operand.layout.clone() }
    }

    pub fn input(&self, index: usize) -> View {
        self.view(&self.node.inputs[index])
    }

    pub fn output(&self) -> View {
        self.view(&Operand { node: self.id, layout: Layout::contiguous(&self.node.shape) })
    }

    /// What the node's last kernel does with each value that it computes.
    pub fn ending(&self) -> Ending {
        match &self.node.epilogue {
            None => self.ending_with(&Expr::of(Term::Result, self.node.dtype), &[], self.output()),
            Some(Epilogue { expr, inputs, store, joins_pairs }) => {
                let output = View { layout: store.clone(), ..self.output() };
                Ending { joins_pairs: *joins_pairs, ..self.ending_with(expr, inputs, output) }
            }
        }
    }

    pub fn ending_with(&self, expr: &Expr, inputs: &[Operand], output: View) -> Ending {
        let ending = Ending::new(expr.clone(), inputs.iter().map(|input| self.view(input)).collect(), output);
        let Destination::Block { update, reports } = self.destination else { return ending };
        let (place, shift) = self.place_of_block(update, reports);
        Ending { output: place, shift: Some(shift), ..ending }
    }

    /// Where an update puts its block at position 0, and what moves it from there.
    pub fn place_of_block(&self, update: NodeId, reports: bool) -> (View, Shift) {
        let Node { op: Op::Update { axis }, inputs, shape, .. } = &self.program.nodes[update] else {
            unreachable!("only an update has a block")
        };
        let (rows, whole) = (inputs[2].shape()[*axis], Layout::contiguous(shape));
        let (position, last_position) = (self.view(&inputs[1]), shape[*axis] - rows);
        let place = self.view(&Operand { node: update, layout: whole.narrowed(*axis, 0..rows) });
        (place, Shift { position, last_position, stride: whole.strides[*axis], reports })
    }

    pub fn unsupported(&self, reason: String) -> Error {
        Error::Unsupported { what: self.program.name(self.node.origin), reason }
    }

    /// How many partial results of `dtype` each element of the result has room for.
    pub fn room_for_partials(&self, dtype: DType) -> usize {
        self.capabilities.binding_elements(dtype) / self.node.len()
    }

    /// Room for `count` partial results for each element of the result, which are the columns.
    pub fn partials(&self, count: usize, dtype: DType) -> Result<View> {
        self.partials_of([count, self.node.len()], dtype)
    }

    pub fn partials_of(&self, shape: [usize; 2], dtype: DType) -> Result<View> {
        if shape[0].saturating_mul(shape[1]) > self.capabilities.binding_elements(dtype) {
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
