//! From a schedule to a plan: the passes, then a kernel and a buffer for each node.

use std::collections::HashMap;

use super::memory::Scratch;
use super::{Dispatch, Job, MOST_WORK, Place, Plan, Recipe, Transfer, Turn, Weight, states, waves};
use crate::compile::{Pass, passes};
use crate::error::{Error, Result};
use crate::ir::{NodeId, Port};
use crate::kernels::{
    Assignment, Capabilities, Destination, Exact, Launch, Node, Op, Output, Schedule, Site, Storage, Target, map,
    storage,
};
use crate::tensor::WeightKey;

/// What a workgroup costs, however little of it is filled.
const LEAST_WORK: u64 = 1 << 15;

pub(crate) fn plan(mut schedule: Schedule, passes: &[Pass], capabilities: &Capabilities) -> Result<Plan> {
    passes::run(&mut schedule, passes, capabilities)?;
    schedule.drop_unread_inputs();
    let transfer = |port: &Port| Transfer::new(port.clone(), capabilities);
    let output = |own: &Output| match own.packs_bytes {
        true => Transfer { storage: Storage::of_bytes(own.port.dtype), ..transfer(&own.port) },
        false => transfer(&own.port),
    };
    let plan = Plan {
        inputs: schedule.inputs.iter().map(transfer).collect(),
        outputs: schedule.outputs.iter().map(output).collect(),
        states: schedule.states.iter().map(transfer).collect(),
        ..Plan::default()
    };
    let mut planner = Planner {
        schedule: &schedule,
        capabilities,
        plan,
        last_readers: last_readers(&schedule),
        largest: schedule.nodes.iter().filter(|node| node.is_computed()).map(Node::len).max().unwrap_or(0),
        places: vec![None; schedule.nodes.len()],
        destinations: vec![Destination::Own; schedule.nodes.len()],
        scratch: Scratch::default(),
        weights: HashMap::new(),
        errors: Vec::new(),
        reports_left: schedule.nodes.iter().filter(|node| range_fault(node).is_some()).count(),
    };
    planner.place_results();
    for id in 0..schedule.nodes.len() {
        planner.add_node(id)?;
    }
    let plan = planner.finish();
    Ok(Plan { schedule, ..plan })
}

fn range_fault(node: &Node) -> Option<String> {
    node.properties()?.range_fault
}

/// For each node, the last node that reads it. A result is read after every node.
fn last_readers(schedule: &Schedule) -> Vec<NodeId> {
    let mut last = vec![0; schedule.nodes.len()];
    for (id, node) in schedule.nodes.iter().enumerate() {
        node.operands().for_each(|operand| last[operand.node] = id);
    }
    schedule.results().for_each(|result| last[result.node] = usize::MAX);
    last
}

struct Planner<'a> {
    schedule: &'a Schedule,
    capabilities: &'a Capabilities,
    plan: Plan,
    last_readers: Vec<NodeId>,
    /// The most elements that a node computes.
    largest: usize,
    places: Vec<Option<Place>>,
    destinations: Vec<Destination>,
    scratch: Scratch,
    weights: HashMap<WeightKey, usize>,
    errors: Vec<Error>,
    /// Codes count down, because the status word keeps the highest that is reported.
    reports_left: usize,
}

