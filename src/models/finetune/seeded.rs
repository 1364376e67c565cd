//! Random choices that are a function of a seed, so that a run which is resumed makes the same ones.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Result, Tensor};

fn draws(seed: u64, purpose: &str) -> impl Fn(usize) -> u64 {
    let key = xxh3_64_with_seed(purpose.as_bytes(), seed);
    move |place| xxh3_64_with_seed(&(place as u64).to_le_bytes(), key)
}

pub(super) fn shuffled(mut items: Vec<usize>, seed: u64, purpose: &str) -> Vec<usize> {
    let draw = draws(seed, purpose);
    items.sort_by_cached_key(|&item| draw(item));
    items
}

/// A linear layer's weight as PyTorch starts it.
pub(super) fn matrix([outputs, inputs]: [usize; 2], seed: u64, name: &str) -> Result<Tensor> {
    let (draw, bound) = (draws(seed, name), (inputs as f32).sqrt().recip());
    let values = (0..outputs * inputs).map(|place| draw(place) as i32 as f32 / i32::MAX as f32 * bound);
    Tensor::new([outputs, inputs], Vec::from_iter(values))
}
