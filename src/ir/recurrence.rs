//! A recurrence: at each step, a matmul of the hidden state, and then elementwise work on each unit.

use std::sync::Arc;

use super::{Array, Backward, Checked, Elementwise, Graph, Op, Operation, TensorType, Value, host};
use crate::tensor::{DType, Scalar};

/// Several layers side by side, such as the two directions of one.
///
/// It takes f32 inputs of `[layers, batch, steps, gates * size]`, weights of `[layers, gates * size, size]`, and f32 states
/// of `[layers, batch, states, size]`, of which the last is the hidden one. It gives `[layers, batch, states + steps, size]`:
/// the other states as they end, and then the hidden one as it starts and after each step.
#[derive(Clone, Debug)]
pub(crate) struct Recurrence(pub Arc<Cell>);

/// What a unit does at each step.
#[derive(Debug)]
pub(crate) struct Cell {
    pub gates: usize,
    /// Each is a function of the values with these numbers. The first values are the [`CellStep`]'s, and then come these.
    pub work: Vec<(Elementwise, Vec<usize>)>,
    /// The value that each state takes next.
    pub next: Vec<usize>,
}

/// What a cell is given.
#[derive(Clone, Copy)]
pub(crate) struct CellStep<'a, 'g> {
    /// For each gate.
    pub inputs: &'a [Value<'g>],
    /// For each gate, the product of its weights and the hidden state.
    pub recalled: &'a [Value<'g>],
    pub states: &'a [Value<'g>],
}

impl Cell {
    /// `rule` gives the next states, by elementwise operations alone.
    pub fn trace(gates: usize, states: usize, rule: impl for<'g> Fn(CellStep<'_, 'g>) -> Vec<Value<'g>>) -> Self {
        let g = Graph::new();
        let given = Vec::from_iter((0..2 * gates + states).map(|index| g.input(&index.to_string(), DType::F32, [])));
        let (inputs, recalled, states) = (&given[..gates], &given[gates..2 * gates], &given[2 * gates..]);
        let next = rule(CellStep { inputs, recalled, states });
        let program = g.so_far().expect("a cell has no mistake");
        let work = program.nodes[given.len()..].iter().map(|node| match &node.op {
            Op::Elementwise(op) => (op.clone(), node.inputs.iter().map(|input| input.node).collect()),
            _ => unreachable!("a cell is elementwise"),
        });
        Self { gates, work: work.collect(), next: next.iter().flat_map(|own| own.id()).map(|id| id.node).collect() }
    }

    /// The next states, where `apply` does one piece of the work.
    fn run<T: Clone>(&self, mut values: Vec<T>, apply: impl Fn(&Elementwise, &[T]) -> Checked<T>) -> Checked<Vec<T>> {
        for (op, arguments) in &self.work {
            values.push(apply(op, &Vec::from_iter(arguments.iter().map(|&own| values[own].clone())))?);
        }
        Ok(self.next.iter().map(|&own| values[own].clone()).collect())
    }
}

impl Recurrence {
    /// The same result, with each step written out. `recall` gives what the weights multiply, of the hidden state.
    pub fn unrolled<'g>(
        &self,
        [x, weight, states]: [Value<'g>; 3],
        recall: fn(Value<'g>) -> Value<'g>,
    ) -> Checked<Value<'g>> {
        let (Self(cell), g, size) = (self, x.graph(), weight.dim(2));
        let gates = |all: Value<'g>| (0..cell.gates).map(move |gate| all.slice(2, gate * size..(gate + 1) * size));
        let mut states = Vec::from_iter((0..cell.next.len()).map(|state| states.at(2, state)));
        let (last, mut hidden) = (states.len() - 1, Vec::new());
        for step in 0..x.dim(2) {
            hidden.push(states[last]);
            let recalled = recall(states[last]).cast(weight.dtype()).matmul(weight.transpose(1, 2)).cast(DType::F32);
            let given = gates(x.at(2, step)).chain(gates(recalled)).chain(states).collect();
            states = cell.run(given, |op, arguments| Ok(g.apply(op.clone(), arguments)?[0]))?;
        }
        hidden.extend(states.pop());
        Ok(g.concat(2, states.into_iter().chain(hidden).map(|state| state.unsqueeze(2))))
    }
}

impl Operation for Recurrence {
    fn infer(&self, inputs: &[&TensorType]) -> Checked<[TensorType; 1]> {
        let (x, states) = (&inputs[0].shape, &inputs[2].shape);
        Ok([TensorType::new(DType::F32, [x[0], x[1], states[2] + x[2], states[3]])])
    }

    fn evaluate(&self, inputs: &[Array], result: &TensorType) -> Checked<[Vec<Scalar>; 1]> {
        let (Self(cell), &[_, batch, _, size]) = (self, &result.shape[..]) else { unreachable!() };
        let (steps, width, of) = (inputs[0].shape[2], cell.gates * size, TensorType::new(DType::F32, [size]));
        let units =
            |all: &[Scalar]| Vec::from_iter(all.chunks(size).map(|own| Array::new(of.dtype, &[size], own.into())));
        let apply = |op: &Elementwise, x: &[Array]| op.evaluate(x, &of).map(|[own]| Array::new(op.dtype, &[size], own));
        let mut all = Vec::new();
        for (sequence, first) in inputs[2].chunks(cell.next.len() * size).enumerate() {
            let weight = &inputs[1][sequence / batch * width * size..][..width * size];
            let (mut states, mut history) = (units(first), Vec::new());
            for x in inputs[0][sequence * steps * width..].chunks(width).take(steps) {
                let hidden = &states[states.len() - 1];
                let product = |row: &[Scalar]| host::dot(row.iter().copied().zip(hidden.iter().copied()), of.dtype);
                let recalled = Vec::from_iter(weight.chunks(size).map(product));
                history.extend_from_slice(hidden);
                states = cell.run([units(x), units(&recalled), states].concat(), apply)?;
            }
            history.extend(states.pop().into_iter().flat_map(|hidden| hidden.elements));
            all.extend(states.into_iter().flat_map(|state| state.elements).chain(history));
        }
        Ok([all])
    }

    fn gradient(&self, at: &mut Backward) -> Checked<()> {
        // The weight's gradient has a term for each step, which 16 bits could not add up.
        at.through(|x| Ok(vec![self.unrolled([x[0], x[1].cast(DType::F32), x[2]], |hidden| hidden)?]))
    }
}
