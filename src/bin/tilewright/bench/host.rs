//! Data for benchmarks, and the measure of their errors.

use tilewright::{DType, Tensor};

use crate::Result;

/// Standard normal values, like the peers': a GPU's speed depends on its data.
pub fn normal(shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let draw = |_| (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos();
    let len =
        shape.iter().try_fold(1_usize, |len, &size| len.checked_mul(size)).filter(|&len| len <= i32::MAX as usize);
    Ok(Tensor::new(shape, (0..len.unwrap_or(0)).map(draw).collect::<Vec<f32>>())?)
}

pub fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(widen(tensor.cast(DType::F32).as_slice()?))
}

pub fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// The largest error, over the root mean square of what is expected.
pub fn relative_error(got: &[f64], expected: &[f64]) -> f64 {
    let scale = (expected.iter().map(|x| x * x).sum::<f64>() / expected.len() as f64).sqrt();
    worst(got.iter().zip(expected).map(|(got, expected)| (got - expected).abs())) / scale
}

/// A NaN is the worst of all.
pub fn worst(errors: impl Iterator<Item = f64>) -> f64 {
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}
