//! Tests that need the crate's insides: the reference, the passes, and made-up capabilities.
//! Those of the public API and the command are in `tests/`.

mod cases;
mod devices;
mod faults;
mod harness;
mod kernels;
mod layouts;
mod plans;
mod random_graphs;
mod shaders;
