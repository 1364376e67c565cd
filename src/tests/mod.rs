//! Tests that need the crate's insides: the reference, the passes, and made-up capabilities.
//! Those of the public API and the command are in `tests/`.

// A browser runs only the table of cases.
#![cfg_attr(target_family = "wasm", allow(dead_code, unused_imports))]

#[cfg(target_family = "wasm")]
mod browser;
mod cases;
pub(crate) mod devices;
#[cfg(not(target_family = "wasm"))]
mod faults;
#[cfg(not(target_family = "wasm"))]
mod features;
mod harness;
#[cfg(not(target_family = "wasm"))]
mod kernels;
#[cfg(all(feature = "llm", not(target_family = "wasm")))]
mod language;
#[cfg(not(target_family = "wasm"))]
mod layouts;
#[cfg(all(feature = "llm", feature = "hub", not(target_family = "wasm")))]
mod perplexity;
#[cfg(not(target_family = "wasm"))]
mod plans;
#[cfg(not(target_family = "wasm"))]
mod random_graphs;
#[cfg(not(target_family = "wasm"))]
mod rules;
#[cfg(not(target_family = "wasm"))]
mod shaders;
#[cfg(not(target_family = "wasm"))]
mod translations;
#[cfg(not(target_family = "wasm"))]
mod variants;
