//! Matmuls whose rows pick their matrices, and a router's choice of those.

use super::*;
use crate::Precision;

/// `[tokens, picks, matrices, k, n]`. Each matrix lies as a linear layer's weight does.
fn picked(dtype: DType, sizes @ [tokens, picks, count, k, n]: [usize; 5], format: Option<Format>) -> Case {
    let matrices = format.map_or(random(dtype, [count, n, k]).weight(), |format| packed(format, [count, n, k]));
    let arguments = [random(dtype, [tokens, 1, k]), matrices, indices(I32, &[tokens, picks], count as f64)];
    case(format!("{dtype} by {format:?}, {sizes:?}"), arguments, |x| x[0].gather_matmul(x[1].transpose(1, 2), x[2]))
}

/// A norm, a gate and a weighted sum around two of them.
fn mixture(tokens: usize, precision: Precision) -> Case {
    let matrices = [packed(Format::Q4_K, [6, 64, 256]), packed(Format::Q8_0, [6, 40, 32])];
    let [x, gain, scores] = [floats([tokens, 256]), floats([256]).weight(), floats([tokens, 6])];
    let name = format!("a mixture of {tokens} tokens in {precision:?}");
    let case = Case::with_outputs(name, [[x, gain, scores].as_slice(), &matrices].concat(), move |g, x| {
        g.set_precision(precision);
        let (weights, picks) = x[2].top_k(1, 2);
        let both = (x[0].rms_norm(0.1) * x[1]).unsqueeze(1).gather_matmul(x[3].transpose(1, 2), picks);
        let gated = both.step_by(2, 2).tanh() * both.slice(2, 1..).step_by(2, 2);
        vec![(gated.gather_matmul(x[4].transpose(1, 2), picks) * weights.unsqueeze(2)).sum(1)]
    });
    // Many rows may be rounded to 8 bits, twice over, and the gate magnifies that.
    case.within(if precision == Precision::F32 {
        1e-4
    } else if tokens == 1 {
        1e-2
    } else {
        0.25
    })
}

pub(in crate::tests) fn experts() -> Vec<Case> {
    let mut cases = vec![
        picked(F32, [1, 3, 8, 33, 7], None),
        picked(F32, [1, 1, 1, 64, 8], None),
        picked(F32, [70, 2, 5, 33, 67], None),
        picked(F32, [9, 4, 30, 24, 3], None),
        picked(F32, [150, 3, 300, 8, 8], None),
        picked(F32, [1100, 1, 1030, 4, 2], None),
        picked(F32, [6, 2, 2, 2100, 12], None),
        picked(F16, [2, 2, 8, 72, 40], None),
        picked(F16, [70, 2, 5, 72, 40], None),
        picked(F32, [1, 4, 9, 768, 37], Some(Format::Q4_K)),
        picked(F32, [1, 2, 3, 96, 36], Some(Format::MXFP4)),
        picked(F16, [45, 2, 7, 768, 36], Some(Format::Q6_K)),
        picked(F32, [45, 2, 7, 96, 70], Some(Format::Q4_0)),
        case("all rows pick one", [floats([200, 12]), floats([4, 12, 9]), indices(I64, &[1], 4.0)], |x| {
            x[0].gather_matmul(x[1], x[2]) + 1.0
        }),
        case("transposed rows", [floats([12, 40]), floats([3, 12, 8]), indices(U32, &[40], 3.0)], |x| {
            x[0].transpose(0, 1).gather_matmul(x[1], x[2]).transpose(0, 1).relu()
        }),
        case("one row, and an empty k", [floats([0]), floats([2, 0, 3]), indices(I32, &[], 2.0)], |x| {
            x[0].gather_matmul(x[1], x[2])
        }),
        case("one row, and one index", [floats([5]), floats([2, 5, 3]), indices(I32, &[], 2.0)], |x| {
            x[0].gather_matmul(x[1], x[2])
        }),
    ];
    cases.extend(
        [1, 23].into_iter().flat_map(|tokens| [Precision::F32, Precision::F16].map(|own| mixture(tokens, own))),
    );
    for (shape, axis, k) in [([1, 128], 1, 8), ([70, 100], 1, 1), ([3, 256], 1, 255), ([5, 300], 0, 2)] {
        cases.push(Case::with_outputs(format!("top {k} of {shape:?}"), [floats(shape)], move |_, x| {
            let (largest, smallest) = ((x[0] * 4.0).round().top_k(axis, k), x[0].first_k(axis, k, false));
            vec![largest.0, largest.1, smallest.0, smallest.1]
        }));
    }
    cases
}
