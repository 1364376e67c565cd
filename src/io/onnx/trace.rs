//! Walks a script for one set of input shapes, and builds its graph.
//!
//! Where a step needs a value from the device, the trace stops. The work that the value needs becomes a
//! stage of its own, and the trace goes on from that step once it has the answer.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::LoadOptions;
use super::call::{Call, Held};
use super::fault::{Fault, Outcome, invalid, unsupported};
use super::limits::{MOST_OPERATIONS, MOST_TRIPS, MOST_WAITS, at_most};
use super::script::{Action, Script, Slot, Statement};
use super::values::{Values, id_of};
use crate::error::{Error, Result};
use crate::ir::{Graph, Labels, Origin, Port, Program, Value, ValueId};
use crate::kernels::{Schedule, lower};
use crate::runtime::session::source::{Next, Source, Stage, find, refuse_unknown};
use crate::support::order::sort_by_key;
use crate::tensor::{Constant, Precision, Scalar, Tensor};

const TRIPS: &str = "trips of loops";
/// The most elements of something that trips hand on, if the host is to keep computing it.
const MOST_HANDED: usize = 1024;
/// The stacks of trips that become one.
const MERGED: usize = 16;

/// Where a trace stands.
#[derive(Clone, Default)]
struct Position {
    step: usize,
    trips: usize,
    stage: usize,
    /// What `trips` was when the last stage ended.
    earlier_trips: usize,
}

/// A trace that is waiting for an answer.
#[derive(Clone)]
struct Paused {
    options: Arc<LoadOptions>,
    position: Position,
    program: Program,
    slots: Vec<(Slot, Held<ValueId>)>,
    answers: Vec<Tensor>,
    saved: Option<ValueId>,
    /// See [`Next::handed`].
    handed: Vec<(String, Tensor)>,
}

pub(super) fn source(script: Arc<Script>, options: LoadOptions) -> Source {
    let (half_precision, options) = (options.precision == Precision::F16, Arc::new(options));
    Arc::new(move |given, _| {
        let g =
            Graph::continuing(Program { labels: Labels(script.labels.clone()), half_precision, ..Program::default() });
        g.attribute_to(Origin::Label(0));
        let mut slots = Vec::new();
        for (slot, Port { name, dtype, shape }) in admitted(&script, given)?.into_iter().enumerate() {
            slots.push((slot, Held::Tensor(id_of(g.input(name, *dtype, shape))?)));
        }
        let (program, (position, answers, saved, handed)) = (g.so_far()?.clone(), Default::default());
        resume(&script, Paused { options: options.clone(), position, program, slots, answers, saved, handed })
    })
}

/// The inputs in the model's order, if they are those that it declares.
fn admitted<'a>(script: &Script, given: &'a [Port]) -> Result<Vec<&'a Port>> {
    refuse_unknown(given, script.inputs.iter().map(|input| &input.name))?;
    let missing = script.inputs.iter().filter(|input| find(given, &input.name).is_err());
    if let [first, rest @ ..] = &missing.map(|input| input.name.as_str()).collect::<Vec<_>>()[..]
        && !rest.is_empty()
    {
        return Err(Error::input(first, format!("it is missing, and so are {rest:?}")));
    }
    let mut ports = Vec::new();
    for declared in &script.inputs {
        let port @ Port { name, dtype, shape } = find(given, &declared.name)?;
        if !declared.admits(*dtype, shape) {
            return Err(Error::input(name, format!("expected {declared}, but got {dtype} {shape:?}")));
        }
        ports.push(port);
    }
    Ok(ports)
}

fn resume(script: &Arc<Script>, paused: Paused) -> Result<Stage> {
    let g = Graph::continuing(paused.program);
    let mut slots = HashMap::new();
    slots.extend(paused.slots.into_iter().map(|(slot, held)| (slot, held.map(|id| g.value(id)))));
    let values = RefCell::new(Values::answered(paused.answers, paused.handed, paused.saved));
    let (options, position) = (paused.options, paused.position);
    let mut trace = Trace { script, options, g: &g, first_label: 0, position, slots, values };
    let Some(outputs) = trace.run()? else { return trace.pause() };
    outputs.into_iter().for_each(|(name, value)| g.output(name, value));
    Ok(Stage { schedule: lower(&g.finish()?)?, next: None })
}

