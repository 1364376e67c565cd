//! Schedule to schedule, one file a pass.

mod attention;
mod chains;
mod epilogues;
mod fold;
mod gelu;
mod half_precision;
mod integer_dots;
mod long_rows;
mod norms;
mod packed_bytes;
mod pattern;
mod plain_inputs;
mod precompute;
mod prelude;
mod prologues;
mod prune;
mod repeats;
mod results;
mod scales;
mod siblings;
pub(crate) mod sparse;
mod split;
mod sums;
mod through_f32;
mod unroll;

use crate::error::Result;
use crate::kernels::{Capabilities, Schedule};

type Run = fn(&mut Schedule, &Capabilities) -> Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub name: &'static str,
    /// Whether it only saves time, so that without it the results differ only in their rounding.
    #[cfg_attr(not(test), allow(dead_code))]
    pub optional: bool,
    run: Run,
}

/// Every pass, in order.
pub(crate) const PASSES: [Pass; 22] = [
    Pass { name: "unroll", optional: false, run: unroll::run },
    Pass { name: "fold", optional: true, run: fold::run },
    Pass { name: "norms", optional: true, run: norms::run },
    Pass { name: "gelu", optional: true, run: gelu::run },
    Pass { name: "attention", optional: true, run: attention::run },
    Pass { name: "scales", optional: true, run: scales::run },
    Pass { name: "siblings", optional: true, run: siblings::run },
    Pass { name: "fold again", optional: true, run: fold::run },
    Pass { name: "through f32", optional: false, run: through_f32::run },
    Pass { name: "half precision", optional: false, run: half_precision::run },
    Pass { name: "long rows", optional: false, run: long_rows::run },
    Pass { name: "split", optional: false, run: split::run },
    Pass { name: "plain inputs", optional: false, run: plain_inputs::run },
    Pass { name: "precompute", optional: true, run: precompute::run },
    Pass { name: "prologues", optional: true, run: prologues::run },
    Pass { name: "integer dots", optional: false, run: integer_dots::run },
    Pass { name: "results", optional: false, run: results::run },
    Pass { name: "chains", optional: true, run: chains::run },
    Pass { name: "epilogues", optional: true, run: epilogues::run },
    Pass { name: "sums", optional: true, run: sums::run },
    Pass { name: "repeats", optional: true, run: repeats::run },
    Pass { name: "packed bytes", optional: false, run: packed_bytes::run },
];

/// Runs `passes`. None of them sees dead code, and none has to remove what it makes dead.
pub(crate) fn run(schedule: &mut Schedule, passes: &[Pass], capabilities: &Capabilities) -> Result<()> {
    prune::run(schedule);
    for pass in passes {
        (pass.run)(schedule, capabilities)?;
        prune::run(schedule);
        log::trace!("{} nodes after the {} pass", schedule.nodes.len(), pass.name);
    }
    Ok(())
}

/// The passes for a derived weight's own schedule, which would otherwise precompute itself for ever.
pub(crate) fn for_derived(passes: &[Pass]) -> Vec<Pass> {
    passes.iter().copied().filter(|pass| pass.name != "precompute").collect()
}
