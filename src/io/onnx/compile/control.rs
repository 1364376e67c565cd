//! If, Loop and Scan, as jumps.

use super::{Compiler, Scope, Site};
use crate::io::onnx::call::Attribute;
use crate::io::onnx::fault::{Outcome, invalid};
use crate::io::onnx::script::{Action, Slot};
use crate::io::onnx::{proto, types};
use crate::tensor::{DType, Dim, Tensor};

fn subgraph<'m>(site: &Site<'m>, name: &str) -> Outcome<&'m proto::Graph> {
    site.attributes
        .get(name)
        .and_then(|attribute| attribute.graph.as_deref())
        .map_or_else(|| invalid(format!("it has no {name}")), Ok)
}

fn required(slots: &[Option<Slot>]) -> Outcome<Vec<Slot>> {
    slots.iter().map(|slot| slot.map_or_else(|| invalid("an input is missing"), Ok)).collect()
}

fn given(slots: &[Slot]) -> Vec<Option<Slot>> {
    slots.iter().copied().map(Some).collect()
}

/// A loop whose start has been emitted.
struct Loop {
    counter: Slot,
    /// What one trip hands to the next.
    carried: Vec<Slot>,
    /// A sequence for each output that takes a tensor from every trip.
    collected: Vec<Slot>,
    top: usize,
    /// The slots before this one outlive a trip.
    first_inner_slot: Slot,
    exits: Vec<usize>,
}

