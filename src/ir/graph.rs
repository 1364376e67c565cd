//! [`Graph`] and [`Value`], and how a mistake is kept until the graph is compiled.

use std::cell::{Ref, RefCell, RefMut};
use std::fmt;
use std::num::NonZeroUsize;

use super::gradient::Annotations;
use super::{Checked, Node, Op, Operation, Origin, Port, Program, TensorType, ValueId, axes};
use crate::error::{Error, Result};
use crate::support::IS_WEB_CORE;
use crate::tensor::{Constant, DType, Precision, checked_len};

/// Of one node.
const MOST_RESULTS: usize = 4;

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
    mistake: Option<Error>,
    /// What new nodes and mistakes are put down to, in place of the call that makes them.
    within: Option<Origin>,
    annotations: Annotations,
}

/// A tensor that a [`Graph`] will compute. Its methods and operators add to that graph.
///
/// Arithmetic broadcasts as numpy does. Dtypes are never promoted: both operands must have the same
/// one, and a plain number takes that of the other operand. A negative axis counts from the end.
#[derive(Clone, Copy)]
#[must_use]
pub struct Value<'g> {
    pub(crate) graph: &'g Graph,
    /// None for what comes of a mistake. As one word, so that a value is passed in registers.
    id: Option<NonZeroUsize>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tensor that each run is given under `name`.
    #[track_caller]
    pub fn input(&self, name: &str, dtype: DType, shape: impl AsRef<[usize]>) -> Value<'_> {
        self.compose("input", &[], || {
            let index = declare(&mut self.program_mut().inputs, name, dtype, shape.as_ref())?;
            Ok(self.push(Op::Input(index), Vec::new(), [TensorType::new(dtype, shape.as_ref())]))
        })[0]
    }

    /// A weight, from a [`Tensor`](crate::Tensor) or a [`Constant`].
    #[track_caller]
    pub fn constant(&self, constant: impl Into<Constant>) -> Value<'_> {
        let constant = constant.into();
        let of = TensorType::new(constant.dtype(), constant.shape());
        let substitute = if IS_WEB_CORE { None } else { self.annotations().substitutes.get(&constant.key).copied() };
        self.compose("constant", &[], || match substitute {
            Some(id) => Ok([self.value(id).reshape(&of.shape).cast(of.dtype)]),
            None => Ok(self.push(Op::Constant(constant), Vec::new(), [of])),
        })[0]
    }

    /// Makes each run return `value` under `name`.
    #[track_caller]
    pub fn output(&self, name: &str, value: Value<'_>) {
        self.attempt("output", &[value], || {
            let (value, program) = (value.id()?, &mut *self.program_mut());
            if program.outputs.iter().any(|(port, _)| port.name == name) {
                return Err(format!("{name:?} is declared twice"));
            }
            program.outputs.push(program.output(name.to_owned(), value));
            Ok(())
        });
    }

    /// A tensor that stays on the device between runs, as this run finds it.
    ///
    /// All of a session's graphs share it by `name`. It starts as zeros, unless it is [set](crate::State::set).
    #[track_caller]
    pub fn state(&self, name: &str, dtype: DType, shape: impl AsRef<[usize]>) -> Value<'_> {
        self.compose("state", &[], || {
            let index = declare(&mut self.program_mut().states, name, dtype, shape.as_ref())?;
            Ok(self.push(Op::State(index), Vec::new(), [TensorType::new(dtype, shape.as_ref())]))
        })[0]
    }

    /// The state of this name, if the graph has it as one i64 that is assigned.
    pub(crate) fn declared_counter(&self, name: &str) -> Option<Value<'_>> {
        let Program { nodes, states, assignments, .. } = &self.draft.borrow().program;
        let state =
            states.iter().position(|own| own.name == name && own.dtype == DType::I64 && own.shape.is_empty())?;
        assignments.iter().find(|(assigned, _)| *assigned == state)?;
        let node = nodes.iter().position(|node| matches!(node.op, Op::State(own) if own == state))?;
        Some(self.value(ValueId { node, result: 0 }))
    }

    pub(crate) fn declared_outputs(&self) -> Vec<(String, Value<'_>)> {
        self.program().outputs.iter().map(|(port, id)| (port.name.clone(), self.value(*id))).collect()
    }

    /// Makes `value` what the next run finds in the state `name`.
    ///
    /// Assigning a state's own [`update`](Value::update) writes only the new block, in place,
    /// unless the graph also reads the old value. Then the state may be copied.
    #[track_caller]
    pub fn assign(&self, name: &str, value: Value<'_>) {
        self.attempt("assign", &[value], || {
            let (given, value, program) = (value.of(), value.id()?, &mut *self.program_mut());
            let state = program.states.iter().position(|state| state.name == name);
            let state = state.ok_or_else(|| format!("the graph has no state {name:?}"))?;
            let Port { dtype, shape, .. } = &program.states[state];
            if (*dtype, shape) != (given.dtype, &given.shape) {
                return Err(format!("state {name:?} is {dtype} {shape:?}, but the value is {given}"));
            }
            if program.assignments.iter().any(|(assigned, _)| *assigned == state) {
                return Err(format!("state {name:?} is assigned twice"));
            }
            program.assignments.push((state, value));
            Ok(())
        });
    }

    /// Sets the precision of all of its matmuls, convolutions and attention. It starts as f32.
    pub fn set_precision(&self, precision: Precision) {
        self.draft.borrow_mut().program.half_precision = precision == Precision::F16;
    }

    /// The graph's first mistake so far, if any. Compiling gives it too.
    pub fn validate(&self) -> Result<()> {
        self.draft.borrow().mistake.clone().map_or(Ok(()), Err)
    }

    #[track_caller]
    pub(crate) fn finish(self) -> Result<Program> {
        let Draft { program, mistake, .. } = self.draft.into_inner();
        match mistake {
            Some(mistake) => Err(mistake),
            None if program.results().next().is_none() => {
                let reason = "the graph has no output: name one with `Graph::output`".into();
                Err(program.labels.invalid(Origin::caller("compile"), reason))
            }
            None => Ok(program),
        }
    }
}

