//! Cuts a program in two, for a source that needs a value from the device before it can go on.

use super::{Node, Op, Program, ValueId};

impl Program {
    /// Takes out the work that `question` needs, as a program whose first output is the answer.
    ///
    /// What is left computes `live`, which is changed to match. Where it needs a value of the first
    /// program, that has a further output and this has an input, with a name that begins with `prefix`.
    pub fn cut(&mut self, question: ValueId, live: &mut [&mut ValueId], prefix: &str) -> Self {
        let outputs = vec![self.output(format!("{prefix} answer"), question)];
        let mut first = Self { outputs, assignments: Vec::new(), ..self.clone() };

        // Views, and work on weights alone, stay on both sides, which will share the weights.
        let (mut is_done, mut varies) = (self.needed_by([question].into_iter()), Vec::new());
        for (node, is_done) in self.nodes.iter_mut().zip(&mut is_done) {
            let own = matches!(node.op, Op::Input(_) | Op::State(_)) || node.inputs.iter().any(|x| varies[x.node]);
            varies.push(own);
            *is_done &= own && node.is_computed();
            node.inputs.retain(|_| !*is_done);
        }
        let needed = self.needed_by(live.iter().map(|value| **value).chain(self.results()));

        // A result that is not read still gets an input, which lowering drops.
        let (inputs, mut moved) = (std::mem::take(&mut self.inputs), Vec::<Vec<ValueId>>::new());
        for (id, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            let (mut own, next) = (Vec::new(), self.nodes.len());
            if needed[id] && is_done[id] {
                for (result, of) in node.results.into_iter().enumerate() {
                    let output = first.output(format!("{prefix} {id}.{result}"), ValueId { node: id, result });
                    let op = Op::Input(self.inputs.len());
                    self.inputs.push(first.outputs.push_mut(output).0.clone());
                    self.nodes.push(Node { op, inputs: Vec::new(), results: vec![of], origin: node.origin });
                    own.push(ValueId { node: next + result, result: 0 });
                }
            } else if needed[id] {
                if let Op::Input(index) = &mut node.op {
                    self.inputs.push(inputs[std::mem::replace(index, self.inputs.len())].clone());
                }
                node.inputs.iter_mut().for_each(|input| *input = moved[input.node][input.result]);
                own.extend((0..node.results.len()).map(|result| ValueId { node: next, result }));
                self.nodes.push(node);
            }
            moved.push(own);
        }
        let assigned = self.assignments.iter_mut().map(|(_, value)| value);
        let outputs = self.outputs.iter_mut().map(|(_, value)| value);
        for value in live.iter_mut().map(|value| &mut **value).chain(assigned).chain(outputs) {
            *value = moved[value.node][value.result];
        }
        first
    }
}
