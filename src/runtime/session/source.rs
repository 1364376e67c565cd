//! Where a session's schedules come from.

use std::collections::HashSet;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::ir::Port;
use crate::kernels::{Op, Schedule};
use crate::tensor::Tensor;

/// From a run's inputs to its first stage, or from the answer of one stage to the next.
pub(crate) type Source = Arc<dyn Fn(&[Port], Option<Tensor>) -> Result<Stage> + Send + Sync>;

/// A part of a run. Most runs have only one.
pub(crate) struct Stage {
    pub schedule: Schedule,
    /// If there is a next stage, the schedule's first output is an answer that it waits for. The
    /// others stay on the device, as inputs of later stages.
    pub next: Option<Next>,
}

#[derive(Clone)]
pub(crate) struct Next {
    pub source: Source,
    /// The outputs of this and earlier stages that later ones read.
    pub needs: Arc<HashSet<String>>,
    /// Further inputs of later stages, such as a loop's counter. As constants, they would cost each trip a plan.
    pub handed: Vec<(String, Tensor)>,
}

/// What a run keeps of a stage that has a next one.
pub(super) struct Waiting {
    pub next: Next,
    /// The input that is the stage's only output, if it does nothing else.
    pub passes_on: Option<String>,
    /// The names that its inputs and outputs had, by the numbers that its plan calls them.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

impl Stage {
    /// If there is a next stage, the ports get numbers for names. So stages that do the same work have equal schedules.
    pub(super) fn take_waiting(&mut self) -> Option<Waiting> {
        let (next, passes_on) = (self.next.take()?, self.passes_on());
        self.schedule.drop_unread_inputs();
        let rename = |(number, port): (usize, &mut Port)| std::mem::replace(&mut port.name, number.to_string());
        let inputs = self.schedule.inputs.iter_mut().enumerate().map(rename).collect();
        let outputs = self.schedule.outputs.iter_mut().map(|own| &mut own.port).enumerate().map(rename).collect();
        Some(Waiting { next, passes_on, inputs, outputs })
    }

    fn passes_on(&self) -> Option<String> {
        let (schedule, [output]) = (&self.schedule, &self.schedule.outputs[..]) else { return None };
        match schedule.nodes[output.pieces[0].node].op {
            Op::Input { index, .. } if schedule.is_whole(&output.pieces[0]) => {
                Some(schedule.inputs[index].name.clone())
            }
            _ => None,
        }
    }
}

pub(crate) fn find<'a>(given: &'a [Port], name: &str) -> Result<&'a Port> {
    let missing = || {
        Error::input(name, format!("it is missing; the run was given {}", list(given.iter().map(|port| &port.name))))
    };
    given.iter().find(|port| port.name == name).ok_or_else(missing)
}

pub(crate) fn refuse_unknown<'a>(given: &[Port], declared: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    match given.iter().find(|port| !declared.clone().any(|name| *name == port.name)) {
        Some(unknown) => {
            Err(Error::input(&unknown.name, format!("the graph has no such input; it takes {}", list(declared))))
        }
        None => Ok(()),
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names: Vec<String> = names.map(|name| format!("{name:?}")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
