//! The values that a shape or a branch depends on: from the host if constants fix them, and otherwise
//! from the device.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::graph::{NodeId, Op, Operand, Program};
use crate::reference;
use crate::tensor::{Constant, Tensor};

/// Work on more elements than this is left to the device, even if it is constant.
const LARGEST: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Values {
    /// For each node that has been looked at, whether the host can compute it.
    is_known: Vec<bool>,
    computed: HashMap<NodeId, Tensor>,
    /// What the device has answered the current step, and how many of those it has taken.
    answers: Vec<Tensor>,
    taken: usize,
    /// Those of the step's inputs that were read, so that no later step asks again.
    learnt: Vec<(Operand, Tensor)>,
    pub question: Option<Operand>,
}

impl Values {
    pub fn answered(answers: Vec<Tensor>) -> Self {
        Self { answers, ..Self::default() }
    }

    pub fn end_step(&mut self) -> Vec<(Operand, Tensor)> {
        (self.answers, self.taken) = (Vec::new(), 0);
        std::mem::take(&mut self.learnt)
    }

    /// Gives [`Error::Pending`] if the device has to be asked. The step is then made again.
    pub fn read(&mut self, program: &Program, operand: Operand) -> Result<Tensor> {
        if let Some(tensor) = self.known(program, &operand)? {
            return Ok(tensor);
        }
        let Some(answer) = self.answers.get(self.taken) else {
            self.question = Some(operand);
            return Err(Error::Pending);
        };
        self.taken += 1;
        self.learnt.push((operand, answer.clone()));
        Ok(answer.clone())
    }

    pub fn known(&mut self, program: &Program, operand: &Operand) -> Result<Option<Tensor>> {
        for node in &program.nodes[self.is_known.len()..] {
            let is_small = node.len() <= LARGEST && node.inputs.iter().all(|input| input.layout.len() <= LARGEST);
            let needs_device = matches!(node.op, Op::Input { .. } | Op::State(_)) || node.is_custom();
            self.is_known.push(is_small && !needs_device && node.inputs.iter().all(|input| self.is_known[input.node]));
        }
        if operand.layout.len() == 0 {
            return Tensor::from_bytes(program.dtype(operand), operand.shape(), &[]).map(Some);
        }
        if !self.is_known[operand.node] || operand.layout.len() > LARGEST {
            return Ok(None);
        }
        let mut waiting = vec![operand.node];
        while let Some(id) = waiting.pop() {
            let node = &program.nodes[id];
            let missing: Vec<NodeId> =
                node.inputs.iter().map(|input| input.node).filter(|id| !self.computed.contains_key(id)).collect();
            if !missing.is_empty() {
                waiting.extend([id].into_iter().chain(missing));
            } else if !self.computed.contains_key(&id) {
                let arrays: Vec<Tensor> = node.inputs.iter().map(|input| self.computed[&input.node].clone()).collect();
                let tensor = if let Op::Constant(constant) = &node.op {
                    constant.read()
                } else {
                    reference::evaluate(program, node, &arrays)
                };
                self.computed.insert(id, tensor?);
            }
        }
        let elements = reference::elements(operand, &self.computed[&operand.node]);
        Ok(Some(Tensor::from_scalars(program.dtype(operand), operand.shape(), elements.into_iter())))
    }

    /// Puts what has been computed into the program, and gives the current step's answers.
    pub fn keep_in(self, program: &mut Program) -> Vec<Tensor> {
        for (id, tensor) in self.computed {
            let node = &mut program.nodes[id];
            if node.is_computed() {
                (node.op, node.inputs) = (Op::Constant(Constant::by_value(tensor)), Vec::new());
            }
        }
        self.answers
    }
}
