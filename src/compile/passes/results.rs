//! Gives each output and assignment a node of its own, so that it can have a buffer of its own.

use std::collections::HashSet;

use crate::error::Result;
use crate::graph::Program;
use crate::kernels::capabilities::Capabilities;

pub(super) fn run(program: &mut Program, _: &Capabilities) -> Result<()> {
    let mut taken = HashSet::new();
    program.change_results(|program, result| {
        let node = &program.nodes[result.node];
        if !(node.is_computed() && program.is_whole(result) && taken.insert(result.node)) {
            *result = program.copy(result, node.origin);
        }
    });
    Ok(())
}
