//! Weights that stay packed: each format through each kind of load.

use super::*;
use crate::DType::F16;
use crate::Format::{BF16, *};
use crate::Precision;
use crate::tensor::Levels;

pub(in crate::tests) const FORMATS: [Format; 34] = [
    Format::F16,
    BF16,
    F8_E4M3,
    F8_E5M2,
    F8_Scaled,
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q2_K,
    Q3_K,
    Q4_K,
    Q5_K,
    Q6_K,
    IQ4_NL,
    MXFP4,
    NVFP4,
    IQ4_XS,
    IQ3_S,
    IQ3_XXS,
    IQ2_S,
    IQ2_XS,
    IQ2_XXS,
    IQ1_S,
    IQ1_M,
    TQ1_0,
    TQ2_0,
    blockwise(Levels::Integers(4), 32, [2, 0]),
    blockwise(Levels::Integers(4), 16, [4, 1]),
    blockwise(Levels::Integers(2), 128, [2, 4]),
    blockwise(Levels::Integers(8), 64, [4, 1]),
    blockwise(Levels::Nf4, 64, [4, 0]),
    blockwise(Levels::Fp4, 16, [2, 0]),
];

const fn blockwise(levels: Levels, len: u16, [scale_bytes, zero_bytes]: [u8; 2]) -> Format {
    Blockwise(crate::Blockwise { levels, len, scale_bytes, zero_bytes })
}

fn linear(dtype: DType, format: Format, [m, k, n]: [usize; 3]) -> Case {
    case(format!("{dtype} by {format}, {m}x{k}x{n}"), [random(dtype, [m, k]), packed(format, [n, k])], |x| {
        x[0].matmul(x[1].transpose(0, 1))
    })
}

/// A k that is an odd number of blocks, and no multiple of a tile if the blocks allow.
fn ragged_k(format: Format) -> usize {
    format.block_len().max(32) * 3
}

/// What does not depend on the format, for one with small blocks and one with large.
fn layouts(dtype: DType) -> Vec<Case> {
    let of = |format: Format| {
        let k = ragged_k(format);
        [
            linear(dtype, format, [3, k, 3]),
            linear(dtype, format, [3, k, 131]),
            linear(dtype, format, [70, k, 1]),
            linear(dtype, format, [2, 4352, 17]),
            linear(dtype, format, [130, 256, 260]),
            linear(dtype, format, [9, 2304, 12]),
            case(format!("{format} on the left"), [packed(format, [37, k]), random(dtype, [k, 24])], |x| {
                x[0].matmul(x[1])
            }),
            case(format!("{format} by a vector"), [packed(format, [37, k]), random(dtype, [k])], |x| x[0].matmul(x[1])),
            case(format!("{format} across k"), [random(dtype, [9, 33]), packed(format, [33, k])], |x| {
                x[0].matmul(x[1])
            }),
            case(format!("one row, {format} across k"), [random(dtype, [33]), packed(format, [33, k])], |x| {
                x[0].matmul(x[1])
            }),
            case(format!("{format} cut inside its blocks"), [random(dtype, [9, 33]), packed(format, [20, k])], |x| {
                x[0].matmul(x[1].slice(1, 7..40).transpose(0, 1))
            }),
        ]
    };
    [Q8_0, Q6_K].into_iter().flat_map(of).collect()
}

pub(in crate::tests) fn packed_weights() -> Vec<Case> {
    let mut cases = layouts(F32);
    for format in FORMATS {
        let k = ragged_k(format);
        cases.extend([
            linear(F32, format, [1, k, 129]),
            case(format!("rows of {format}"), [packed(format, [70, k]), indices(I32, &[9], 70.0)], |x| {
                x[0].gather(0, x[1])
            })
            .down_to(1.0),
        ]);
    }
    cases.extend([F8_E4M3, Q4_1, Q3_K].map(|format| linear(F32, format, [33, ragged_k(format), 65])));
    cases.extend([
        linear(F32, F8_E5M2, [1, 33, 7]),
        linear(F32, F8_E4M3, [4, 1040, 37]),
        case("a batch of a few rows", [floats([96, 2, 3]), packed(Q4_1, [2, 130, 96])], |x| {
            x[0].permute([1, 2, 0]).matmul(x[1].transpose(1, 2))
        }),
        linear(F32, Q4_K, [1, 2560, 53]),
        case("a table past one binding", [packed(Q4_0, [700, 96]), indices(I32, &[40], 700.0), floats([1, 96])], |x| {
            (x[0].gather(0, x[1]) * x[2]).sum(0).matmul(x[0].transpose(0, 1))
        }),
        case("a codebook in each piece", [packed(IQ2_S, [200, 512]), floats([512])], |x| x[0].matmul(x[1])),
        case("a row past one binding", [packed(Q5_K, [2, 40960]), floats([1])], |x| (x[0] * x[1]).sum(1)),
        case("scaled and transposed", [packed(Q5_0, [9, 32]), floats([32, 9])], |x| x[0].transpose(0, 1) * x[1]),
        case(
            "siblings, scaled",
            [floats([1, 64]), packed(Q4_0, [72, 64]), packed(Q4_0, [72, 64]), floats([72]).weight()],
            |x| x[0].matmul(x[1].transpose(0, 1)) * x[3] + x[0].matmul(x[2].transpose(0, 1)),
        ),
    ]);
    cases
}

