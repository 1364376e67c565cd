//! Random numbers, by their definitions.

use std::f64::consts::TAU;

use super::Function;
use crate::tensor::Scalar;

pub(super) fn draw(function: Function, [place, start, step, key]: [i64; 4]) -> Scalar {
    let halves = |x: i64| [x as u32, (x >> 32) as u32];
    let ([low, high], [step_low, step_high]) = (halves(start), halves(step));
    let words = philox([low.wrapping_add(place as u32 / 4), high, step_low, step_high], halves(key));
    let (own, share) = (place as usize % 4, |word: u32| f64::from(word) * 0.5_f64.powi(32));
    match function {
        Function::Philox => Scalar::Int(words[own].into()),
        Function::Uniform => Scalar::Float(share(words[own] & !0xff)),
        _ => {
            let radius = (-2.0 * (share(words[own & 2]) + 0.5_f64.powi(33)).ln()).sqrt();
            let angle = TAU * share(words[own | 1]);
            Scalar::Float(radius * if own % 2 == 0 { angle.cos() } else { angle.sin() })
        }
    }
}

fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (0xd251_1f53 * u64::from(words[0]), 0xcd9e_8d57 * u64::from(words[2]));
        words = [(b >> 32) as u32 ^ words[1] ^ key[0], b as u32, (a >> 32) as u32 ^ words[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}
