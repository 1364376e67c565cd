//! [`Graph`] and [`Value`], and how a mistake is kept until the graph is compiled.

use std::cell::RefCell;
use std::fmt;

use super::{Assignment, Checked, Node, Op, Operand, Origin, Output, Port, Program, axes};
use crate::error::{Error, Result};
use crate::tensor::{Constant, DType, Layout, Precision, checked_len};

/// A computation under construction.
///
/// Building never fails and never panics. The first mistake is kept, with the line that made it,
/// and is returned when the graph is compiled.
///
/// ```
/// use tilewright::{DType, Graph};
///
/// let g = Graph::new();
/// let x = g.input("x", DType::F32, [8, 384]);
/// let scores = x.matmul(x.transpose(0, 1)) * 0.125;
/// assert_eq!(scores.shape(), [8, 8]);
/// g.output("weights", scores.softmax(-1));
/// ```
#[derive(Debug, Default)]
pub struct Graph {
    draft: RefCell<Draft>,
}

#[derive(Debug, Default)]
struct Draft {
    program: Program,
    values: Vec<Operand>,
    mistake: Option<Error>,
    /// What new nodes and mistakes are put down to, in place of the call that makes them.
    within: Option<Origin>,
}

type Step<'a> = dyn FnMut(&mut Program, &[Operand], Origin) -> Checked<()> + 'a;

