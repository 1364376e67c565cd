//! Attention, as it is written and as exporters spell it.

use super::*;

/// `[batch, heads, kv_heads, queries, keys, head_dim, head_dim of the values]`.
fn plain(dtype: DType, sizes @ [batch, heads, kv_heads, m, n, head_dim, width]: [usize; 7], causal: bool) -> Case {
    let arguments = [[batch, heads, m, head_dim], [batch, kv_heads, n, head_dim], [batch, kv_heads, n, width]]
        .map(|shape| random(dtype, shape));
    case(format!("attention {dtype} {sizes:?}, causal: {causal}"), arguments, move |x| {
        x[0].attention(x[1], x[2], &Attention::default().causal(causal))
    })
}

pub(in crate::tests) fn attention() -> Vec<Case> {
    let three = |length| [floats([2, length, 8]), floats([2, length, 8]), floats([2, length, 8])];
    vec![
        plain(F32, [1, 2, 2, 65, 49, 32, 32], false),
        plain(F32, [2, 4, 2, 70, 97, 8, 12], true),
        plain(F32, [1, 3, 1, 1, 50, 64, 64], true),
        plain(F32, [1, 1, 1, 20, 7, 5, 3], true),
        plain(F32, [1, 1, 1, 33, 17, 128, 40], false),
        plain(F32, [1, 1, 1, 70, 481, 8, 8], true),
        plain(F32, [1, 1, 1, 5, 9, 256, 256], false),
        plain(F32, [1, 2, 1, 5, 9, 260, 8], true),
        plain(F32, [1, 1, 1, 600, 20, 8, 12], true),
        plain(F32, [1, 1, 1, 3, 0, 8, 12], false),
        plain(F32, [1, 1, 1, 2, 70_000, 4, 4], false),
        plain(F16, [1, 2, 2, 19, 35, 8, 12], true),
        case("more keys than one workgroup takes", [floats([1, 244]), floats([30_000, 1])], |x| {
            let keys = x[1].broadcast_to([30_000, 244]);
            (x[0].matmul(keys.transpose(0, 1)) * 0.1).softmax(-1).matmul(keys)
        })
        .large(),
        plain(F32, [1, 1, 1, 3, 9, 44, 8], false),
        plain(F32, [1, 1, 1, 5, 9, 44, 8], false),
        plain(F32, [1, 2, 1, 2, 130, 5, 3], true),
        plain(F32, [1, 1, 1, 5, 70_000, 4, 4], false).large(),
        case(
            "siblings of rank 0",
            [floats([4]), floats([4]).weight(), floats([4]).weight(), floats([2]).weight()],
            |x| {
                let parts = [1, 2].map(|n| (x[0].matmul(x[n]) + x[3].at(0, 1)).unsqueeze(0));
                x[0].graph().concat(0, parts)
            },
        ),
        case("transposed keys", [floats([9, 8]), floats([8, 40]), floats([40, 12])], |x| {
            x[0].attention(x[1].transpose(0, 1), x[2], &Attention::default().scale(30.0))
        }),
        case("padding", [&three(37)[..], &[floats([2, 1, 37])]].concat(), |x| {
            x[0].attention(x[1], x[2], &Attention::default().mask(x[3])).transpose(0, 1) + 1.0
        }),
        Case::with_outputs("a key that is NaN", three(37), |g, x| {
            let keys = g.arange(37).unsqueeze(1).equal(5).select(f32::NAN, x[1]);
            [x[0], x[0].slice(1, ..1)].map(|queries| queries.attention(keys, x[2], &Attention::default())).into()
        }),
        // Row 0 sees nothing, and row 1 only the last key.
        case("rows that are masked", three(70), |x| {
            let places = x[0].graph().arange(70);
            x[0].attention(x[1], x[2], &Attention::default().mask((places + places.unsqueeze(1)).greater(69)))
        }),
        case("spelled out", [&three(19)[..], &[random(Bool, [19, 19]), floats([2, 1, 19])]].concat(), |x| {
            let scores = (x[0] * 0.6).matmul(x[1].transpose(1, 2) * 0.6) / 2.0;
            let weights = (x[4] + x[3].select(scores, f32::MIN)).softmax(-1);
            weights.not_equal(weights).select(0.0, weights).matmul(x[2])
        }),
        case(
            "one tensor projected three times",
            [&[floats([2, 9, 72])], &vec![floats([72, 64]).weight(); 3][..], &[floats([64]).weight()]].concat(),
            |x| {
                let parts = [x[0].matmul(x[1]) + x[4], x[0].matmul(x[2]), x[4] + x[0].matmul(x[3])];
                let [q, k, v] = parts.map(|part| part.reshape([2, 9, 2, 32]).transpose(1, 2));
                (q.matmul(k.transpose(2, 3)) * 0.002).softmax(-1).matmul(v)
            },
        ),
    ]
}

