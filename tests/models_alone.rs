//! Compiles `src/models` outside the crate, where it can reach only the public API. `scripts/lint` checks this file.

#![allow(dead_code, unused_imports, reason = "nothing here calls it")]
#![allow(clippy::wrong_self_convention, clippy::enum_variant_names, reason = "in the crate, these names are public")]

#[path = "../src/models/mod.rs"]
mod models;

use tilewright::*;

fn main() {}
