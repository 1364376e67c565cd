//! Cuts a program in two, for a source that needs a value from the device before it can go on.

use super::{Node, Op, Operand, Output, Port, Program};
use crate::tensor::Layout;

impl Program {
    /// Takes out the work that `question` needs, as a program whose first output is the answer.
    ///
    /// What is left computes `live`, which is changed to match. Where it needs a value of the first
    /// program, that has a further output and this has an input, with a name that begins with `prefix`.
    pub fn cut(&mut self, question: &Operand, live: &mut [&mut Operand], prefix: &str) -> Self {
        let (asked, constant) = (self.needed_by([question.node].into_iter()), self.constants());
        let output = |name: String, value: Operand| Output {
            port: Port { name, dtype: self.dtype(&value), shape: value.shape().to_vec() },
            pieces: vec![value],
        };
        let mut first = Self {
            outputs: vec![output(format!("{prefix} answer"), question.clone())],
            assignments: Vec::new(),
            ..self.clone()
        };

        // Work on weights alone stays on both sides, which will share its result.
        let is_done = |id: usize, node: &Node| asked[id] && !constant[id] && node.is_computed();
        for (_, node) in self.nodes.iter_mut().enumerate().filter(|(id, node)| is_done(*id, node)) {
            node.inputs.clear();
        }
        let needed =
            self.needed_by(live.iter().map(|operand| &**operand).chain(self.results()).map(|operand| operand.node));
        for (id, node) in self.nodes.iter_mut().enumerate().filter(|(id, node)| needed[*id] && is_done(*id, node)) {
            let port = Port { name: format!("{prefix} {id}"), dtype: node.dtype, shape: node.shape.clone() };
            let pieces = vec![Operand { node: id, layout: Layout::contiguous(&node.shape) }];
            first.outputs.push(Output { port: port.clone(), pieces });
            node.op = Op::Input { index: self.inputs.len(), piece: 0 };
            self.inputs.push(port);
        }
        let moved = self.retain(&needed);
        self.drop_unread_inputs();
        live.iter_mut().for_each(|operand| operand.node = moved[operand.node]);
        first
    }
}