/// What the methods of operations are written with.
impl Graph {
    /// The values that `steps` make, which run only if `inputs` are sound. Their nodes, and any mistake of theirs, are
    /// put down to `name` and the line that called it.
    #[track_caller]
    pub(crate) fn compose<'g, const N: usize>(
        &'g self,
        name: &'static str,
        inputs: &[Value<'g>],
        steps: impl FnOnce() -> Checked<[Value<'g>; N]>,
    ) -> [Value<'g>; N] {
        self.attempt(name, inputs, steps).unwrap_or([Value { graph: self, id: None }; N])
    }

    /// Adds a node, within [`compose`](Self::compose).
    pub(crate) fn apply<const N: usize>(&self, op: impl Operation<N>, inputs: &[Value<'_>]) -> Checked<[Value<'_>; N]> {
        let inputs = inputs.iter().map(|input| input.id()).collect::<Checked<Vec<_>>>()?;
        let draft = self.draft.borrow();
        let results = op.infer(&Vec::from_iter(inputs.iter().map(|&input| draft.program.type_of(input))))?;
        drop(draft);
        results.iter().try_for_each(|result| checked_len(&result.shape).map(drop))?;
        Ok(self.push(op.into(), inputs, results))
    }

    fn push<const N: usize>(&self, op: Op, inputs: Vec<ValueId>, results: [TensorType; N]) -> [Value<'_>; N] {
        const { assert!(N <= MOST_RESULTS) };
        let Draft { program, within, .. } = &mut *self.draft.borrow_mut();
        let (node, origin) = (program.nodes.len(), within.expect("a node is added within `compose`"));
        program.nodes.push(Node { op, inputs, results: results.into(), origin });
        std::array::from_fn(|result| self.value(ValueId { node, result }))
    }

    #[track_caller]
    fn attempt<T>(&self, name: &'static str, inputs: &[Value<'_>], steps: impl FnOnce() -> Checked<T>) -> Option<T> {
        let outer = self.enter(Origin::caller(name), inputs)?;
        let outcome = steps();
        self.leave(outer, outcome.as_ref().err()).then_some(outcome.ok()?)
    }

    /// Gives the origin to go back to, unless there was a mistake. This and [`leave`](Self::leave) are not generic, so
    /// that the browser package has them once.
    fn enter(&self, caller: Origin, inputs: &[Value<'_>]) -> Option<Option<Origin>> {
        let Draft { program, mistake, within, .. } = &mut *self.draft.borrow_mut();
        let origin = within.unwrap_or(caller);
        if mistake.is_none() && inputs.iter().any(|input| !std::ptr::eq(input.graph, self)) {
            *mistake = Some(program.labels.invalid(origin, "a value belongs to another graph".into()));
        }
        mistake.is_none().then(|| within.replace(origin))
    }

    /// Says whether there is still no mistake.
    fn leave(&self, outer: Option<Origin>, reason: Option<&String>) -> bool {
        let Draft { program, mistake, within, .. } = &mut *self.draft.borrow_mut();
        if let (Some(origin), Some(reason)) = (std::mem::replace(within, outer), reason) {
            mistake.get_or_insert_with(|| program.labels.invalid(origin, reason.clone()));
        }
        mistake.is_none()
    }

    /// Puts the nodes that `steps` make down to `origin`, and makes an error of theirs the graph's mistake.
    pub(crate) fn on_behalf_of<T>(&self, origin: Origin, steps: impl FnOnce() -> Result<T>) -> Checked<T> {
        let outer = self.draft.borrow_mut().within.replace(origin);
        let outcome = steps();
        let Draft { mistake, within, .. } = &mut *self.draft.borrow_mut();
        *within = outer;
        let outcome = outcome.map_err(|error| _ = mistake.get_or_insert(error));
        outcome.ok().filter(|_| mistake.is_none()).ok_or_else(|| "the graph has a mistake".into())
    }

    pub(super) fn program(&self) -> Ref<'_, Program> {
        Ref::map(self.draft.borrow(), |draft| &draft.program)
    }

    pub(super) fn program_mut(&self) -> RefMut<'_, Program> {
        RefMut::map(self.draft.borrow_mut(), |draft| &mut draft.program)
    }

