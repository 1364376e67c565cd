//! The measure of a benchmark's error.

use tilewright::{DType, Tensor};

use crate::Result;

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

/// The root mean square of the errors, over that of what is expected.
pub fn typical_error(got: &[f64], expected: &[f64]) -> f64 {
    let missed: f64 = got.iter().zip(expected).map(|(got, expected)| (got - expected).powi(2)).sum();
    (missed / expected.iter().map(|x| x * x).sum::<f64>()).sqrt()
}

/// A NaN is the worst of all.
pub fn worst(errors: impl Iterator<Item = f64>) -> f64 {
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}
