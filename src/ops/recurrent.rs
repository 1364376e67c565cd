//! Recurrent layers, unrolled over time.

use crate::ir::{Checked, Takes, Value};

pub(crate) type Activation<'g> = Box<dyn Fn(Value<'g>) -> Value<'g> + 'g>;

/// The ways in which a layer can differ from PyTorch's.
pub(crate) struct Cell<'g> {
    /// For the gates, for the new content, and for what an LSTM shows of its memory.
    pub activations: [Activation<'g>; 3],
    /// Which part of the weights holds each gate: input, forget, content and output for an LSTM, or
    /// reset, update and content for a GRU.
    pub parts: [usize; 4],
    /// An LSTM's weights from its memory to the input, forget and output gates.
    pub peepholes: Option<[Value<'g>; 3]>,
    /// What an LSTM's matmul is given for its hidden state.
    pub recalled: fn(Value<'g>) -> Value<'g>,
    /// Whether a GRU resets its state before the matmul, rather than after.
    pub resets_first: bool,
    /// The steps of each sequence in the batch, as i32. Later steps give zeros and leave the state.
    pub lengths: Option<Value<'g>>,
    pub backwards: bool,
}

impl Default for Cell<'_> {
    fn default() -> Self {
        let activations: [Activation; 3] = [Box::new(Value::sigmoid), Box::new(Value::tanh), Box::new(Value::tanh)];
        Self {
            activations,
            parts: [0, 1, 2, 3],
            peepholes: None,
            recalled: |hidden| hidden,
            resets_first: false,
            lengths: None,
            backwards: false,
        }
    }
}

/// # Recurrent layers
///
/// Each takes `[steps, batch, gates * hidden]`: the inputs, already multiplied by their weights and with
/// their biases added, which is one matmul for all steps. `weight` is `[gates * hidden, hidden]`, with
/// the gates in PyTorch's order, and a state is `[batch, hidden]`. A step takes two to four dispatches.
impl<'g> Value<'g> {
    /// A long short-term memory. Gives the hidden state after each step, the last one, and the last memory.
    #[track_caller]
    pub fn lstm(self, weight: Self, hidden: Self, memory: Self) -> (Self, Self, Self) {
        self.graph
            .compose("lstm", &[self, weight, hidden, memory], || Cell::default().lstm(self, weight, hidden, memory))
            .into()
    }

    /// A gated recurrent unit, where `bias` is added to the state's matmul with `weight`. Gives the
    /// hidden state after each step, and the last one.
    #[track_caller]
    pub fn gru(self, weight: Self, bias: Self, hidden: Self) -> (Self, Self) {
        self.graph
            .compose("gru", &[self, weight, bias, hidden], || Cell::default().gru(self, weight, bias, hidden))
            .into()
    }
}

impl<'g> Cell<'g> {
    pub fn lstm(
        &self,
        x: Value<'g>,
        weight: Value<'g>,
        hidden: Value<'g>,
        memory: Value<'g>,
    ) -> Checked<[Value<'g>; 3]> {
        let [gate, content, shown] = &self.activations;
        let (all, [hidden, memory]) = self.unroll(x, weight, 4, [hidden, memory], |x, [hidden, memory]| {
            let sums = (self.recalled)(hidden).matmul(weight.transpose(0, 1)) + x;
            let part = |part: usize| self.part(sums, -1, part, hidden.dim(1));
            let peeping = |sum, peephole: usize, memory| {
                gate(self.peepholes.map_or(sum, |weights| sum + weights[peephole] * memory))
            };
            let memory = peeping(part(1), 1, memory) * memory + peeping(part(0), 0, memory) * content(part(2));
            [peeping(part(3), 2, memory) * shown(memory), memory]
        })?;
        Ok([all, hidden, memory])
    }

    pub fn gru(&self, x: Value<'g>, weight: Value<'g>, bias: Value<'g>, hidden: Value<'g>) -> Checked<[Value<'g>; 2]> {
        let [gate, content, _] = &self.activations;
        let (all, [hidden]) = self.unroll(x, weight, 3, [hidden], |x, [hidden]| {
            let part = |of, axis, part: usize| self.part(of, axis, part, hidden.dim(1));
            let sums = hidden.matmul(weight.transpose(0, 1)) + bias;
            let [reset, update] = [0, 1].map(|n| gate(part(x, -1, n) + part(sums, -1, n)));
            let recalled = if self.resets_first {
                (reset * hidden).matmul(part(weight, 0, 2).transpose(0, 1)) + part(bias, -1, 2)
            } else {
                reset * part(sums, -1, 2)
            };
            let content = content(part(x, -1, 2) + recalled);
            [content + update * (hidden - content)]
        })?;
        Ok([all, hidden])
    }

    fn part(&self, of: Value<'g>, axis: isize, part: usize, size: usize) -> Value<'g> {
        of.slice(axis, self.parts[part] * size..(self.parts[part] + 1) * size)
    }

    /// Gives the first state after each step, and the states after the last.
    pub fn unroll<const N: usize>(
        &self,
        x: Value<'g>,
        weight: Value<'g>,
        gates: usize,
        mut states: [Value<'g>; N],
        step: impl Fn(Value<'g>, [Value<'g>; N]) -> [Value<'g>; N],
    ) -> Checked<(Value<'g>, [Value<'g>; N])> {
        Takes::Floats.check(&x.of())?;
        let (steps, batch, size) = (x.dim(0), x.dim(1), weight.dim(-1));
        if x.shape() != [steps, batch, gates * size]
            || weight.shape() != [gates * size, size]
            || states.iter().any(|s| s.shape() != [batch, size])
        {
            let (x, weight, states) = (x.shape(), weight.shape(), states.map(Value::shape));
            return Err(format!("inputs {x:?}, a weight {weight:?} and states {states:?} do not suit {gates} gates"));
        }
        if steps > LONGEST {
            return Err(format!("{steps} steps are past the limit of {LONGEST}"));
        }
        let mut all = vec![x.graph().zeros(x.dtype(), [0, batch, size]); steps.max(1)];
        for time in (0..steps).map(|turn| if self.backwards { steps - 1 - turn } else { turn }) {
            let next = step(x.at(0, time), states);
            let active = self.lengths.map(|lengths| lengths.greater(time).unsqueeze(1));
            all[time] = active.map_or(next[0], |active| active.select(next[0], 0.0)).unsqueeze(0);
            states = std::array::from_fn(|n| active.map_or(next[n], |active| active.select(next[n], states[n])));
        }
        Ok((x.graph().concat(0, all), states))
    }
}

/// Every step is in the plan.
const LONGEST: usize = 100_000;
