//! The dtypes that WGSL lacks, and the functions that it has only roughly.

use super::*;

pub(in crate::tests) fn narrow() -> Vec<Case> {
    let wide = || floats([3000]).between(-80.0, 80.0);
    let mut cases = vec![
        Case::with_outputs("division and remainder are exact", [wide(), floats([3000])], |_, x| {
            vec![x[0] / x[1], x[0] % x[1]]
        })
        .exact(),
        case("the remainder of a large quotient", [exactly(&[1e30, -3e38, 16777215.0, 1e-30]), floats([9, 1])], |x| {
            x[0] % x[1]
        })
        .exact(),
        Case::with_outputs("far angles", [wide(), exactly(&[1.0, 1e3, 1e9, 1e30, 1e-9])], |_, x| {
            let angles = x[0].unsqueeze(1) * x[1];
            vec![angles.sin(), angles.cos(), angles]
        })
        .down_to(1e-3),
        Case::with_outputs("near zero", [floats([500]).between(-0.999, 3.0), exactly(&[1.0, 1e-3, 1e-20])], |_, x| {
            let x = x[0].unsqueeze(1) * x[1];
            vec![x.expm1(), x.log1p(), x.atan(), x]
        })
        .down_to(1e-30),
        case("a nearly certain class of many", [exactly(&[&[30.0][..], &[0.0; 17_000]].concat())], |x| {
            x[0].log_softmax(0).slice(0, ..2)
        })
        .down_to(0.0),
        case("a nearly certain class", [exactly(&[0.0, -20.0, -25.0])], |x| x[0].log_softmax(0) * 1e9).down_to(1e-30),
        case("the bits of floats", [floats([50])], |x| (x[0].reinterpret(U32) ^ 1).reinterpret(F32)).exact(),
        case("bf16 matmul", [random(BF16, [9, 40]), random(BF16, [40, 12]).weight()], |x| x[0].matmul(x[1])),
        Case::with_outputs("narrow casts", [edges(F32), wide(), edges(I64)], |_, x| {
            x.iter().flat_map(|x| [I8, U8, BF16].map(|dtype| x.cast(dtype).cast(F32))).collect()
        })
        .exact(),
    ];
    for dtype in [BF16, I8, U8] {
        for len in [7, 8] {
            cases.push(
                case(format!("{len} {dtype}"), [random(dtype, [len]), random(dtype, [len]).weight()], |x| x[0] * x[1])
                    .exact(),
            );
        }
        cases.push(case(format!("{dtype} sums"), [random(dtype, [3, 90])], |x| x[0].sum(1)));
    }
    for dtype in [I8, U8, I32, U32, I64] {
        let counts = listed(dtype, [0, 1, 7, 8, 31, 32, 33, 63, 64, -1].map(Scalar::Int));
        cases.push(Case::with_outputs(format!("{dtype} bits"), [edges(dtype), counts], |_, x| {
            let (a, b) = (x[0].unsqueeze(1), x[0]);
            vec![a << x[1], a >> x[1], a & b, a | b, a ^ b, a % b, (a + b) / b]
        }));
    }
    cases
}