/// A tensor that a [`Graph`] will compute. Its methods and operators add to that graph.
///
/// Arithmetic broadcasts as numpy does. Dtypes are never promoted: both sides must have the same
/// one, and a plain number takes that of the other side. A negative axis counts from the end.
#[derive(Clone, Copy)]
#[must_use]
pub struct Value<'g> {
    pub(super) graph: &'g Graph,
    /// None for what comes of a mistake.
    id: Option<usize>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tensor that each run is given under `name`.
    #[track_caller]
    pub fn input(&self, name: &str, dtype: DType, shape: impl AsRef<[usize]>) -> Value<'_> {
        self.build("input", &[], |program, _, origin| {
            let index = declare(&mut program.inputs, name, dtype, shape.as_ref())?;
            Ok(program.push(Node::new(Op::Input { index, piece: 0 }, vec![], dtype, shape.as_ref(), origin)))
        })
    }

    /// A weight, from a [`Tensor`](crate::Tensor) or a [`Constant`].
    #[track_caller]
    pub fn constant(&self, constant: impl Into<Constant>) -> Value<'_> {
        let constant = constant.into();
        let (dtype, shape) = (constant.dtype(), constant.shape().to_vec());
        self.build("constant", &[], |program, _, origin| {
            Ok(program.push(Node::new(Op::Constant(constant), vec![], dtype, &shape, origin)))
        })
    }

    /// Makes each run return `value` under `name`.
    #[track_caller]
    pub fn output(&self, name: &str, value: Value<'_>) {
        self.attempt("output", &[value], |program, operands, _| {
            if program.outputs.iter().any(|output| output.port.name == name) {
                return Err(format!("{name:?} is declared twice"));
            }
            let value = &operands[0];
            let port = Port { name: name.to_owned(), dtype: program.dtype(value), shape: value.shape().to_vec() };
            program.outputs.push(Output { port, pieces: operands.to_vec() });
            Ok(())
        });
    }

    /// A tensor that stays on the device between runs, as this run finds it.
    ///
    /// It starts as zeros, and all of a session's graphs share it by `name`.
    #[track_caller]
    pub fn state(&self, name: &str, dtype: DType, shape: impl AsRef<[usize]>) -> Value<'_> {
        self.build("state", &[], |program, _, origin| {
            let index = declare(&mut program.states, name, dtype, shape.as_ref())?;
            Ok(program.push(Node::new(Op::State(index), vec![], dtype, shape.as_ref(), origin)))
        })
    }

    /// The state of this name, if the graph has it as one i64 that is assigned.
    pub(super) fn declared_counter(&self, name: &str) -> Option<Value<'_>> {
        let found = {
            let Program { nodes, states, assignments, .. } = &self.draft.borrow().program;
            let state =
                states.iter().position(|own| own.name == name && own.dtype == DType::I64 && own.shape.is_empty())?;
            assignments.iter().find(|assignment| assignment.state == state)?;
            let node = nodes.iter().position(|node| matches!(node.op, Op::State(own) if own == state))?;
            Operand { node, layout: Layout::contiguous(&[]) }
        };
        Some(self.build("state", &[], |_, _, _| Ok(found)))
    }

    /// Makes `value` what the next run finds in the state `name`.
    ///
    /// Assigning a state's own [`update`](Value::update) writes only the new block, in place,
    /// unless the graph also reads the old value. Then the state may be copied.
    #[track_caller]
    pub fn assign(&self, name: &str, value: Value<'_>) {
        self.attempt("assign", &[value], |program, operands, _| {
            let state = program.states.iter().position(|state| state.name == name);
            let state = state.ok_or_else(|| format!("the graph has no state {name:?}"))?;
            let (Port { dtype, shape, .. }, value) = (&program.states[state], operands[0].clone());
            if (*dtype, shape.as_slice()) != (program.dtype(&value), value.shape()) {
                let given = describe(program, &value);
                return Err(format!("state {name:?} is {dtype} {shape:?}, but the value is {given}"));
            }
            if program.assignments.iter().any(|assignment| assignment.state == state) {
                return Err(format!("state {name:?} is assigned twice"));
            }
            program.assignments.push(Assignment { state, value });
            Ok(())
        });
    }

    /// Sets the precision of all of its products, convolutions and attention. It starts as f32.
    pub fn set_precision(&self, precision: Precision) {
        self.draft.borrow_mut().program.half_precision = precision == Precision::F16;
    }

    /// The graph's first mistake so far, if any. Compiling gives it too.
    pub fn validate(&self) -> Result<()> {
        self.draft.borrow().mistake.clone().map_or(Ok(()), Err)
    }

    /// Runs `step` on the operands of `values`, unless a mistake came before.
    #[track_caller]
    fn attempt<T>(
        &self,
        operation: &'static str,
        values: &[Value<'_>],
        step: impl FnOnce(&mut Program, &[Operand], Origin) -> Checked<T>,
    ) -> Option<T> {
        let (mut step, mut result) = (Some(step), None);
        self.take_step(Origin::caller(operation), values, &mut |program, operands, origin| {
            result = step.take().map(|step| step(program, operands, origin)).transpose()?;
            Ok(())
        });
        result
    }

    /// It is not generic, so that the browser package has it once and not for each operation.
    fn take_step(&self, caller: Origin, values: &[Value<'_>], step: &mut Step<'_>) {
        let draft = &mut *self.draft.borrow_mut();
        if draft.mistake.is_some() {
            return;
        }
        let operand = |value: &Value<'_>| match value.id {
            Some(id) if std::ptr::eq(value.graph, self) => Ok(draft.values[id].clone()),
            _ => Err("a value belongs to another graph".to_owned()),
        };
        let (origin, operands) =
            (draft.within.unwrap_or(caller), values.iter().map(operand).collect::<Checked<Vec<_>>>());
        if let Err(reason) = operands.and_then(|operands| step(&mut draft.program, &operands, origin)) {
            draft.mistake = Some(draft.program.invalid(origin, reason));
        }
    }

    /// The value that `step` makes of the operands of `values`.
    #[track_caller]
    pub(super) fn build(
        &self,
        operation: &'static str,
        values: &[Value<'_>],
        step: impl FnOnce(&mut Program, &[Operand], Origin) -> Checked<Operand>,
    ) -> Value<'_> {
        self.keep(self.attempt(operation, values, step))
    }

    fn keep(&self, operand: Option<Operand>) -> Value<'_> {
        let id = operand.map(|operand| {
            let values = &mut self.draft.borrow_mut().values;
            values.push(operand);
            values.len() - 1
        });
        Value { graph: self, id }
    }

    /// An operation that `steps` make of others. They run only if `values` are sound.
    #[track_caller]
    pub(super) fn compose<'g, const N: usize>(
        &'g self,
        operation: &'static str,
        values: &[Value<'g>],
        steps: impl FnOnce() -> Checked<[Value<'g>; N]>,
    ) -> [Value<'g>; N] {
        let composed = self.attempt(operation, values, |_, _, origin| Ok(origin)).and_then(|origin| {
            let outer = self.draft.borrow_mut().within.replace(origin);
            let outcome = steps();
            let results = self.attempt(operation, &[], |_, _, _| outcome);
            self.draft.borrow_mut().within = outer;
            results
        });
        composed.unwrap_or([Value { graph: self, id: None }; N])
    }

    #[track_caller]
    pub(crate) fn finish(self) -> Result<Program> {
        let Draft { program, mistake, .. } = self.draft.into_inner();
        match mistake {
            Some(mistake) => Err(mistake),
            None if program.results().next().is_none() => {
                let reason = "the graph has no output: name one with `Graph::output`".into();
                Err(program.invalid(Origin::caller("compile"), reason))
            }
            None => Ok(program),
        }
    }
}