/// On tensor cores, where there are any.
pub(in crate::tests) fn attention_f16() -> Vec<Case> {
    let three = |length| [(); 3].map(|()| random(F16, [2, length, 16]));
    vec![
        // Each tile of keys has far larger scores than the last, so the sums are rescaled each time.
        case("rising scores", three(150), |x| {
            let ramp = (x[0].graph().arange(150).cast(F32) * 0.25).cast(F16);
            x[0].attention(x[1], x[2], &Attention::default().mask(ramp)).transpose(0, 1) + 1.0
        }),
        Case::with_outputs("f32 inputs in half precision", three(40), |g, x| {
            // The values are f16's, so that the reference needs no rounding.
            let [q, k, v] = [0, 1, 2].map(|n| x[n].cast(F32));
            g.set_precision(crate::Precision::F16);
            vec![q.matmul(k.transpose(1, 2)).softmax(-1).matmul(v)]
        }),
        Case::with_outputs("a bias for each score", [&three(44)[..], &[random(F16, [44, 44])]].concat(), |_, x| {
            let biased = Attention::default().mask(x[3]);
            [biased, biased.window(30)].map(|options| x[0].attention(x[1], x[2], &options)).into()
        }),
        case("a mask of whole queries", [&three(37)[..], &[random(Bool, [37, 1])]].concat(), |x| {
            x[0].attention(x[1], x[2], &Attention::default().mask(x[3]))
        }),
        // Some tiles of keys lie wholly inside the window, and others on each of its edges.
        case("a wide window", [(); 3].map(|()| random(F16, [400, 16])), |x| {
            x[0].attention(x[1], x[2], &Attention::default().window(230))
        })
        .large(),
        plain(F16, [1, 1, 1, 20, 70, 16, 24], false),
        Case::with_outputs(
            "values past f16, in heads that no tensor core takes",
            [(); 3].map(|()| floats([9, 12])),
            |g, x| {
                g.set_precision(crate::Precision::F16);
                vec![x[0].attention(x[1], x[2] * 1e6, &Attention::default())]
            },
        ),
        plain(F16, [1, 2, 1, 130, 200, 128, 128], true).large(),
        plain(F16, [1, 4, 2, 130, 97, 64, 48], true).large(),
        plain(F16, [1, 1, 1, 17, 33, 128, 128], false).large(),
        plain(F16, [1, 1, 1, 9, 1100, 16, 16], false).large(),
        plain(F16, [1, 1, 1, 300, 20, 16, 16], true),
        Case::with_outputs("a key that is NaN", three(37), |g, x| {
            let keys = g.arange(37).unsqueeze(1).equal(5).select(f32::NAN, x[1]);
            vec![x[0].attention(keys, x[2], &Attention::default())]
        }),
        case("rows that are masked", three(70), |x| {
            let places = x[0].graph().arange(70);
            x[0].attention(x[1], x[2], &Attention::default().mask((places + places.unsqueeze(1)).greater(69)))
        }),
    ]
}