    pub(super) fn annotations(&self) -> Ref<'_, Annotations> {
        Ref::map(self.draft.borrow(), |draft| &draft.annotations)
    }

    pub(super) fn annotations_mut(&self) -> RefMut<'_, Annotations> {
        RefMut::map(self.draft.borrow_mut(), |draft| &mut draft.annotations)
    }
}

/// For an importer or a lowering, which works on a graph's program as it grows.
impl Graph {
    pub(crate) fn continuing(program: Program) -> Self {
        Self { draft: RefCell::new(Draft { program, ..Draft::default() }) }
    }

    /// Puts all nodes and mistakes from here on down to `origin`.
    pub(crate) fn attribute_to(&self, origin: Origin) {
        self.draft.borrow_mut().within = Some(origin);
    }

    /// Takes in the names of another file's parts, and gives the number of the first.
    pub(crate) fn add_labels(&self, labels: &[String]) -> usize {
        let all = &mut self.program_mut().labels.0;
        let first = all.len();
        *all = [&all[..], labels].concat().into();
        first
    }

    /// The program so far, unless there was a mistake.
    pub(crate) fn so_far(&self) -> Result<Ref<'_, Program>> {
        self.validate().map(|()| self.program())
    }

    pub(crate) fn value(&self, id: ValueId) -> Value<'_> {
        Value { graph: self, id: NonZeroUsize::new(1 + id.node * MOST_RESULTS + id.result) }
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

impl<'g> Value<'g> {
    /// The graph that this value belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The size of each axis. After a mistake in the graph it may be empty, so rather than index
    /// it, call [`dim`](Self::dim).
    pub fn shape(self) -> Vec<usize> {
        self.of().shape
    }

    /// The size of one axis. After a mistake in the graph it is 1.
    #[track_caller]
    pub fn dim(self, axis: isize) -> usize {
        self.graph
            .attempt("dim", &[self], || self.axis(axis).map(|axis| self.with_type(|of| of.shape[axis])))
            .unwrap_or(1)
    }

    /// The type of the elements. After a mistake in the graph it may be any.
    pub fn dtype(self) -> DType {
        self.with_type(|of| of.dtype)
    }

    fn with_type<T>(self, read: impl FnOnce(&TensorType) -> T) -> T {
        let program = &self.graph.draft.borrow().program;
        read(self.id().map_or(&TensorType::new(DType::F32, []), |id| program.type_of(id)))
    }

    pub(crate) fn of(self) -> TensorType {
        self.with_type(TensorType::clone)
    }

    pub(crate) fn rank(self) -> usize {
        self.with_type(|of| of.shape.len())
    }

    pub(crate) fn len(self) -> usize {
        self.with_type(TensorType::len)
    }

    /// An axis as users name it, counted from the first.
    pub(crate) fn axis(self, axis: isize) -> Checked<usize> {
        self.with_type(|of| axes::resolve(axis, &of.shape))
    }

    /// The error is never shown, since the mistake that left it without one came first.
    pub(crate) fn id(self) -> Checked<ValueId> {
        let word = self.id.ok_or("a value comes of a mistake")?.get() - 1;
        Ok(ValueId { node: word / MOST_RESULTS, result: word % MOST_RESULTS })
    }

    /// The operation that made it, and the inputs of that.
    pub(super) fn maker(self) -> Option<(Op, Vec<Self>)> {
        let node = self.graph.so_far().ok()?.nodes[self.id().ok()?.node].clone();
        Some((node.op, node.inputs.into_iter().map(|id| self.graph.value(id)).collect()))
    }

    /// Whether it is a packed weight, or a view of one.
    pub(super) fn is_packed(self) -> bool {
        let nodes = &self.graph.draft.borrow().program.nodes;
        let viewed = |id: &ValueId| matches!(nodes[id.node].op, Op::View(_)).then(|| nodes[id.node].inputs[0]);
        let source = std::iter::successors(self.id().ok(), viewed).last();
        source.is_some_and(|id| matches!(&nodes[id.node].op, Op::Constant(weight) if weight.format().is_some()))
    }

    /// The value that `steps` make of this one and `others`: see [`Graph::compose`].
    #[track_caller]
    pub(crate) fn compose(self, name: &'static str, others: &[Self], steps: impl FnOnce() -> Checked<Self>) -> Self {
        self.graph.attempt(name, others, steps).unwrap_or(Self { id: None, ..self })
    }

    /// The result of `op` on this and `others`: see [`Graph::apply`].
    pub(crate) fn apply(self, op: impl Operation, others: &[Self]) -> Checked<Self> {
        Ok(self.graph.apply(op, &[&[self], others].concat())?[0])
    }

    /// The graph so far, with this as its only output.
    pub(crate) fn program(self) -> Result<Program> {
        let whole = self.graph.so_far()?;
        let outputs = vec![whole.output("value".into(), self.id().expect("the graph has no mistake"))];
        Ok(Program { outputs, assignments: Vec::new(), ..whole.clone() })
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value({})", self.of())
    }
}
