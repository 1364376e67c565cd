//! What an operation's rule is given.

use std::ops::Range;

use super::tape::Tape;
use crate::ir::{Checked, Op, Value, ValueId, View};

/// One node, on the way back.
pub(crate) struct Backward<'a, 'g> {
    pub(super) tape: &'a mut Tape<'g>,
    /// Those that take the gradients. `inputs` may be recomputed copies.
    pub(super) targets: Vec<ValueId>,
    pub inputs: Vec<Value<'g>>,
    pub results: Vec<Value<'g>>,
    /// By each result.
    pub gradients: Vec<Value<'g>>,
}

impl<'g> Backward<'_, 'g> {
    /// The first inputs, and the gradient by the first result.
    pub fn operands<const N: usize>(&self) -> ([Value<'g>; N], Value<'g>) {
        (std::array::from_fn(|input| self.inputs[input]), self.gradients[0])
    }

    pub fn wants(&self, input: usize) -> bool {
        self.targets.get(input).is_some_and(|&target| self.tape.wants(target))
    }

    /// Adds to the gradient by an input, if that is wanted. It is summed to the input's shape, and cast to its dtype.
    pub fn give(&mut self, input: usize, gradient: impl FnOnce() -> Value<'g>) -> Checked<()> {
        if self.wants(input) {
            self.tape.add(self.targets[input], gradient());
        }
        Ok(())
    }

    /// The same, for a range of one axis.
    pub fn give_slice(&mut self, input: usize, axis: usize, range: Range<usize>, gradient: Value<'g>) -> Checked<()> {
        self.tape.add_slice(self.targets[input], axis, range, gradient);
        Ok(())
    }

    /// If an input is a broadcast that only this node reads, makes what it is a broadcast of take its gradient, and gives
    /// the shape of that.
    pub fn skip_broadcast(&mut self, input: usize) -> Vec<usize> {
        let g = self.inputs[input].graph;
        if let Some((Op::View(View::Broadcast(_)), from)) = g.value(self.targets[input]).maker() {
            self.targets[input] = from[0].id().unwrap_or(self.targets[input]);
        }
        g.value(self.targets[input]).shape()
    }

    /// The rule of an operation whose results are those of a `composition` of its inputs.
    pub fn through(&mut self, composition: impl FnOnce(&[Value<'g>]) -> Checked<Vec<Value<'g>>>) -> Checked<()> {
        // As new values, they are apart even where one input is made of another.
        let inputs = Vec::from_iter(self.inputs.iter().map(|own| own.reshape(own.shape())));
        let wanted = Vec::from_iter((0..inputs.len()).filter(|&input| self.wants(input)));
        let sources = wanted.iter().map(|&input| inputs[input].id()).collect::<Checked<Vec<_>>>()?;
        let seeds = Vec::from_iter(composition(&inputs)?.into_iter().zip(self.gradients.iter().copied()));
        for (input, gradient) in wanted.into_iter().zip(Tape::new(inputs[0].graph, &sources).run(&seeds)?) {
            gradient.into_iter().for_each(|own| self.tape.add(self.targets[input], own));
        }
        Ok(())
    }
}
