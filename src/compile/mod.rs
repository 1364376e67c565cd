//! From a schedule to a plan: the passes, and then a buffer for each array.

pub(crate) mod passes;
mod plan;

pub(crate) use passes::{PASSES, Pass};
pub(crate) use plan::{Dispatch, Job, MOST_WORK, Place, Recipe, Transfer, Turn, Weight, plan};
pub use plan::{DispatchInfo, Plan};
