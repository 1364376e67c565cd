//! Recurrent layers, as cells of a [`Recurrence`].

use crate::ir::{Cell, CellStep, Checked, Recurrence, Takes, Value};
use crate::tensor::DType::{self, F32};

/// A run has a dispatch for each step.
const LONGEST: usize = 100_000;

pub(crate) type Activation = Box<dyn for<'g> Fn(Value<'g>) -> Value<'g>>;

/// # Recurrent layers
///
/// Each takes `[steps, batch, gates * hidden]`: the inputs, already multiplied by their weights and with
/// their biases added, which is one matmul for all steps. `weight` is `[gates * hidden, hidden]`, with
/// the gates in PyTorch's order, and a state is `[batch, hidden]`. States are carried from step to step in f32.
impl<'g> Value<'g> {
    /// A long short-term memory. Gives the hidden state after each step, the last one, and the last memory.
    #[track_caller]
    pub fn lstm(self, weight: Self, hidden: Self, memory: Self) -> (Self, Self, Self) {
        let all = self.graph.compose("lstm", &[self, weight, hidden, memory], || {
            let layers = Layers::one(self, weight, 4, &[hidden, memory])?;
            Ok(layers.lstm(hidden.unsqueeze(0), memory.unsqueeze(0), None)?.map(|own| own.at(-3, 0)))
        });
        all.into()
    }

    /// A gated recurrent unit, where `bias` is added to the state's matmul with `weight`. Gives the
    /// hidden state after each step, and the last one.
    #[track_caller]
    pub fn gru(self, weight: Self, bias: Self, hidden: Self) -> (Self, Self) {
        let all = self.graph.compose("gru", &[self, weight, bias, hidden], || {
            self.of().common_dtype(&[&bias.of()])?;
            let layers = Layers::one(self, weight, 3, &[hidden])?;
            Ok(layers.gru(bias, hidden.unsqueeze(0))?.map(|own| own.at(-3, 0)))
        });
        all.into()
    }
}