/// Adds the model to a graph of the caller's, and gives its outputs.
pub(super) fn apply<'g>(
    script: &Arc<Script>,
    g: &'g Graph,
    given: &[(&str, Value<'g>)],
) -> Result<Vec<(String, Value<'g>)>> {
    g.compose("apply", &Vec::from_iter(given.iter().map(|own| own.1)), || Ok([]));
    g.validate()?;
    let ports = Vec::from_iter(given.iter().map(|(name, own)| Port {
        name: (*name).into(),
        dtype: own.dtype(),
        shape: own.shape(),
    }));
    let value = |port: &Port| given.iter().find(|own| own.0 == port.name).expect("each port is of one").1;
    let slots = admitted(script, &ports)?.into_iter().map(|port| Held::Tensor(value(port))).enumerate().collect();
    let (first_label, (options, position, values)) = (g.add_labels(&script.labels), Default::default());
    let mut trace = Trace { script, options, g, first_label, position, slots, values };
    let outputs = g.on_behalf_of(Origin::Label(first_label), || {
        let waits = "it needs a value from the device, for a shape or a branch";
        let outputs = trace.run()?.map(|all| all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect());
        outputs.ok_or_else(|| {
            Error::unsupported(
                format!("{} within a graph", script.labels[script.steps[trace.position.step].label]),
                waits,
            )
        })
    });
    g.validate().map(|()| outputs.expect("the graph has no mistake"))
}

struct Trace<'s, 'g> {
    script: &'s Arc<Script>,
    options: Arc<LoadOptions>,
    g: &'g Graph,
    /// Where the script's labels start among the graph's.
    first_label: usize,
    position: Position,
    slots: HashMap<Slot, Held<Value<'g>>>,
    values: RefCell<Values>,
}

impl<'s, 'g> Trace<'s, 'g> {
    /// Gives the outputs, unless a step has to wait for a value.
    fn run(&mut self) -> Result<Option<Vec<(&'s str, Value<'g>)>>> {
        let (script, g, mut outputs) = (self.script, self.g, Vec::new());
        while let Some(step) = script.steps.get(self.position.step) {
            g.attribute_to(Origin::Label(self.first_label + step.label));
            let outcome = self.step(step);
            // A mistake in the graph comes first, because whatever follows one makes no sense.
            g.so_far()?;
            match outcome {
                Err(Fault::Other(Error::Pending)) => {
                    let allowed = at_most(self.position.stage + 1, MOST_WAITS, "waits for a value in one run");
                    return allowed.map_err(|fault| fault.at(&script.labels[step.label])).map(|()| None);
                }
                other => self.position.step = other.map_err(|fault| fault.at(&script.labels[step.label]))?,
            }
        }
        g.attribute_to(Origin::Label(self.first_label));
        for (output, &slot) in script.outputs.iter().zip(&script.output_slots) {
            if !self.options.wants(&output.name) {
                continue;
            }
            let value = match self.fetch(slot) {
                Some(Held::Tensor(value)) if output.dtype.is_none_or(|dtype| dtype == value.dtype()) => Ok(value),
                // A loop that made no trip may not know what it would have collected.
                Some(Held::Tensor(value)) if value.len() == 0 => Ok(value.cast(output.dtype.unwrap_or(value.dtype()))),
                Some(Held::Tensor(value)) => invalid(format!("it is declared as {output}, but is {}", value.dtype())),
                _ => invalid("it is not a tensor"),
            };
            let value = value.map_err(|fault| fault.at(&format!("{}: output {:?}", script.name, output.name)))?;
            outputs.push((output.name.as_str(), value));
        }
        Ok(Some(outputs))
    }

    fn fetch(&mut self, slot: Slot) -> Option<Held<Value<'g>>> {
        if let Some(constant) = self.script.constants.get(&slot) {
            self.slots.entry(slot).or_insert_with(|| Held::Tensor(self.g.constant(constant)));
        }
        self.slots.get(&slot).cloned()
    }

    /// Gives the next step's number.
    fn step(&mut self, step: &Statement) -> Outcome<usize> {
        let next = self.position.step + 1;
        if let (Action::Append, &[Some(sequence), Some(tensor)]) = (&step.action, &step.inputs[..]) {
            let (Some(Held::Tensor(tensor)), Some(Held::Sequence(sequence))) =
                (self.fetch(tensor), self.slots.get_mut(&sequence))
            else {
                return invalid("what its body gives for each trip is not a tensor");
            };
            Arc::make_mut(sequence).push(tensor.unsqueeze(0));
            return Ok(next);
        }
        let inputs: Vec<_> = step.inputs.iter().map(|slot| self.fetch((*slot)?)).collect();
        let wanted: Vec<bool> = step.outputs.iter().map(Option::is_some).collect();
        let draw = (self.position.step, self.position.trips);
        let call =
            Call { g: self.g, inputs, wanted, draw, values: &self.values, opset: 0, attributes: &Default::default() };
        let (results, next) = match &step.action {
            Action::Apply { name, operator, opset, attributes } => {
                let call = Call { opset: *opset, attributes, ..call };
                let results = match name.as_ref().filter(|name| self.options.operators.has(name)) {
                    Some(name) => self.options.operators.run(name, call),
                    None => operator.expect("a model that lacks an operator is not traced").run(call),
                };
                (results?.into_iter().map(Some).collect(), next)
            }
            Action::JumpUnless(_) if call.has(0) && call.read_one(call.x()?)?.int() != 0 => (Vec::new(), next),
            Action::JumpUnless(target) => (Vec::new(), *target),
            Action::Repeat { top, first_inner_slot } => {
                self.slots.retain(|slot, _| slot < first_inner_slot);
                self.position.trips += 1;
                (Vec::new(), *top)
            }
            Action::Foresee => {
                at_most(certain_trips(&call)?, MOST_TRIPS, TRIPS)?;
                (Vec::new(), next)
            }
            Action::Move | Action::Append => (call.inputs, next),
        };
        for (id, tensor) in self.values.get_mut().end_step() {
            let was_read = |held: &Held<Value>| matches!(held, Held::Tensor(value) if value.id() == Ok(id));
            for slot in step.inputs.iter().flatten() {
                if let Some(held) = self.slots.get_mut(slot).filter(|held| was_read(held)) {
                    *held = Held::Tensor(self.g.constant(Constant::by_value(tensor.clone())));
                }
            }
        }
        if let Some(index) = (results.len()..step.outputs.len()).find(|&index| step.outputs[index].is_some()) {
            return unsupported(format!("output {index} of its operator"));
        }
        for (slot, result) in step.outputs.iter().zip(results).filter_map(|(slot, result)| Some(((*slot)?, result))) {
            _ = match result {
                Some(result) => self.slots.insert(slot, result),
                None => self.slots.remove(&slot),
            };
        }
        at_most(self.position.trips, MOST_TRIPS, TRIPS)?;
        at_most(self.values.get_mut().operations_in(&*self.g.so_far()?), MOST_OPERATIONS, "operations")?;
        Ok(next)
    }

    /// Ends all the work of earlier trips, so that the next stage starts as this one did. Gives what the device must compute.
    fn settle(&mut self, prefix: &str) -> Result<Vec<ValueId>> {
        let (values, mut due) = (self.values.get_mut(), Vec::new());
        for slot in self.script.carried.iter().chain(&self.script.collected) {
            let Some(held) = self.slots.get_mut(slot) else { continue };
            match held {
                Held::Tensor(value)
                    if value.len() <= MOST_HANDED
                        && let Some(tensor) = { values.known(&*self.g.so_far()?, id_of(*value)?)? } =>
                {
                    let name = format!("{prefix} slot {slot}");
                    *value = self.g.input(&name, value.dtype(), value.shape());
                    values.handed.push((name, tensor));
                }
                Held::Sequence(stacks) if self.script.collected.contains(slot) => merge(Arc::make_mut(stacks)),
                Held::Sequence(_) => continue,
                Held::Tensor(_) => {}
            }
            for value in held.tensors_mut() {
                due.push(id_of(*value)?);
            }
        }
        Ok(due)
    }

    fn pause(mut self) -> Result<Stage> {
        let (script, Position { step, trips, stage, earlier_trips }) = (Arc::clone(self.script), self.position.clone());
        // No input of the model has a name that starts with this.
        let longest =
            script.inputs.iter().map(|input| input.name.bytes().take_while(|&byte| byte == b'_').count()).max();
        let prefix = format!("{}stage {stage}", "_".repeat(longest.unwrap_or(0) + 1));
        self.slots.retain(|slot, _| script.last_needed[*slot] >= step);
        let earlier = self.values.get_mut().handed.len();
        let due = if stage > 0 && trips > earlier_trips { self.settle(&prefix)? } else { Vec::new() };

        let (mut program, mut values) = (self.g.so_far()?.clone(), self.values.into_inner());
        let (question, mut handed) = (values.question.take().expect("a read is pending"), values.handed.clone());
        let mut saved = values.saved;
        let answers = values.keep_in(&mut program);
        let id = |value: Value<'_>| value.id().expect("the graph has no mistake");
        let mut slots = Vec::from_iter(self.slots.into_iter().map(|(slot, held)| (slot, held.map(id))));
        sort_by_key(&mut slots, |own| own.0);
        let (mut live, mut schedule) = (
            Vec::from_iter(slots.iter_mut().flat_map(|(_, held)| held.tensors_mut()).chain(&mut saved)),
            Schedule::default(),
        );
        let is_known = |port: &Port| handed.iter().any(|own| own.0 == port.name);
        program.cut(question, &due, &is_known, &mut live, |first| {
            schedule = lower(first)?;
            Ok(schedule.carry_outputs(&prefix))
        })?;
        let needs = Arc::new(HashSet::from_iter(program.inputs.iter().map(|input| input.name.clone())));
        let newly_handed = handed[earlier..].to_vec();
        handed.retain(|(name, _)| needs.contains(name));
        let position = Position { step, trips, stage: stage + 1, earlier_trips: trips };
        let paused = Paused { options: self.options, position, program, slots, answers, saved, handed };
        let source: Source = Arc::new(move |_, answer| {
            let mut paused = paused.clone();
            paused.answers.extend(answer);
            resume(&script, paused)
        });
        Ok(Stage { schedule, next: Some(Next { source, needs, handed: newly_handed }) })
    }
}

/// Joins the last stacks once they are many times the first of them. So few are left, and each trip is copied only a few times.
fn merge(stacks: &mut Vec<Value<'_>>) {
    let (mut trips, mut first) = (0, None);
    for (place, stack) in stacks.iter().enumerate().rev() {
        trips += stack.dim(0);
        first = (trips >= MERGED * stack.dim(0)).then_some(place).or(first);
    }
    if let Some(first) = first {
        let joined = stacks[first].graph().concat(0, stacks.split_off(first));
        stacks.push(joined);
    }
}

/// See [`Action::Foresee`]. It is 0 where only the device could tell.
fn certain_trips(call: &Call<'_, '_>) -> Outcome<usize> {
    let known = |index| -> Outcome<i64> {
        Ok(call.known(call.input(index)?)?.and_then(|tensor| tensor.scalars().next()).map_or(0, Scalar::int))
    };
    Ok(match known(0)? {
        0 => 0,
        _ if call.has(1) => known(1)?.max(0).try_into().unwrap_or(usize::MAX),
        _ => usize::MAX,
    })
}
