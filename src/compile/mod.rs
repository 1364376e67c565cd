//! From a logical graph to a plan: lowering, passes over the schedule, and memory.

pub(crate) mod passes;
pub(crate) mod plan;
