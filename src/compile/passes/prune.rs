//! Removes the nodes that no result depends on.

use crate::graph::Program;

pub(super) fn run(program: &mut Program) {
    let live = program.needed_by(program.results().map(|result| result.node));
    program.retain(&live);
}