impl<'m> Compiler<'m, '_> {
    pub(super) fn branch(&mut self, site: &Site<'m>, scope: &Scope<'m, '_>) -> Outcome<()> {
        let [Some(condition)] = site.inputs[..] else { return invalid("it takes one input") };
        let mut jump = self.emit(site.label, Action::JumpUnless(0), vec![Some(condition)], Vec::new());
        for name in ["then_branch", "else_branch"] {
            let results = self.body(subgraph(site, name)?, &[], site, scope)?;
            if results.len() != site.outputs.len() {
                return invalid(format!("it has {} outputs, but its {name} has {}", site.outputs.len(), results.len()));
            }
            self.emit(site.label, Action::Move, given(&results), site.outputs.clone());
            let over_the_rest = self.emit(site.label, Action::JumpUnless(0), Vec::new(), Vec::new());
            self.land(std::mem::replace(&mut jump, over_the_rest));
        }
        self.land(jump);
        Ok(())
    }

    pub(super) fn repeat(&mut self, site: &Site<'m>, scope: &Scope<'m, '_>) -> Outcome<()> {
        let ([trips, condition, initial @ ..], body) = (&site.inputs[..], subgraph(site, "body")?) else {
            return invalid("it takes at least two inputs");
        };
        let first_condition = condition.unwrap_or_else(|| self.constant(Tensor::scalar(true)));
        let mut open = self.open(site, body, &[vec![first_condition], required(initial)?].concat(), *trips)?;
        // As in ONNX Runtime, the body's condition counts even where the node has none.
        open.exits.push(self.emit(site.label, Action::JumpUnless(0), vec![Some(open.carried[0])], Vec::new()));
        let results = self.body(body, &[&[open.counter], &open.carried[..]].concat(), site, scope)?;
        if keeps_its_condition(body) {
            self.emit(site.label, Action::Foresee, vec![Some(results[0]), *trips], Vec::new());
        }
        let outputs = self.close(site, body, &open, &results, |_| (0, false));
        self.finish(site, &outputs[1..])
    }

    pub(super) fn scan(&mut self, site: &Site<'m>, scope: &Scope<'m, '_>) -> Outcome<()> {
        let (body, inputs, label) = (subgraph(site, "body")?, required(&site.inputs)?, site.label);
        let setting = |name: &str, index: usize| {
            site.attributes.get(name).and_then(|list| list.ints.get(index).copied()).unwrap_or(0)
        };
        let scanned = site.attributes.get("num_scan_inputs").and_then(|count| usize::try_from(count.int).ok());
        let Some(states) = scanned.filter(|&count| count > 0).and_then(|count| inputs.len().checked_sub(count)) else {
            return invalid("its num_scan_inputs does not suit its inputs");
        };
        let mut sequences = Vec::new();
        for (index, &input) in inputs[states..].iter().enumerate() {
            let attributes =
                [("axis", Attribute::Int(setting("scan_input_axes", index))), ("keepdims", Attribute::Int(0))];
            sequences.push(self.emit_own(label, "SplitToSequence", &[input], &attributes));
        }
        let trips = self.emit_own(label, "SequenceLength", &sequences[..1], &[]);
        let open = self.open(site, body, &inputs[..states], Some(trips))?;
        let last = self.constant(Tensor::scalar(-1_i64));
        let from_the_end = self.emit_own(label, "Sub", &[last, open.counter], &[]);
        let mut arguments = open.carried.clone();
        for (index, sequence) in sequences.into_iter().enumerate() {
            let position = if setting("scan_input_directions", index) == 0 { open.counter } else { from_the_end };
            arguments.push(self.emit_own(label, "SequenceAt", &[sequence, position], &[]));
        }
        let results = self.body(body, &arguments, site, scope)?;
        let stacking = |index| (setting("scan_output_axes", index), setting("scan_output_directions", index) != 0);
        let outputs = self.close(site, body, &open, &results, stacking);
        self.finish(site, &outputs)
    }

    fn body(
        &mut self,
        graph: &'m proto::Graph,
        arguments: &[Slot],
        site: &Site<'m>,
        scope: &Scope<'m, '_>,
    ) -> Outcome<Vec<Slot>> {
        let inputs = graph.given_inputs();
        if inputs.len() != arguments.len() {
            return invalid(format!("its subgraph has {} inputs, but is given {}", inputs.len(), arguments.len()));
        }
        let mut inner = scope.inner();
        inputs.iter().zip(arguments).try_for_each(|(input, &slot)| inner.define(&input.name, Some(slot)))?;
        Ok(self.graph(graph, &mut inner, site.label)?)
    }

    /// Makes a jump go to the next step that is emitted.
    fn land(&mut self, jump: usize) {
        self.script.steps[jump].action = Action::JumpUnless(self.script.steps.len());
    }

    fn open(&mut self, site: &Site<'m>, body: &proto::Graph, initial: &[Slot], trips: Option<Slot>) -> Outcome<Loop> {
        let Some(collecting) = body.outputs.len().checked_sub(initial.len()) else {
            return invalid(format!("its body must have at least {} outputs", initial.len()));
        };
        let (zero, counter) = (self.constant(Tensor::scalar(0_i64)), self.slot());
        let carried: Vec<Slot> = initial.iter().map(|_| self.slot()).collect();
        let (from, to) = ([&[zero], initial].concat(), [&[counter], &carried[..]].concat());
        self.emit(site.label, Action::Move, given(&from), given(&to));
        let collected = Vec::from_iter((0..collecting).map(|_| self.emit_own(site.label, "SequenceEmpty", &[], &[])));
        self.script.carried.extend(to);
        self.script.collected.extend(&collected);
        let (top, first_inner_slot) = (self.script.steps.len(), self.script.last_needed.len());
        let exit = trips.map(|trips| {
            let goes_on = self.emit_own(site.label, "Less", &[counter, trips], &[]);
            self.emit(site.label, Action::JumpUnless(0), vec![Some(goes_on)], Vec::new())
        });
        Ok(Loop { counter, carried, collected, top, first_inner_slot, exits: exit.into_iter().collect() })
    }

    /// Gives the loop's results. `stacking` has each collected one's axis, and whether it is reversed.
    fn close(
        &mut self,
        site: &Site<'m>,
        body: &proto::Graph,
        open: &Loop,
        results: &[Slot],
        stacking: impl Fn(usize) -> (i64, bool),
    ) -> Vec<Slot> {
        let (label, (handed_on, each_trip)) = (site.label, results.split_at(open.carried.len()));
        for (&sequence, &tensor) in open.collected.iter().zip(each_trip) {
            self.emit(label, Action::Append, given(&[sequence, tensor]), Vec::new());
        }
        let one = self.constant(Tensor::scalar(1_i64));
        let counted = self.emit_own(label, "Add", &[open.counter, one], &[]);
        let (from, to) = ([&[counted], handed_on].concat(), [&[open.counter], &open.carried[..]].concat());
        self.emit(label, Action::Move, given(&from), given(&to));
        let repeat = Action::Repeat { top: open.top, first_inner_slot: open.first_inner_slot };
        let end = self.emit(label, repeat, Vec::new(), Vec::new());
        open.exits.iter().for_each(|&exit| self.land(exit));
        // The next trip reads again whatever this one took from outside.
        let read = self.script.steps[open.top..].iter().flat_map(|step| step.inputs.iter().flatten());
        read.filter(|&&slot| slot < open.first_inner_slot).for_each(|&slot| self.script.last_needed[slot] = end);

        let stacked = |(index, (&sequence, output)): (usize, (&Slot, &proto::ValueInfo))| {
            let (axis, reversed) = stacking(index);
            let if_empty = self.constant(no_trips(output, axis));
            let attributes = [("axis", Attribute::Int(axis)), ("reversed", Attribute::Int(reversed.into()))];
            self.emit_own(label, crate::io::onnx::operators::STACK_TRIPS, &[sequence, if_empty], &attributes)
        };
        let collected = open.collected.iter().zip(&body.outputs[open.carried.len()..]).enumerate().map(stacked);
        open.carried.iter().copied().chain(collected).collect()
    }

    fn finish(&mut self, site: &Site<'m>, results: &[Slot]) -> Outcome<()> {
        if site.outputs.len() > results.len() {
            return invalid(format!("it has {} outputs, but its body gives {}", site.outputs.len(), results.len()));
        }
        self.emit(site.label, Action::Move, given(results), site.outputs.clone());
        Ok(())
    }
}

/// What is collected from a loop that makes no trip, as far as the body declares it.
fn no_trips(output: &proto::ValueInfo, axis: i64) -> Tensor {
    let info = types::info(output);
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size } else { 0 };
    let mut shape: Vec<usize> = info.shape.iter().flatten().map(size).collect();
    shape.insert(axis.rem_euclid(shape.len() as i64 + 1) as usize, 0);
    let empty = |shape: &[usize]| Tensor::from_bytes(info.dtype.unwrap_or(DType::F32), shape, &[]);
    empty(&shape).or_else(|_| empty(&[0])).expect("nothing fills a shape of [0]")
}

/// Whether a Loop's body gives the same condition on every trip, as an exported `for` does.
fn keeps_its_condition(body: &proto::Graph) -> bool {
    let mut name = &body.outputs[0].name;
    for node in body.nodes.iter().rev() {
        match (node.operator.as_str(), node.inputs.first()) {
            _ if !node.outputs.contains(name) => {}
            ("Identity" | "Cast", Some(input)) => name = input,
            (operator, _) => return operator == "Constant",
        }
    }
    let is_made = body.nodes.iter().any(|node| node.outputs.contains(name));
    !is_made && body.given_inputs().iter().position(|input| input.name == *name).is_none_or(|index| index == 1)
}
