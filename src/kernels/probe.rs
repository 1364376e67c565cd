//! Tiny kernels with known answers, which prove a feature before it is trusted.

use super::launch::cooperative;
use super::shader::Binding;
use super::{Capabilities, Feature, Launch, Storage, Template, template};
use crate::tensor::{DType, Scalar, Tensor};

const THREADS: usize = 256;

/// One workgroup, which must turn the input into exactly what is expected.
pub(crate) struct Probe {
    pub launch: Launch,
    pub input: Tensor,
    pub expected: Tensor,
}

impl Probe {
    /// The features that have one.
    pub const FEATURES: [Feature; 5] =
        [Feature::F16, Feature::Subgroups, Feature::Cooperative, Feature::IntegerDots, Feature::F16Arithmetic];

    /// None where the device lacks the feature.
    pub fn of(feature: Feature, device: &Capabilities) -> Option<Self> {
        let new = |template: Template, lanes, input: Tensor, expected| {
            let (mut launch, storage) =
                (Launch::new(template, String::new(), 1, 0, 0), Storage::of(input.dtype(), device));
            let binding = |(name, writes): (&str, bool)| Binding { name: name.into(), storage, lanes, writes };
            launch.shader.bindings = [("input", false), ("output", true)].map(binding).into();
            Self { launch, input, expected }
        };
        match (feature, device.cooperative) {
            (Feature::F16, _) if device.f16 => {
                // A device that is left to round also gets subnormal numbers, and some that overflow.
                let x = |at: usize| match at / 32 {
                    0 if device.rounds_to_f16 => at as f64 / 2_f64.powi(24),
                    1 if device.rounds_to_f16 => at as f64 * 1024.0,
                    _ => at as f64 + 1024.0,
                };
                let input = vector(DType::F16, THREADS, x);
                let expected = vector(DType::F16, THREADS, |at| x(at ^ 1) * -1.5);
                let mut probe = new(template!("probes/f16"), 1, input, expected);
                probe.launch.shader.rounds_to_f16 = device.rounds_to_f16;
                Some(probe)
            }
            (Feature::Subgroups, _) if device.subgroup > 1 => {
                let len = THREADS * device.subgroup.ilog2() as usize;
                let expected = vector(DType::F32, len, |at| ((at % THREADS) ^ (1 << (at / THREADS))) as f64);
                let mut probe =
                    new(template!("probes/subgroups"), 1, vector(DType::F32, THREADS, |at| at as f64), expected);
                probe.launch.shader.subgroup = Some(device.subgroup);
                Some(probe)
            }
            (Feature::Cooperative, Some(matrices)) => {
                // Whole numbers that f16 holds, whose sums only f32 does.
                let (size, x) = (matrices.size, |row: usize, column: usize| ((row * 37 + column * 11) % 101) as f64);
                let sum = |row, column| (0..size).map(|k| x(row, k) * (x(column, k) + x(k, column))).sum::<f64>();
                let input = vector(DType::F32, size * size, |at| x(at / size, at % size) / 2_f64.powi(24));
                let expected = vector(DType::F32, size * size, |at| sum(at / size, at % size) / 2_f64.powi(28));
                let mut probe = new(template!(native "probes/cooperative"), 4, input, expected);
                cooperative::pass_to(&mut probe.launch, matrices, 1);
                Some(probe)
            }
            (Feature::IntegerDots, _) if device.integer_dots => {
                let word = |at: usize| (at as u32).wrapping_mul(0x9e37_79b9) as i32;
                let bytes = |at| word(at).to_le_bytes().map(|byte| f64::from(byte as i8));
                let dot = |at: usize| bytes(at).iter().zip(bytes(at ^ 1)).map(|(a, b)| a * b).sum();
                let (input, expected) =
                    (vector(DType::I32, THREADS, |at| word(at).into()), vector(DType::I32, THREADS, dot));
                let mut probe = new(template!("probes/integer_dots"), 1, input, expected);
                probe.launch.shader.needs = Some(feature);
                Some(probe)
            }
            (Feature::F16Arithmetic, _) if device.f16_arithmetic => {
                let x = |at: usize| 2_f64.powi(at as i32 % 20 - 11);
                let sum = |at| if x(at) < 256.0 { 2.0 * x(at) * x(at) } else { -1.0 };
                let (input, expected) = (vector(DType::F32, THREADS, x), vector(DType::F32, THREADS, sum));
                let mut probe = new(template!("probes/f16_arithmetic"), 1, input, expected);
                probe.launch.shader.needs = Some(feature);
                Some(probe)
            }
            _ => None,
        }
    }
}

fn vector(dtype: DType, len: usize, element: impl Fn(usize) -> f64) -> Tensor {
    Tensor::from_scalars(dtype, &[len], (0..len).map(|at| Scalar::Float(element(at))))
}
