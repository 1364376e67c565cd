//! Cuts a program in two, for a source that needs a value from the device before it can go on.

use std::collections::HashMap;

use super::{Node, Op, Port, Program, TensorType, ValueId, View};
use crate::error::Result;
use crate::tensor::Layout;

impl Program {
    /// Takes out the work that `question` needs, and that of all that is `due`. It leaves what computes `live`, which is changed to match.
    ///
    /// `carry` is given that work, as a program whose outputs are the answer and then all that the rest reads of it. For each of
    /// those it gives the array that holds it, which becomes an input here, and where in that it lies.
    pub fn cut(
        &mut self,
        question: ValueId,
        due: &[ValueId],
        is_known: &dyn Fn(&Port) -> bool,
        live: &mut [&mut ValueId],
        carry: impl FnOnce(&Self) -> Result<Vec<(Port, Layout)>>,
    ) -> Result<()> {
        let mut first = Self { assignments: Vec::new(), ..self.clone() };
        // Work on weights alone stays in both, which will share the weights, unless it is due. So does that on inputs that
        // the host knows, which can then still compute it.
        let mut is_done = self.needed_by(due.iter().copied().chain([question]));
        let mut varies = vec![false; self.nodes.len()];
        for &(mut value) in due {
            while let Node { op: Op::View(_), inputs, .. } = &self.nodes[value.node] {
                value = inputs[0];
            }
            varies[value.node] = self.nodes[value.node].is_computed();
        }
        for (id, node) in self.nodes.iter_mut().enumerate() {
            let is_given = matches!(node.op, Op::Input(index) if !is_known(&self.inputs[index]));
            varies[id] |= is_given || matches!(node.op, Op::State(_)) || node.inputs.iter().any(|x| varies[x.node]);
            is_done[id] &= varies[id] && (node.is_computed() || node.inputs.iter().any(|x| is_done[x.node]));
            node.inputs.retain(|_| !is_done[id]);
        }
        let needed = self.needed_by(live.iter().map(|value| **value).chain(self.results()));
        let results = |node: usize| (0..self.nodes[node].results.len()).map(move |result| ValueId { node, result });
        let carried = (0..self.nodes.len()).filter(|&id| needed[id] && is_done[id]).flat_map(results);
        first.outputs = [question].into_iter().chain(carried).map(|value| self.output(String::new(), value)).collect();
        let (mut places, mut arrays) = (carry(&first)?.into_iter(), HashMap::new());

        let (inputs, mut moved) = (std::mem::take(&mut self.inputs), Vec::<Vec<ValueId>>::new());
        for (id, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            let mut own = Vec::new();
            if needed[id] && is_done[id] {
                let mut add = |op, inputs, of| {
                    self.nodes.push(Node { op, inputs, results: vec![of], origin: node.origin });
                    ValueId { node: self.nodes.len() - 1, result: 0 }
                };
                for (of, (port, layout)) in node.results.into_iter().zip(&mut places) {
                    let array = *arrays.entry(port).or_insert_with_key(|port| {
                        self.inputs.push(port.clone());
                        add(Op::Input(self.inputs.len() - 1), Vec::new(), TensorType::new(port.dtype, &*port.shape))
                    });
                    own.push(add(Op::View(View::Strided(layout)), vec![array], of));
                }
            } else if needed[id] {
                if let Op::Input(index) = &mut node.op {
                    self.inputs.push(inputs[std::mem::replace(index, self.inputs.len())].clone());
                }
                node.inputs.iter_mut().for_each(|input| *input = moved[input.node][input.result]);
                own.extend((0..node.results.len()).map(|result| ValueId { node: self.nodes.len(), result }));
                self.nodes.push(node);
            }
            moved.push(own);
        }
        let assigned = self.assignments.iter_mut().map(|(_, value)| value);
        let outputs = self.outputs.iter_mut().map(|(_, value)| value);
        for value in live.iter_mut().map(|value| &mut **value).chain(assigned).chain(outputs) {
            *value = moved[value.node][value.result];
        }
        Ok(())
    }
}