/// For an importer, which works on a graph's program as it grows.
#[cfg(feature = "onnx")]
impl Graph {
    pub(crate) fn continuing(program: Program) -> Self {
        Self { draft: RefCell::new(Draft { program, ..Draft::default() }) }
    }

    pub(crate) fn label_from_here(&self, label: usize) {
        self.draft.borrow_mut().within = Some(Origin::Label(label));
    }

    /// The program so far, unless there was a mistake.
    pub(crate) fn so_far(&self) -> Result<std::cell::Ref<'_, Program>> {
        self.validate().map(|()| std::cell::Ref::map(self.draft.borrow(), |draft| &draft.program))
    }

    pub(crate) fn value(&self, operand: Operand) -> Value<'_> {
        self.build("value", &[], |_, _, _| Ok(operand))
    }
}

fn declare(ports: &mut Vec<Port>, name: &str, dtype: DType, shape: &[usize]) -> Checked<usize> {
    checked_len(shape)?;
    if ports.iter().any(|port| port.name == name) {
        return Err(format!("{name:?} is declared twice"));
    }
    ports.push(Port { name: name.to_owned(), dtype, shape: shape.to_vec() });
    Ok(ports.len() - 1)
}

/// An operand's dtype and shape, for messages.
pub(super) fn describe(program: &Program, operand: &Operand) -> String {
    format!("{} {:?}", program.dtype(operand), operand.shape())
}

/// Refuses operands whose dtypes differ.
pub(super) fn common_dtype(program: &Program, operands: &[Operand]) -> Checked<DType> {
    let dtype = program.dtype(&operands[0]);
    match operands.iter().find(|operand| program.dtype(operand) != dtype) {
        None => Ok(dtype),
        Some(other) => {
            let (first, other) = (describe(program, &operands[0]), describe(program, other));
            Err(format!("{first} and {other} differ in dtype: cast one of them"))
        }
    }
}

impl<'g> Value<'g> {
    /// The graph that this value belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The size of each axis. After a mistake in the graph it may be empty, so rather than index
    /// it, call [`dim`](Self::dim).
    pub fn shape(self) -> Vec<usize> {
        self.id.map_or(Vec::new(), |id| self.graph.draft.borrow().values[id].shape().to_vec())
    }

    /// The size of one axis. After a mistake in the graph it is 1.
    #[track_caller]
    pub fn dim(self, axis: isize) -> usize {
        let size = |_: &mut Program, x: &[Operand], _| Ok(x[0].shape()[axes::resolve(axis, x[0].shape())?]);
        self.graph.attempt("dim", &[self], size).unwrap_or(1)
    }

    /// The type of the elements. After a mistake in the graph it may be any.
    pub fn dtype(self) -> DType {
        let draft = self.graph.draft.borrow();
        self.id.map_or(DType::F32, |id| draft.program.dtype(&draft.values[id]))
    }

    /// The value that `step` makes of this one's operand.
    #[track_caller]
    pub(super) fn derive(
        self,
        operation: &'static str,
        step: impl FnOnce(&mut Program, &Operand, Origin) -> Checked<Operand>,
    ) -> Self {
        self.graph.build(operation, &[self], |program, operands, origin| step(program, &operands[0], origin))
    }

    /// The value that `steps` make of this one and `others`: see [`Graph::compose`].
    #[track_caller]
    pub(super) fn compose(
        self,
        operation: &'static str,
        others: &[Self],
        steps: impl FnOnce() -> Checked<Self>,
    ) -> Self {
        self.graph.compose(operation, &[&[self], others].concat(), || Ok([steps()?]))[0]
    }

    /// The view that this value is, unless there was a mistake.
    pub(crate) fn operand(self) -> Result<Operand> {
        let draft = self.graph.draft.borrow();
        match &draft.mistake {
            Some(mistake) => Err(mistake.clone()),
            None => Ok(draft.values[self.id.expect("only a mistake leaves a value without an id")].clone()),
        }
    }

    /// The part of the graph so far that computes this value.
    pub(crate) fn program(self) -> Result<Program> {
        let (operand, whole) = (self.operand()?, &self.graph.draft.borrow().program);
        Ok(Program { inputs: whole.inputs.clone(), states: whole.states.clone(), ..whole.extract(&operand) })
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value({} {:?})", self.dtype(), self.shape())
    }
}