impl Planner<'_> {
    /// Has each output computed in its own buffer, and each state updated in place where it can be.
    fn place_results(&mut self) {
        for (index, output) in self.schedule.outputs.iter().enumerate() {
            for (piece, operand) in output.pieces.iter().enumerate() {
                self.places[operand.node] = Some(Place::Output { index, piece });
            }
        }
        for (id, place) in states::in_place(self.schedule, &self.last_readers) {
            (self.places[id], self.destinations[id]) = (Some(place), Destination::InPlace);
        }
        states::redirect_blocks(self.schedule, &mut self.destinations, self.capabilities);
    }

    fn site(&self, id: NodeId, destination: Destination) -> Site<'_> {
        let Self { schedule, capabilities, largest, .. } = *self;
        Site { schedule, id, node: &schedule.nodes[id], destination, largest, capabilities }
    }

    fn add_node(&mut self, id: NodeId) -> Result<()> {
        let node = &self.schedule.nodes[id];
        if self.places[id].is_none() && self.destinations[id] == Destination::Own {
            self.places[id] = Some(self.place_for(id, node));
        }
        let launches = self.site(id, self.destinations[id]).launches()?;
        let scratch =
            Vec::from_iter(launches.scratch.iter().map(|own| (own.target, self.scratch.add(own.bytes(), id..=id))));
        let first = self.plan.dispatches.len();
        for launch in launches.list {
            self.dispatch(&launch, Job::Compute(id), &scratch);
        }
        self.plan.dispatches[first..].iter_mut().for_each(|dispatch| dispatch.decision.clone_from(&launches.decision));
        if let Some(reason) = range_fault(node) {
            self.errors.push(self.schedule.labels.bad_data(node.origin, reason));
            self.reports_left -= 1;
        }
        Ok(())
    }

    fn place_for(&mut self, id: NodeId, node: &Node) -> Place {
        let storage = storage(node, self.capabilities);
        let bytes = storage.buffer_bytes(node.stored_len());
        let (key, recipe) = match &node.op {
            Op::Input { index, piece } => return Place::Input { index: *index, piece: *piece },
            Op::State { index, piece } => return Place::State { index: *index, piece: *piece },
            Op::Constant(constant) => (constant.key, Recipe::Upload(constant.clone(), storage)),
            Op::Derived(derived) => (derived.key, Recipe::Derive(derived.clone())),
            _ => return Place::Scratch(self.scratch.add(bytes, id..=self.last_readers[id])),
        };
        Place::Weight(*self.weights.entry(key).or_insert_with(|| {
            self.plan.weights.push(Weight { key, bytes, recipe });
            self.plan.weights.len() - 1
        }))
    }

    /// Runs a launch in as many dispatches as the grid's limits and the watchdog ask for.
    fn dispatch(&mut self, launch: &Launch, job: Job, scratch: &[(Target, usize)]) {
        let place = |target: &Target| match *target {
            Target::Node(id) => self.places[id].expect("a node is placed before it is read"),
            Target::Partials | Target::Rounded | Target::Groups => {
                Place::Scratch(scratch.iter().find(|own| own.0 == *target).expect("the kernel asked for room").1)
            }
            Target::State(index, piece) => Place::State { index, piece },
        };
        let places: Vec<Place> =
            launch.targets.iter().map(place).chain(launch.shader.reports.then_some(Place::Status)).collect();
        self.plan.has_status |= launch.shader.reports;
        let side = self.capabilities.workgroups_per_axis;
        let work_per_group = launch.work.div_ceil(launch.groups as u64).max(LEAST_WORK);
        let most = (MOST_WORK / work_per_group).clamp(1, side as u64 * side as u64).min(launch.groups as u64) as usize;
        // All of a launch must be done before any of it is repeated.
        let (rounds, repeats) = if most < launch.groups { (launch.repeats, 1) } else { (1, launch.repeats) };
        for first in (0..rounds).flat_map(|_| (0..launch.groups).step_by(most)) {
            let groups = first..launch.groups.min(first + most);
            let height = groups.len().div_ceil(side);
            let width = groups.len().div_ceil(height);
            let share = |total: u64| (total as f64 * groups.len() as f64 / (rounds * launch.groups) as f64) as u64;
            let (grid, bound_bytes, uniforms) = match &launch.exact {
                Some(Exact { grid, bytes }) => (*grid, bytes.clone(), launch.uniforms.clone()),
                None => {
                    let uniforms = launch.uniforms_for(groups.clone(), width, self.reports_left);
                    ([width as u32, height as u32, 1], Vec::new(), uniforms)
                }
            };
            self.plan.dispatches.push(Dispatch {
                name: launch.name.clone(),
                shader: launch.shader.clone(),
                places: places.clone(),
                bound_bytes,
                grid,
                repeats,
                work: work_per_group * groups.len() as u64,
                uniforms,
                summary: launch.summary.clone(),
                job,
                turn: Turn { wave: self.plan.dispatches.len(), follows: false },
                awaited: Vec::new(),
                decision: None,
                flops: share(launch.flops),
                bytes: share(launch.bytes),
            });
        }
    }

    fn finish(mut self) -> Plan {
        // After every node, so that all of them read each state as the run found it.
        for (number, &Assignment { state: index, piece, ref value }) in self.schedule.assignments.iter().enumerate() {
            if self.places[value.node] != Some(Place::State { index, piece }) && value.layout.len() > 0 {
                let mut copy =
                    Launch { name: "assign".into(), ..map::copy(&self.site(value.node, Destination::Own), value) };
                *copy.targets.last_mut().expect("the output is bound last") = Target::State(index, piece);
                self.dispatch(&copy, Job::Assign(number), &[]);
            }
        }
        // A browser places its own barriers.
        if cfg!(not(target_family = "wasm")) {
            waves::arrange(&mut self.plan.dispatches, &mut self.scratch);
        }
        let (sizes, moved) = self.scratch.assign();
        let bound = self.plan.dispatches.iter_mut().flat_map(|dispatch| &mut dispatch.places);
        for place in bound.chain(self.places.iter_mut().flatten()) {
            if let Place::Scratch(slot) = place {
                *slot = moved[*slot];
            }
        }
        Plan { scratch: sizes, places: self.places, errors: self.errors.into_iter().rev().collect(), ..self.plan }
    }
}
