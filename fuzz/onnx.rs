//! Reads an ONNX file, traces it and plans it. Any error will do, but no panic, hang or huge allocation.

#![no_main]

#[path = "../tests/api/mutation.rs"]
mod mutation;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use tilewright::OnnxModel;

fuzz_target!(|bytes: &[u8]| {
    _ = OnnxModel::from_bytes(bytes.to_vec()).and_then(|model| model.validate());
});

fuzz_mutator!(|bytes: &mut [u8], len: usize, most: usize, seed: u32| {
    let changed = mutation::mutate(&bytes[..len], &mut fastrand::Rng::with_seed(seed.into()));
    if seed.is_multiple_of(4) || changed.len() > most {
        return fuzzer_mutate(bytes, len, most);
    }
    bytes[..changed.len()].copy_from_slice(&changed);
    changed.len()
});
