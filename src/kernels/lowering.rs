//! Turns a logical graph into a schedule. Views become layouts on its edges, so they cost no dispatch.

use std::collections::HashMap;

use super::schedule::{Assignment, Node, Operand, Output, Schedule};
use super::{Op, lower_operation};
use crate::error::Result;
use crate::ir::{Checked, Function, Graph, NodeId, Origin, Program, TensorType, Value, ValueId, View};
use crate::tensor::DType;

pub(crate) fn lower(program: &Program) -> Result<Schedule> {
    let Program { inputs, states, labels, half_precision, .. } = program;
    let (inputs, states, labels) = (inputs.clone(), states.clone(), labels.clone());
    let mut schedule = Schedule { inputs, states, labels, half_precision: *half_precision, ..Schedule::default() };
    let mut cx =
        Lowering { schedule: &mut schedule, origin: Origin::caller("lower"), given: None, shared: HashMap::new() };
    let lowered = cx.lower_nodes(program)?;
    let operand = |value: &ValueId| lowered[value.node][value.result].clone();
    let outputs = program.outputs.iter().map(|(port, value)| Output {
        port: port.clone(),
        pieces: vec![operand(value)],
        packs_bytes: false,
    });
    let assignments =
        program.assignments.iter().map(|(state, value)| Assignment { state: *state, piece: 0, value: operand(value) });
    Ok(Schedule { outputs: outputs.collect(), assignments: assignments.collect(), ..schedule })
}

/// Adds to a schedule what `build` makes of a node's inputs: see [`Lowering::expand`].
pub(crate) fn expand(schedule: &mut Schedule, node: &Node, build: Build<'_>) -> Result<Operand> {
    Lowering { schedule, origin: node.origin, given: None, shared: HashMap::new() }.expand(&node.inputs, build)
}

type Build<'a> = &'a dyn for<'g> Fn(&[Value<'g>]) -> Checked<Value<'g>>;

pub(super) struct Lowering<'a> {
    pub schedule: &'a mut Schedule,
    /// Of the operation that is being lowered.
    pub origin: Origin,
    /// What the inputs stand for, within an [expansion](Self::expand).
    given: Option<Vec<Operand>>,
    /// Arrays that several operations can use, by their purpose and the node that they are made of.
    pub shared: HashMap<(&'static str, NodeId), NodeId>,
}

impl Lowering<'_> {
    /// Gives the results of each node that the program needs.
    fn lower_nodes(&mut self, program: &Program) -> Result<Vec<Vec<Operand>>> {
        let mut lowered: Vec<Vec<Operand>> = Vec::with_capacity(program.nodes.len());
        for (node, is_needed) in program.nodes.iter().zip(program.needed_by(program.results())) {
            self.origin = node.origin;
            let operand = |input: &ValueId| &lowered[input.node][input.result];
            let mut lower = |inputs: &[Operand]| lower_operation(self, &node.op, inputs, &node.results[0]);
            lowered.push(match &node.inputs[..] {
                _ if !is_needed => Vec::new(),
                // Most nodes are views, whose operand need not be copied.
                [only] => lower(std::slice::from_ref(operand(only)))?,
                all => lower(&Vec::from_iter(all.iter().map(operand).cloned()))?,
            });
        }
        Ok(lowered)
    }

    /// Lowers what `build` makes of `inputs` with the builder. That is for work which is easier to write as mathematics.
    pub fn expand(&mut self, inputs: &[Operand], build: Build<'_>) -> Result<Operand> {
        let g = Graph::continuing(Program { labels: self.schedule.labels.clone(), ..Program::default() });
        g.attribute_to(self.origin);
        let values = Vec::from_iter(
            inputs.iter().enumerate().map(|(index, x)| g.input(&index.to_string(), self.dtype(x), x.shape())),
        );
        g.output("result", g.compose("expand", &values, || Ok([build(&values)?]))[0]);
        let (program, outer) = (g.finish()?, self.given.replace(inputs.to_vec()));
        let (mut lowered, (_, result)) = (self.lower_nodes(&program)?, &program.outputs[0]);
        self.given = outer;
        Ok(lowered[result.node].swap_remove(result.result))
    }

    pub fn input(&mut self, index: usize, of: &TensorType) -> Operand {
        let given = self.given.as_ref().map(|given| given[index].clone());
        given.unwrap_or_else(|| self.push(Op::Input { index, piece: 0 }, &[], of))
    }

    /// Adds a node, whose result is a contiguous array.
    pub fn push(&mut self, op: impl Into<Op>, inputs: &[Operand], result: &TensorType) -> Operand {
        self.schedule.push(Node::new(op.into(), inputs.to_vec(), result.dtype, &result.shape, self.origin))
    }

    pub fn view(&mut self, x: &Operand, view: &View) -> Operand {
        if let View::Reshape(shape) = view {
            return self.reshape(x, shape);
        }
        self.schedule.nodes[x.node].is_precomputed |= matches!(view, View::Precomputed);
        x.viewed(view.layout(&x.layout).expect("the shape rule has passed"))
    }

    pub fn reshape(&mut self, x: &Operand, shape: &[usize]) -> Operand {
        self.schedule.reshape(x, shape, self.origin)
    }

    /// The same elements, in row-major order in memory.
    pub fn contiguous(&mut self, x: &Operand) -> Operand {
        if self.schedule.is_whole(x) { x.clone() } else { self.schedule.copy(x, self.origin) }
    }

    /// The same, for a weight in the form that a kernel reads.
    pub fn precomputed(&mut self, weight: &Operand) -> Operand {
        let weight = self.contiguous(weight);
        self.view(&weight, &View::Precomputed)
    }

    /// The i32s that some indices were widened from, as those of `top_k` are. That saves the cast's dispatch.
    pub fn indices(&self, x: &Operand) -> Operand {
        let narrow = || {
            let Node { op: Op::Map(expr), inputs, dtype: DType::I64, .. } = &self.schedule.nodes[x.node] else {
                return None;
            };
            let is_cast = expr.steps.len() == 2 && expr.functions().eq([Function::Cast]);
            let given = inputs.first().filter(|given| is_cast && self.dtype(given) == DType::I32)?;
            Some(given.viewed(x.layout.through(&given.layout)?.reshaped(x.shape())?))
        };
        narrow().unwrap_or_else(|| x.clone())
    }

    pub fn dtype(&self, x: &Operand) -> DType {
        self.schedule.dtype(x)
    }

    /// Puts a rule's refusal down to the operation.
    pub fn check<T>(&self, outcome: Checked<T>) -> Result<T> {
        outcome.map_err(|reason| self.schedule.labels.invalid(self.origin, reason))
    }
}
