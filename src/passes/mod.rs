//! Graph to graph, one file a pass.

mod chains;
mod epilogues;
mod fold;
mod hoist;
mod long_rows;
mod prune;
mod results;
mod split;

use crate::capabilities::Capabilities;
use crate::error::Result;
use crate::graph::Program;

type Run = fn(&mut Program, &Capabilities) -> Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub name: &'static str,
    /// Whether it only saves time, so that without it the results differ only in their rounding.
    #[cfg_attr(not(test), allow(dead_code))]
    pub optional: bool,
    run: Run,
}

/// Every pass, in order.
pub(crate) const PASSES: [Pass; 7] = [
    Pass { name: "fold", optional: true, run: fold::run },
    Pass { name: "long rows", optional: false, run: long_rows::run },
    Pass { name: "split", optional: false, run: split::run },
    Pass { name: "hoist", optional: true, run: hoist::run },
    Pass { name: "results", optional: false, run: results::run },
    Pass { name: "chains", optional: true, run: chains::run },
    Pass { name: "epilogues", optional: true, run: epilogues::run },
];

/// Runs `passes`. None of them sees dead code, and none has to remove what it makes dead.
pub(crate) fn run(program: &mut Program, passes: &[Pass], capabilities: &Capabilities) -> Result<()> {
    prune::run(program);
    for pass in passes {
        (pass.run)(program, capabilities)?;
        prune::run(program);
        log::trace!("{} nodes after the {} pass", program.nodes.len(), pass.name);
    }
    Ok(())
}

/// The passes for a derived weight's own program, which would otherwise hoist itself for ever.
pub(crate) fn for_derived(passes: &[Pass]) -> Vec<Pass> {
    passes.iter().copied().filter(|pass| pass.name != "hoist").collect()
}
