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
}

impl Stage {
    /// The input that is the stage's only output, if it does nothing else.
    pub(super) fn passes_on(&self) -> Option<String> {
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
