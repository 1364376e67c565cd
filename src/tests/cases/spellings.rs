//! Norms and GELU as exporters spell them, and near misses that must be left alone.

use super::*;

const LAYER_NORM: &str = "normalize layer_norm f32 [4, 6, 6]";
const RMS_NORM: &str = "normalize rms_norm f32 [4, 6, 6]";
const GELU: &str = "map f32 [4, 6, 6], gelu";
const GELU_TANH: &str = "map f32 [4, 6, 6], gelu_tanh";
const ROOT_TWO: f32 = std::f32::consts::SQRT_2;

fn mean(x: Value<'_>) -> Value<'_> {
    x.mean(-1).unsqueeze(-1)
}

/// Each with the one dispatch that it becomes, if it is recovered.
pub(in crate::tests) const SPELLINGS: [(&str, Unary); 12] = [
    (LAYER_NORM, |x| {
        let centred = x - mean(x);
        centred / (mean(centred.pow(2.0)) + 1e-2).sqrt()
    }),
    (LAYER_NORM, |x| (x - mean(x)) / (1e-2 + mean((x - mean(x)).pow(2.0))).sqrt()),
    (RMS_NORM, |x| x * (1.0 / (mean(x.pow(2.0)) + 1e-2).sqrt())),
    (RMS_NORM, |x| (mean(x * x) + 1e-2).rsqrt() * x),
    (GELU, |x| x * ((x / ROOT_TWO).erf() + 1.0) * 0.5),
    (GELU, |x| (0.5 * x) * (1.0 + (x * (1.0 / ROOT_TWO)).erf())),
    (GELU_TANH, |x| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x.pow(3.0))).tanh())),
    (GELU_TANH, |x| x * (0.5 * ((0.797_884_6 * (x * x * x * 0.044715 + x)).tanh() + 1.0))),
    ("", |x| x / (x.pow(2.0).mean(-1).unsqueeze(1) + 1e-2).sqrt()),
    ("", |x| x / (mean(x.transpose(1, 2).pow(2.0)) + 1e-2).sqrt()),
    ("", |x| (x - mean(x)) / (mean(x * x) + 1e-2).sqrt()),
    ("", |x| x * ((x.transpose(1, 2) / ROOT_TWO).erf() + 1.0) * 0.5),
];

pub(in crate::tests) fn spellings() -> Vec<Case> {
    let spelled = |(index, (_, spell)): (usize, (&str, Unary))| {
        case(format!("spelling {index}"), [floats([4, 6, 6])], move |x| spell(x[0]))
    };
    SPELLINGS.into_iter().enumerate().map(spelled).collect()
}