/// These reach tensor cores.
pub(in crate::tests) fn packed_f16() -> Vec<Case> {
    let each = FORMATS.map(|format| linear(F16, format, [33, ragged_k(format), 65]));
    layouts(F16).into_iter().chain(each).collect()
}

/// In half precision, with rows that neither 8 bits nor an f16 rounds: sixteenths, and 127 of them in each 16 elements.
pub(super) fn unrounded(format: Format, [m, k, n]: [usize; 3]) -> Case {
    let mut rng = fastrand::Rng::with_seed(3);
    let level = |at: usize| if at % 16 == 5 { 127.0 } else { f64::from(rng.i8(-127..)) };
    let rows =
        (0..m * k).map(level).enumerate().map(|(at, level)| Scalar::Float(level / f64::from(16 << (at / 32 % 3))));
    Case::with_outputs(
        format!("whole bytes by {format}, {m}x{k}x{n}"),
        [listed(F32, rows), packed(format, [n, k])],
        move |g, x| {
            g.set_precision(Precision::F16);
            vec![x[0].reshape([m, k]).matmul(x[1].transpose(0, 1))]
        },
    )
}

/// On integer dot products. Tensor cores take those of many rows, and round the weight.
pub(in crate::tests) fn packed_integer() -> Vec<Case> {
    let formats = || FORMATS.into_iter().filter(|format| format.has_integer_codes());
    let of_many = |format, sizes| unrounded(format, sizes).within_on_tensor_cores(3e-3);
    let mut cases = Vec::from_iter(formats().map(|format| unrounded(format, [1, ragged_k(format), 21])));
    cases.extend(formats().map(|format| of_many(format, [33, ragged_k(format), 65])));
    cases.extend([
        unrounded(Q4_K, [1, 2304, 20]),
        unrounded(Q6_K, [1, 2816, 28]),
        unrounded(Q8_0, [1, 96, 36]),
        unrounded(Q6_K, [3, 1280, 37]),
        unrounded(Q4_0, [1, 16_416, 17]).within(3e-5),
        of_many(Q4_K, [130, 256, 72]),
        of_many(Q8_0, [9, 2080, 12]),
    ]);
    let in_half = |name: &str, rows, weight, build: for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>| {
        Case::with_outputs(name, [rows, weight], move |g, x| {
            g.set_precision(Precision::F16);
            vec![build(x[0], x[1].transpose(0, 1))]
        })
    };
    cases.extend([
        in_half("16 bits of a normed row", floats([1, 2304]), packed(Q4_K, [24, 2304]), |x, w| {
            (x.rms_norm(0.1) * x.graph().arange(2304).cast(F32).cos()).matmul(w)
        })
        .within(3e-4),
        in_half("16 bits of a few normed rows", floats([3, 2304]), packed(Q4_K, [24, 2304]), |x, w| {
            (x.rms_norm(0.1) * x.graph().arange(2304).cast(F32).cos()).matmul(w)
        })
        .within(3e-4),
        in_half("8 bits of transposed rows", floats([96, 2, 7]), packed(Q5_1, [40, 96]), |x, w| {
            x.permute([1, 2, 0]).matmul(w)
        })
        .within(3e-2),
        in_half("a NaN and zeros", floats([6, 64]), packed(Q8_0, [20, 64]), |x, w| {
            let places = x.graph().arange(6 * 64).reshape([6, 64]);
            let x = places.equal(70).select(f32::NAN, places.less(64).select(0.0, x));
            x.graph().concat(0, [x.matmul(w), x.slice(0, ..3).matmul(w)])
        })
        .within(3e-2),
    ]);
    cases
}