/// Layers that run side by side. A state is `[layers, batch, hidden]`, and a result's steps come before that.
pub(crate) struct Layers<'g> {
    /// `[steps, layers, batch, gates * hidden]`.
    pub x: Value<'g>,
    /// `[layers, gates * hidden, hidden]`.
    pub weight: Value<'g>,
    /// For the gates, for the new content, and for what an LSTM shows of its memory.
    pub activations: [Activation; 3],
    /// Which part of the weights holds each gate: input, forget, content and output for an LSTM, or
    /// reset, update and content for a GRU.
    pub parts: [usize; 4],
    /// What the weights multiply, where that is not the hidden state itself.
    pub recall: Option<fn(Value<'g>) -> Value<'g>>,
    /// The first step of each sequence and its number of steps, which broadcast to a state. Others leave the states as they are.
    pub span: Option<[Value<'g>; 2]>,
}

impl<'g> Layers<'g> {
    /// As PyTorch has them.
    pub fn new(x: Value<'g>, weight: Value<'g>) -> Checked<Self> {
        if x.rank() != 4 {
            return Err(format!("inputs {:?} are no sequence", x.shape()));
        }
        if x.dim(0) > LONGEST {
            return Err(format!("{} steps are past the limit of {LONGEST}", x.dim(0)));
        }
        let activations: [Activation; 3] = [Box::new(|x| x.sigmoid()), Box::new(|x| x.tanh()), Box::new(|x| x.tanh())];
        Ok(Self { x, weight, activations, parts: [0, 1, 2, 3], recall: None, span: None })
    }

    fn one(x: Value<'g>, weight: Value<'g>, gates: usize, states: &[Value<'g>]) -> Checked<Self> {
        let (steps, batch, size) = (x.dim(0), x.dim(1), weight.dim(-1));
        if x.shape() != [steps, batch, gates * size]
            || weight.shape() != [gates * size, size]
            || states.iter().any(|state| state.shape() != [batch, size])
        {
            let (x, weight, states) = (x.shape(), weight.shape(), Vec::from_iter(states.iter().map(|own| own.shape())));
            return Err(format!("inputs {x:?}, a weight {weight:?} and states {states:?} do not suit {gates} gates"));
        }
        states.iter().try_for_each(|state| x.of().common_dtype(&[&state.of()]).map(drop))?;
        Self::new(x.unsqueeze(1), weight.unsqueeze(0))
    }

    pub fn plain(&self, hidden: Value<'g>) -> Checked<[Value<'g>; 2]> {
        let (all, _) = self.run(1, &[hidden], |step| vec![self.activations[0](step.inputs[0] + step.recalled[0])])?;
        Ok([all.slice(0, 1..), last(all)])
    }

    /// `peepholes` are the weights from the memory to the input, forget and output gates.
    pub fn lstm(
        &self,
        hidden: Value<'g>,
        memory: Value<'g>,
        peepholes: Option<[Value<'g>; 3]>,
    ) -> Checked<[Value<'g>; 3]> {
        let [gate, content, shown] = &self.activations;
        let states = Vec::from_iter(peepholes.into_iter().flatten().chain([memory, hidden]));
        let (all, others) = self.run(4, &states, |CellStep { inputs, recalled, states }| {
            let &[ref peepholes @ .., memory, _] = states else { unreachable!() };
            let sum = |part: usize| inputs[self.parts[part]] + recalled[self.parts[part]];
            let peeping = |part, peephole: usize, memory| {
                gate(peepholes.get(peephole).map_or_else(|| sum(part), |&weight| sum(part) + weight * memory))
            };
            let memory = peeping(1, 1, memory) * memory + peeping(0, 0, memory) * content(sum(2));
            [peepholes, &[memory, peeping(3, 2, memory) * shown(memory)]].concat()
        })?;
        Ok([all.slice(0, 1..), last(all), others[states.len() - 2]])
    }

    /// `bias` broadcasts to one step of the inputs.
    pub fn gru(&self, bias: Value<'g>, hidden: Value<'g>) -> Checked<[Value<'g>; 2]> {
        let ([gate, content, _], size) = (&self.activations, self.weight.dim(2));
        let bias = bias.broadcast_to(&self.x.shape()[1..]);
        let [reset, update, new] = [0, 1, 2].map(|n| bias.slice(2, self.parts[n] * size..(self.parts[n] + 1) * size));
        let (all, _) = self.run(3, &[reset, update, new, hidden], |CellStep { inputs, recalled, states }| {
            let (input, recalled) = (|n: usize| inputs[self.parts[n]], |n: usize| recalled[self.parts[n]] + states[n]);
            let [reset, update] = [0, 1].map(|n| gate(input(n) + recalled(n)));
            let content = content(input(2) + reset * recalled(2));
            [&states[..3], &[content + update * (states[3] - content)]].concat()
        })?;
        Ok([all.slice(0, 1..), last(all)])
    }

    /// A GRU that resets its state before the matmul, whose inputs have all the biases. That needs two matmuls in turn,
    /// so each step is taken as two halves.
    pub fn gru_that_resets_first(self, hidden: Value<'g>) -> Checked<[Value<'g>; 2]> {
        let (shape, zero) = (self.x.shape(), self.x.graph().zeros(F32, []));
        let twice = self.x.unsqueeze(1).broadcast_to([&[shape[0], 2], &shape[1..]].concat());
        let (x, span) =
            (twice.reshape([&[2 * shape[0]], &shape[1..]].concat()), self.span.map(|own| own.map(|x| x * 2)));
        let halves = Self { x, span, ..self };
        let [gate, content, _] = &halves.activations;
        let (all, _) = halves.run(3, &[zero, zero, zero, hidden], |CellStep { inputs, recalled, states }| {
            let &[is_second, update, before, hidden] = states else { unreachable!() };
            let sum = |part: usize| inputs[halves.parts[part]] + recalled[halves.parts[part]];
            let content = content(sum(2));
            let next = is_second.greater(0.0).select(content + update * (before - content), gate(sum(0)) * hidden);
            vec![1.0 - is_second, gate(sum(1)), hidden, next]
        })?;
        Ok([all.step_by(0, 2).slice(0, 1..), last(all)])
    }

    /// Gives the hidden state, which is the last, as it starts and after each step, and then each other one as it ends.
    /// What a cell needs to know of its unit, such as a bias, is a state that it leaves as it is.
    fn run(
        &self,
        gates: usize,
        states: &[Value<'g>],
        rule: impl for<'c> Fn(CellStep<'_, 'c>) -> Vec<Value<'c>>,
    ) -> Checked<(Value<'g>, Vec<Value<'g>>)> {
        let (x, weight, g) = (self.x, self.weight, self.x.graph());
        Takes::Floats.check(&x.of()).and(Takes::Floats.check(&weight.of()))?;
        let (steps, layers, batch, size) = (x.dim(0), x.dim(1), x.dim(2), weight.dim(-1));
        if x.shape() != [steps, layers, batch, gates * size] || weight.shape() != [layers, gates * size, size] {
            return Err(format!("inputs {:?} and a weight {:?} do not suit {gates} gates", x.shape(), weight.shape()));
        }
        let counters = Vec::from_iter(self.span.into_iter().flat_map(|[first, len]| [-first, len]));
        let cell = Cell::trace(gates, counters.len() + states.len(), |step| {
            let (counters, states) = step.states.split_at(counters.len());
            let next = rule(CellStep { states, ..step });
            let &[time, len] = counters else { return next };
            let counts = time.greater_equal(0.0) & time.less(len);
            let next = next.into_iter().zip(states).map(|(next, &now)| counts.select(next, now));
            [time + 1.0, len].into_iter().chain(next).collect()
        });
        let spread = |state: &Value<'g>| state.cast(F32).broadcast_to([layers, batch, size]).unsqueeze(2);
        let inputs = [
            x.cast(F32).move_axis(0, 2),
            if weight.dtype() == DType::F64 { weight.cast(F32) } else { weight },
            g.concat(2, counters.iter().chain(states).map(spread)),
        ];
        let op = Recurrence(cell.into());
        let all = match self.recall {
            Some(recall) => op.unrolled(inputs, recall)?,
            None if steps == 0 => inputs[2],
            None => g.apply(op, &inputs)?[0],
        };
        let (all, others) = (all.move_axis(2, 0).slice(0, counters.len()..), states.len() - 1);
        Ok((all.slice(0, others..).cast(x.dtype()), (0..others).map(|n| all.at(0, n).cast(x.dtype())).collect()))
    }
}

fn last(all: Value<'_>) -> Value<'_> {
    all.at(0, all.dim(0) - 1)
}
