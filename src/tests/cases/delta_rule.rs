//! The gated delta rule.

use super::*;
use crate::ir::DeltaRule;

/// `[key heads, heads for each, tokens, key_dim, value_dim]`. Queries, keys and values are parts of each token's row.
fn layer(dtype: DType, sizes @ [groups, sharers, tokens, key_dim, value_dim]: [usize; 5], least_decay: f64) -> Case {
    let (keys, gates) = (groups * key_dim, [groups, sharers, tokens]);
    let arguments = [
        random(dtype, [tokens, 2 * keys + groups * sharers * value_dim]),
        floats(gates).between(least_decay, 1.0),
        floats(gates).between(0.0, 1.0),
        floats([groups, sharers, key_dim, value_dim]),
    ];
    Case::with_outputs(format!("{dtype} {sizes:?}"), arguments, move |_, x| {
        let heads = |first: usize, sharers: usize, size: usize| {
            let own = x[0].slice(1, first..first + groups * sharers * size);
            own.reshape([tokens, groups, sharers, size]).permute([1, 2, 0, 3])
        };
        let (keys, values) = (heads(keys, 1, key_dim), heads(2 * keys, sharers, value_dim));
        <[_; 2]>::from(heads(0, 1, key_dim).gated_delta_rule(keys, values, x[1], x[2], x[3])).into()
    })
}

pub(in crate::tests) fn delta_rule() -> Vec<Case> {
    let unnormed = |(tokens, recalls): (usize, bool)| {
        let [rows, gate] = [floats([2, tokens, 12]).between(-0.4, 0.4), floats([2, tokens]).between(0.5, 1.0)];
        let arguments = [rows.clone(), rows.clone(), rows, gate.clone(), gate, floats([2, 12, 12])];
        Case::with_outputs(format!("{tokens} keys of any length, recalled: {recalls}"), arguments, move |_, x| {
            <[_; 2]>::from(DeltaRule { normalizes: false, recalls }.of(x.try_into().unwrap())).into()
        })
    };
    vec![
        unnormed((1, false)),
        unnormed((21, false)),
        unnormed((21, true)),
        layer(F32, [2, 2, 1, 32, 24], 0.0),
        layer(F32, [1, 3, 1, 7, 5], 0.0),
        layer(F32, [1, 1, 1, 256, 12], 0.5),
        layer(F32, [2, 2, 37, 32, 24], 0.9),
        layer(F32, [1, 3, 16, 7, 5], 0.0),
        layer(F16, [1, 1, 2, 128, 20], 0.5),
        layer(F32, [1, 1, 33, 132, 12], 0.99).large(),
        layer(F32, [1, 1, 2100, 4, 4], 0.9).large(),
        Case::with_outputs("equal keys, and decays of zero", [floats([8]), floats([40, 8]), floats([40])], |_, x| {
            let (keys, decay) = (x[0].broadcast_to([40, 8]), x[2].greater(-1.5).cast(F32));
            <[_; 2]>::from(x[1].gated_delta_rule(keys, x[1], decay, x[2] * 0.0 + 1.0, x[1].slice(0, ..8))).into()
        }),
    ]
}
