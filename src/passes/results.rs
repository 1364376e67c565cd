//! Gives each output and assignment a node of its own, so that it can have a buffer of its own.

use std::collections::HashSet;

use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::graph::{Operand, Program};

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    let mut taken = HashSet::new();
    let mut results: Vec<Operand> = program.results().cloned().collect();
    for result in &mut results {
        let node = &program.nodes[result.node];
        if !(node.is_computed() && program.is_whole(result) && taken.insert(result.node)) {
            *result = program.copy(result, node.origin);
        }
    }
    program.results_mut().zip(results).for_each(|(old, new)| *old = new);
    Ok(())
}
