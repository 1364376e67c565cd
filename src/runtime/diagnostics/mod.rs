//! Runs a session a dispatch at a time, to see where its time goes or where it goes wrong.

mod check;
mod compare;
mod peaks;
mod profile;

pub use check::{Check, Mismatch};
pub use peaks::{Bound, Peaks};
pub use profile::{DispatchProfile, HostTransfer, Profile};
