//! From a program to a plan: the passes, then a kernel and a buffer for each node.

use std::collections::HashMap;

use super::memory::Scratch;
use super::{Dispatch, Job, MOST_WORK, Place, Plan, Recipe, Transfer, Weight, states};
use crate::compile::passes::{self, Pass};
use crate::error::Result;
use crate::graph::{Assignment, Node, NodeId, Op, Port, Program};
use crate::kernels::capabilities::Capabilities;
use crate::kernels::{self, Destination, Exact, Kernel, Target};
use crate::tensor::WeightKey;

/// What a workgroup costs, however little of it is filled.
const LEAST_WORK: u64 = 1 << 15;

pub(crate) fn plan(mut program: Program, passes: &[Pass], capabilities: &Capabilities) -> Result<Plan> {
    passes::run(&mut program, passes, capabilities)?;
    program.drop_unread_inputs();
    let transfer = |port: &Port| Transfer::new(port.clone(), capabilities);
    let plan = Plan {
        inputs: program.inputs.iter().map(transfer).collect(),
        outputs: program.outputs.iter().map(|output| transfer(&output.port)).collect(),
        states: program.states.iter().map(transfer).collect(),
        ..Plan::default()
    };
    let mut planner = Planner {
        program: &program,
        capabilities,
        plan,
        last_readers: last_readers(&program),
        largest: program.nodes.iter().filter(|node| node.is_computed()).map(Node::len).max().unwrap_or(0),
        places: vec![None; program.nodes.len()],
        destinations: vec![Destination::Own; program.nodes.len()],
        scratch: Scratch::default(),
        weights: HashMap::new(),
        reports_left: program.nodes.iter().filter(|node| node.range_fault().is_some()).count(),
    };
    planner.place_results();
    for id in 0..program.nodes.len() {
        planner.schedule(id)?;
    }
    let plan = planner.finish();
    Ok(Plan { program, ..plan })
}

/// For each node, the last node that reads it. A result is read after every node.
fn last_readers(program: &Program) -> Vec<NodeId> {
    let mut last = vec![0; program.nodes.len()];
    for (id, node) in program.nodes.iter().enumerate() {
        node.operands().for_each(|operand| last[operand.node] = id);
    }
    program.results().for_each(|result| last[result.node] = usize::MAX);
    last
}

struct Planner<'a> {
    program: &'a Program,
    capabilities: &'a Capabilities,
    plan: Plan,
    last_readers: Vec<NodeId>,
    /// The most elements that a node computes.
    largest: usize,
    places: Vec<Option<Place>>,
    destinations: Vec<Destination>,
    scratch: Scratch,
    weights: HashMap<WeightKey, usize>,
    /// Codes count down, because the status word keeps the highest that is reported.
    reports_left: usize,
}

