//! What a kernel knows of the node that it computes, and of its place in the plan.

use super::{BoundEpilogue, BufferView, Launch, Launches, Shift, Target};
use crate::error::{Error, Result};
use crate::ir::{NodeId, Update};
use crate::kernels::{Capabilities, Epilogue, Expr, Node, Op, Operand, Schedule, Storage, Term};
use crate::tensor::{DType, Layout};

/// Where a node's result goes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Destination {
    #[default]
    Own,
    /// For an update or a map: a buffer that already holds its target.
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
        _ if node.packs_bytes => Storage::of_bytes(node.dtype),
        _ => Storage::of(node.dtype, capabilities),
    }
}

/// One node, in its schedule.
pub(crate) struct Site<'a> {
    pub schedule: &'a Schedule,
    pub id: NodeId,
    pub node: &'a Node,
    pub destination: Destination,
    /// The most elements that any node of the schedule computes.
    pub largest: usize,
    pub capabilities: &'a Capabilities,
}

impl Site<'_> {
    pub fn launches(&self) -> Result<Launches> {
        let (node, is_needed) = (self.node, self.node.len() > 0 && self.destination != Destination::Done);
        let Some(kernel) = node.op.kernel().filter(|_| is_needed) else { return Ok(Launches::default()) };
        let mut launches = kernel.launches(self)?;
        let each = node.epilogue.as_ref().map_or(0, |epilogue| epilogue.expr.functions().count());
        let main = launches.list.iter_mut().find(|launch| !launch.only_prepares);
        main.expect("a launch computes the node").flops =
            kernel.properties(node).flops + node.stored_len() as u64 * each as u64;
        for Launch { shader, .. } in &mut launches.list {
            (shader.int64, shader.rounds_to_f16) = (self.capabilities.int64, self.capabilities.rounds_to_f16);
            shader.is_rolled |= self.capabilities.slow_compiler;
        }
        Ok(launches)
    }

    pub fn view(&self, operand: &Operand) -> BufferView {
        let storage = storage(&self.schedule.nodes[operand.node], self.capabilities);
        BufferView { target: Target::Node(operand.node), storage, layout: operand.layout.clone() }
    }

    pub fn input(&self, index: usize) -> BufferView {
        self.view(&self.node.inputs[index])
    }

    pub fn output(&self) -> BufferView {
        self.view(&Operand { node: self.id, layout: Layout::contiguous(&self.node.shape) })
    }

    /// What the node's last launch does with each value that it computes.
    pub fn epilogue(&self) -> BoundEpilogue {
        match &self.node.epilogue {
            None => self.epilogue_of(&Expr::of(Term::Result, self.node.dtype), &[], self.output()),
            Some(Epilogue { expr, inputs, store, joins_pairs }) => {
                let output = BufferView { layout: store.clone(), ..self.output() };
                BoundEpilogue { joins_pairs: *joins_pairs, ..self.epilogue_of(expr, inputs, output) }
            }
        }
    }

    pub fn epilogue_of(&self, expr: &Expr, inputs: &[Operand], output: BufferView) -> BoundEpilogue {
        let epilogue = BoundEpilogue::new(expr.clone(), inputs.iter().map(|input| self.view(input)).collect(), output);
        let Destination::Block { update, reports } = self.destination else { return epilogue };
        let (place, shift) = self.place_of_block(update, reports);
        BoundEpilogue { output: place, shift: Some(shift), ..epilogue }
    }

    /// Where an update puts its block at position 0, and what moves it from there.
    pub fn place_of_block(&self, update: NodeId, reports: bool) -> (BufferView, Shift) {
        let Node { op: Op::Update(own), inputs, shape, .. } = &self.schedule.nodes[update] else {
            unreachable!("only an update has a block")
        };
        let (rows, whole) = (inputs[2].shape()[own.axis], Layout::contiguous(shape));
        let is_scattered = Update::is_scattered(inputs[1].layout.len());
        let (position, last_position) = (self.view(&inputs[1]), own.extent - if is_scattered { 1 } else { rows });
        let place = self.view(&Operand { node: update, layout: whole.narrowed(own.axis, 0..rows) });
        (place, Shift { position, last_position, stride: whole.strides[own.axis], reports })
    }

    /// A launch's summary, for work along one axis.
    pub fn summary_on(&self, dtype: DType, axis: usize) -> String {
        format!("{dtype} {:?} on axis {axis}", self.node.shape)
    }

    pub fn unsupported(&self, reason: String) -> Error {
        Error::unsupported(self.schedule.labels.name(self.node.origin), reason)
    }

    /// How many partial results of `dtype` each element of the result has room for.
    pub fn room_for_partials(&self, dtype: DType) -> usize {
        self.capabilities.binding_elements(dtype) / self.node.len()
    }

    /// Room for `count` partial results for each element of the result, which are the columns.
    pub fn partials(&self, count: usize, dtype: DType) -> Result<BufferView> {
        self.partials_of([count, self.node.len()], dtype)
    }

    pub fn partials_of(&self, shape: [usize; 2], dtype: DType) -> Result<BufferView> {
        let limit = self.capabilities.binding_elements(dtype);
        if shape[0].saturating_mul(shape[1]) > limit {
            return Err(self.schedule.past_binding(self.node, "the partial results", &shape, limit));
        }
        let storage = Storage::of(dtype, self.capabilities);
        Ok(BufferView { target: Target::Partials, storage, layout: Layout::contiguous(&shape) })
    }
}
