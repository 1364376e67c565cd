//! What kernels know of a device, as plain data, so that planning needs no adapter.

mod capabilities;
mod choices;
mod feature;
mod storage;

pub(crate) use capabilities::{Capabilities, Cooperative};
pub(crate) use choices::{Choices, Decision, rounded};
pub(crate) use feature::Feature;
pub(crate) use storage::{BUNDLE, Form, Storage};