impl Planner<'_> {
    /// Has each output computed in its own buffer, and each state updated in place where it can be.
    fn place_results(&mut self) {
        for (index, output) in self.program.outputs.iter().enumerate() {
            for (piece, operand) in output.pieces.iter().enumerate() {
                self.places[operand.node] = Some(Place::Output { index, piece });
            }
        }
        for (id, state) in states::in_place(self.program, &self.last_readers) {
            (self.places[id], self.destinations[id]) = (Some(Place::State(state)), Destination::InPlace);
        }
        states::redirect_blocks(self.program, &mut self.destinations, self.capabilities);
    }

    fn schedule(&mut self, id: NodeId) -> Result<()> {
        let node = &self.program.nodes[id];
        if self.places[id].is_none() && self.destinations[id] == Destination::Own {
            self.places[id] = Some(self.place_for(id, node));
        }
        let lowered = kernels::lower(self.program, id, self.destinations[id], self.largest, self.capabilities)?;
        let partials = lowered.partial_bytes.map(|bytes| self.scratch.add(bytes, id..=id));
        let first = self.plan.dispatches.len();
        for kernel in lowered.kernels {
            self.dispatch(&kernel, Job::Compute(id), partials);
        }
        self.plan.dispatches[first..].iter_mut().for_each(|dispatch| dispatch.decision.clone_from(&lowered.decision));
        if let Some(error) = self.program.range_error(node) {
            self.plan.errors.push(error);
            self.reports_left -= 1;
        }
        Ok(())
    }

    fn place_for(&mut self, id: NodeId, node: &Node) -> Place {
        let storage = kernels::storage(node, self.capabilities);
        let bytes = storage.buffer_bytes(node.stored_len());
        let (key, recipe) = match &node.op {
            Op::Input { index, piece } => return Place::Input { index: *index, piece: *piece },
            Op::State(index) => return Place::State(*index),
            Op::Constant(constant) => (constant.key, Recipe::Upload(constant.clone(), storage)),
            Op::Derived(derived) => (derived.key, Recipe::Derive(derived.clone())),
            _ => return Place::Scratch(self.scratch.add(bytes, id..=self.last_readers[id])),
        };
        Place::Weight(*self.weights.entry(key).or_insert_with(|| {
            self.plan.weights.push(Weight { key, bytes, recipe });
            self.plan.weights.len() - 1
        }))
    }

    /// Runs a kernel in as many dispatches as the grid's limits and the watchdog ask for.
    fn dispatch(&mut self, kernel: &Kernel, job: Job, partials: Option<usize>) {
        let place = |target: &Target| match *target {
            Target::Node(id) => self.places[id].expect("a node is placed before it is read"),
            Target::Partials => Place::Scratch(partials.expect("the kernels asked for room")),
            Target::State(state) => Place::State(state),
        };
        let places: Vec<Place> =
            kernel.targets.iter().map(place).chain(kernel.shader.reports.then_some(Place::Status)).collect();
        let side = self.capabilities.workgroups_per_axis;
        let work_per_group = kernel.work.div_ceil(kernel.groups as u64).max(LEAST_WORK);
        let most = (MOST_WORK / work_per_group).clamp(1, side as u64 * side as u64).min(kernel.groups as u64) as usize;
        for first in (0..kernel.groups).step_by(most) {
            let groups = first..kernel.groups.min(first + most);
            let height = groups.len().div_ceil(side);
            let width = groups.len().div_ceil(height);
            let share = |total: u64| (total as f64 * groups.len() as f64 / kernel.groups as f64) as u64;
            let (grid, bound_bytes, params) = match &kernel.exact {
                Some(Exact { grid, bytes }) => (*grid, bytes.clone(), kernel.params.clone()),
                None => {
                    let params = kernel.params_for(groups.clone(), width, self.reports_left);
                    ([width as u32, height as u32, 1], Vec::new(), params)
                }
            };
            self.plan.dispatches.push(Dispatch {
                shader: kernel.shader.clone(),
                places: places.clone(),
                bound_bytes,
                grid,
                work: work_per_group * groups.len() as u64,
                params,
                summary: kernel.summary.clone(),
                job,
                decision: None,
                flops: share(kernel.flops),
                bytes: share(kernel.bytes),
            });
        }
    }

    fn finish(mut self) -> Plan {
        // After every node, so that all of them read each state as the run found it.
        for (number, Assignment { state, value }) in self.program.assignments.iter().enumerate() {
            if self.places[value.node] != Some(Place::State(*state)) && value.layout.len() > 0 {
                self.dispatch(
                    &kernels::assign(self.program, value, *state, self.capabilities),
                    Job::Assign(number),
                    None,
                );
            }
        }
        let (sizes, moved) = self.scratch.assign();
        let bound = self.plan.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.places);
        for place in bound.chain(self.places.iter_mut().flatten()) {
            if let Place::Scratch(slot) = place {
                *slot = moved[*slot];
            }
        }
        self.plan.errors.reverse();
        Plan { scratch: sizes, places: self.places, ..self.plan }
    }
}
