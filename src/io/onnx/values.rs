//! The values that a shape or a branch depends on: from the host if constants fix them, and otherwise
//! from the device.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::ir::{NodeId, Op, Program, Value, ValueId};
use crate::tensor::{Constant, Tensor};

/// Work on more elements than this is left to the device, even if it is constant.
const LARGEST: usize = 1 << 16;

pub(super) fn id_of(value: Value<'_>) -> Result<ValueId> {
    value.graph().validate().map(|()| value.id().expect("the graph has no mistake"))
}

/// Whether the host can compute a value.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Knowledge {
    Constant,
    /// It can, but the next trip of a loop has another.
    OfThisTrip,
    None,
}

#[derive(Default)]
pub(super) struct Values {
    /// For each node that has been looked at.
    knowledge: Vec<Knowledge>,
    /// The inputs that the host gives, by their names.
    pub handed: Vec<(String, Tensor)>,
    /// Of those nodes, the ones that are no views.
    operations: usize,
    computed: HashMap<NodeId, Vec<Tensor>>,
    /// All that the current step has read, and how many of those it has taken this time. The host's own answers count too,
    /// since it may not know them once a stage has taken their work.
    answers: Vec<Tensor>,
    taken: usize,
    /// Those of the step's inputs that were read, so that no later step asks again.
    learnt: Vec<(ValueId, Tensor)>,
    pub question: Option<ValueId>,
    /// What the current step need not make again after a wait.
    pub saved: Option<ValueId>,
}

impl Values {
    pub fn answered(answers: Vec<Tensor>, handed: Vec<(String, Tensor)>, saved: Option<ValueId>) -> Self {
        Self { answers, handed, saved, ..Self::default() }
    }

    pub fn end_step(&mut self) -> Vec<(ValueId, Tensor)> {
        (self.answers, self.taken, self.saved) = (Vec::new(), 0, None);
        std::mem::take(&mut self.learnt)
    }

    /// Gives [`Error::Pending`] if the device has to be asked. The step is then made again.
    pub fn read(&mut self, program: &Program, value: ValueId) -> Result<Tensor> {
        if let Some(answer) = self.answers.get(self.taken) {
            self.learnt.push((value, answer.clone()));
        } else if let Some(tensor) = self.known(program, value)? {
            self.answers.push(tensor);
        } else {
            self.question = Some(value);
            return Err(Error::Pending);
        }
        self.taken += 1;
        Ok(self.answers[self.taken - 1].clone())
    }

    /// Looks at the nodes that are new, and counts all that are no views.
    pub fn operations_in(&mut self, program: &Program) -> usize {
        for node in &program.nodes[self.knowledge.len()..] {
            let is_small = node.results.iter().all(|result| result.len() <= LARGEST);
            let needs_device = !node.op.folds() || node.is_custom();
            let inputs = node.inputs.iter().map(|input| self.knowledge[input.node]);
            let knowledge = match node.op {
                Op::Input(index)
                    if let Some(own) = self.handed.iter().find(|own| own.0 == program.inputs[index].name) =>
                {
                    self.computed.insert(self.knowledge.len(), vec![own.1.clone()]);
                    Knowledge::OfThisTrip
                }
                _ if needs_device || !is_small => Knowledge::None,
                _ => inputs.max().unwrap_or(Knowledge::Constant),
            };
            self.knowledge.push(knowledge);
            self.operations += usize::from(!matches!(node.op, Op::View(_)));
        }
        self.operations
    }

    /// As [`known`](Self::known), but only if that is so on every trip of a loop.
    pub fn constant(&mut self, program: &Program, value: ValueId) -> Result<Option<Tensor>> {
        self.operations_in(program);
        if self.knowledge[value.node] == Knowledge::OfThisTrip { Ok(None) } else { self.known(program, value) }
    }

    pub fn known(&mut self, program: &Program, value: ValueId) -> Result<Option<Tensor>> {
        self.operations_in(program);
        let of = program.type_of(value);
        if of.len() == 0 {
            return Tensor::from_bytes(of.dtype, &of.shape, &[]).map(Some);
        }
        if self.knowledge[value.node] == Knowledge::None {
            return Ok(None);
        }
        let mut waiting = vec![value.node];
        while let Some(id) = waiting.pop() {
            let node = &program.nodes[id];
            let missing: Vec<NodeId> =
                node.inputs.iter().map(|input| input.node).filter(|id| !self.computed.contains_key(id)).collect();
            if !missing.is_empty() {
                waiting.extend([id].into_iter().chain(missing));
            } else if !self.computed.contains_key(&id) {
                let inputs = Vec::from_iter(node.inputs.iter().map(|input| &self.computed[&input.node][input.result]));
                self.computed.insert(id, program.evaluate(node, &inputs)?);
            }
        }
        Ok(Some(self.computed[&value.node][value.result].clone()))
    }

    /// Puts what has been computed into the program, and gives the current step's answers.
    pub fn keep_in(self, program: &mut Program) -> Vec<Tensor> {
        for (id, results) in self.computed.into_iter().filter(|(id, _)| self.knowledge[*id] == Knowledge::Constant) {
            let node = &mut program.nodes[id];
            if let (true, Ok([tensor])) = (node.is_computed(), <[Tensor; 1]>::try_from(results)) {
                (node.op, node.inputs) = (Op::Constant(Constant::by_value(tensor)), Vec::new());
            }
        }
        self.answers
    }
}
