//! What a decoder fuses: norms before matmuls, pairs after them, stores into a cache, and attention over one.

use super::*;

fn position(dtype: DType, at: i64) -> Argument {
    listed(dtype, [Scalar::Int(at)])
}

fn pairs(x: Value<'_>) -> Value<'_> {
    x.reshape([x.dim(0), x.dim(1) / 2, 2])
}

/// Reads `x` and its neighbours.
fn mixed<'g>(x: Value<'g>, by: Value<'g>) -> Value<'g> {
    (pairs(x) * pairs(by) - pairs(x).step_by(2, -1)).reshape(x.shape())
}

fn gated(x: Value<'_>) -> Value<'_> {
    pairs(x).at(2, 0).silu() * pairs(x).at(2, 1)
}

fn products([m, k, n]: [usize; 3], weight: Argument) -> Case {
    let arguments = [floats([m, k]), floats([k]).weight(), weight, floats([1, n]), floats([n / 2])];
    Case::with_outputs(format!("a norm, then {m}x{k}x{n}"), arguments, |_, x| {
        let normed = x[0].rms_norm(0.1) * x[1];
        let product = || normed.matmul(x[2].transpose(0, 1));
        vec![mixed(product(), x[3]), gated(product()) + x[4]]
    })
}

/// `[heads, kv_heads, queries, keys, head_dim]`. The keys after the last query's are NaN.
fn cached(sizes @ [heads, kv_heads, m, n, head_dim]: [usize; 5], at: i64, window: Option<usize>) -> Case {
    let arguments = [floats([heads, m, head_dim]), floats([n, 2, kv_heads, head_dim]), position(I32, at)];
    let case = case(format!("attention {sizes:?} at {at}, window: {window:?}"), arguments, move |x| {
        let is_written = x[0].graph().arange(n).less(at + m as i64).along(0, 4);
        let cache =
            if head_dim > 256 && !head_dim.is_multiple_of(16) { x[1] } else { is_written.select(x[1], f32::NAN) };
        let [keys, values] = [0, 1].map(|half| cache.at(1, half).transpose(0, 1));
        x[0].attention(keys, values, &window.into_iter().fold(Attention::default().position(x[2]), Attention::window))
    });
    if n * head_dim > 4096 { case.large() } else { case }
}

/// The same sizes. Each sequence is its position and its length, and the keys between sequences are NaN.
fn ragged<const N: usize>(
    sizes @ [heads, kv_heads, m, n, head_dim]: [usize; 5],
    sequences: [[i64; 2]; N],
    window: usize,
) -> Case {
    let [positions, lengths] = [0, 1].map(|own| listed(I32, sequences.map(|both| Scalar::Int(both[own]))));
    let arguments = [floats([N, heads, m, head_dim]), floats([n, 2, kv_heads, head_dim]), positions, lengths];
    let case = case(format!("ragged attention {sizes:?} of {sequences:?}"), arguments, move |x| {
        let age = x[2].unsqueeze(1) - x[0].graph().arange(n);
        let is_seen = age.greater(-(m as i64)) & age.less(x[3].unsqueeze(1));
        let cache =
            if head_dim > 512 { x[1] } else { is_seen.cast(I32).max(0).greater(0).along(0, 4).select(x[1], f32::NAN) };
        let [keys, values] = [0, 1].map(|half| cache.at(1, half).transpose(0, 1).unsqueeze(0));
        x[0].attention(keys, values, &Attention::default().ragged(x[2], x[3]).window(window))
    });
    if n * head_dim > 4096 { case.large() } else { case }
}

/// The same sizes. The cache is packed, and with `has_sinks` each head has one.
fn packed_cache(sizes @ [heads, kv_heads, m, n, head_dim]: [usize; 5], has_sinks: bool) -> Case {
    let arguments = [floats([heads, m, head_dim]), floats([n, 2, kv_heads, head_dim]), floats([heads])];
    case(format!("packed attention {sizes:?}, sinks: {has_sinks}"), arguments, move |x| {
        let (cache, options) = (x[1].pack_rows(), Attention::default().causal(true));
        let [keys, values] = [0, 1].map(|half| cache.at(1, half).transpose(0, 1));
        x[0].attention(keys, values, &if has_sinks { options.sinks(x[2] + 3.0) } else { options })
    })
}

fn with_sinks(dtype: DType, sizes @ [heads, m, n, head_dim]: [usize; 4]) -> Case {
    let arguments = [random(dtype, [heads, m, head_dim]), random(dtype, [1, n, head_dim]), floats([heads])];
    case(format!("{dtype} sinks {sizes:?}"), arguments, |x| {
        x[0].attention(x[1], x[1], &Attention::default().causal(true).sinks(x[2]))
    })
}

fn stored(
    name: &str,
    shape: [usize; 2],
    axis: isize,
    arguments: [Argument; 3],
    block: fn([Value<'_>; 2]) -> Value<'_>,
) -> Case {
    Case::with_outputs(format!("{name} into a state"), arguments, move |g, x| {
        let block = block([x[1], x[2]]);
        let state = g.state("cache", block.dtype(), shape).update(axis, x[0], block);
        g.assign("cache", state);
        vec![state]
    })
}

/// `heads` gives `[3, heads, 12]`. The tables are views of larger ones.
fn rope(name: &str, interleaved: bool, [a, b]: [Argument; 2], heads: fn([Value<'_>; 2]) -> Value<'_>) -> Case {
    case(format!("rope {name}"), [a, b, floats([3, 2, 6])], move |x| {
        let [cos, sin] = [x[2].cos(), x[2].sin()].map(|table| table.slice(1, 1..));
        heads([x[0], x[1]]).rope(cos, sin, interleaved)
    })
}

pub(in crate::tests) fn decoding() -> Vec<Case> {
    let factors = |m, k, n| [position(I32, 3), floats([m, k]), floats([n, k]).weight()];
    let scattered = |rows: [i64; 3]| listed(I32, rows.map(Scalar::Int));
    vec![
        products([1, 100, 24], floats([24, 100]).weight()),
        products([3, 96, 132], packed(Format::Q4_0, [132, 96])),
        products([1, 4352, 8], packed(Format::Q4_K, [8, 4352])),
        products([1, 33, 6], floats([6, 33]).weight()),
        products([37, 1056, 40], packed(Format::Q8_0, [40, 1056])),
        case("a norm, mixed with its neighbours", [floats([5, 24]), floats([1, 24])], |x| {
            mixed(x[0].rms_norm(1e-5), x[1])
        }),
        stored("a matmul", [9, 8], 0, factors(1, 20, 8), |[x, w]| x.matmul(w.transpose(0, 1))),
        stored("a split matmul", [12, 7], 0, factors(6, 2000, 7), |[x, w]| x.matmul(w.transpose(0, 1))),
        stored("columns", [5, 16], 1, factors(5, 20, 8), |[x, w]| x.matmul(w.transpose(0, 1)) + 1.0),
        stored("a gate", [9, 8], 0, factors(2, 20, 16), |[x, w]| gated(x.matmul(w.transpose(0, 1)))),
        stored("a transpose", [12, 5], 0, factors(5, 20, 8), |[x, w]| {
            x.matmul(w.transpose(0, 1)).transpose(0, 1) + 1.0
        }),
        stored("a map", [5, 8], 0, [position(I64, 3), random(F16, [2, 8]), random(F16, [8])], |[a, b]| a + b),
        // Where bindings are small, these states are in pieces, and the first block lies across two of them.
        stored("rows on a border", [300, 32], 0, [position(I32, 126), floats([5, 32]), floats([32])], |[a, b]| a * b),
        stored("long columns", [300, 32], 1, [position(I32, 27), floats([300, 5]), floats([5])], |[a, b]| a * b),
        stored("a part of long rows", [2, 5000], 1, [position(I32, 4090), floats([2, 9]), floats([9])], |[a, b]| a * b),
        stored("scattered rows", [300, 32], 0, [scattered([299, 0, 128]), floats([3, 32]), floats([32])], |[a, b]| {
            a * b
        }),
        stored("scattered columns", [5, 16], 1, [scattered([7, 2, 15]), floats([5, 20]), floats([3, 20])], |[x, w]| {
            x.matmul(w.transpose(0, 1))
        }),
        rope("of a biased matmul", true, [floats([3, 20]), floats([24, 20]).weight()], |[x, w]| {
            (x.matmul(w.transpose(0, 1)) + w.at(1, 0)).reshape([3, 2, 12])
        }),
        rope("of a weighted norm", true, [floats([3, 2, 12]), floats([12])], |[x, w]| x.rms_norm(0.1) * w),
        rope("by halves", false, [floats([2, 3, 12]), floats([1])], |[x, _]| x.transpose(0, 1)),
        case("rope by given tables", [random(F16, [5, 6]), random(F16, [5, 3]), random(F16, [3])], |x| {
            x[0].rope(x[1], x[2], true)
        }),
        cached([4, 2, 1, 200, 64], 0, None),
        cached([4, 2, 1, 200, 64], 128, None),
        cached([2, 1, 1, 1100, 12], 1000, None),
        cached([2, 1, 3, 1100, 12], 40, None),
        cached([2, 1, 1, 1100, 12], 1099, Some(300)),
        cached([4, 1, 1, 2100, 16], 2050, None),
        cached([14, 2, 1, 2100, 72], 1500, Some(700)),
        cached([1, 1, 3, 2100, 12], 2000, None),
        case(
            "heads that share f16 keys, each with a mask",
            [floats([6, 1, 128]), random(F16, [2, 2060, 128]), floats([6, 1, 2060])],
            |x| x[0].attention(x[1], x[1], &Attention::default().mask(x[2])).cast(F32),
        ),
        cached([3, 3, 37, 90, 8], 20, Some(9)),
        cached([1, 1, 37, 1100, 8], 900, None),
        cached([1, 1, 9, 20, 8], -4, Some(2)),
        cached([1, 1, 2, 20, 8], 1 << 30, None),
        cached([1, 1, 3, 9, 260], 4, Some(3)),
        cached([2, 1, 1, 4, 512], 2, None),
        cached([2, 1, 7, 9, 272], 1, None),
        cached([1, 1, 20, 600, 512], 560, None),
        // Where bindings are small, these keys are in several pieces.
        cached([2, 1, 1, 500, 8], 400, None),
        cached([2, 2, 40, 200, 16], 100, Some(70)),
        ragged([4, 2, 1, 500, 8], [[499, 130], [0, 1], [200, 77], [300, 0]], 512),
        ragged([4, 1, 1, 2500, 16], [[2300, 2200], [2400, 9]], 2100),
        ragged([2, 2, 37, 200, 16], [[150, 20], [60, 61]], 50),
        ragged([2, 1, 1, 9, 516], [[8, 3], [4, 5]], 9),
        case("a long head of f16", [random(F16, [2, 70, 256]), random(F16, [1, 90, 256])], |x| {
            x[0].attention(x[1], x[1], &Attention::default().causal(true))
        })
        .large(),
        with_sinks(F32, [3, 1, 700, 7]),
        with_sinks(F32, [2, 9, 5, 12]),
        with_sinks(F32, [2, 3, 4, 516]),
        with_sinks(F16, [2, 70, 90, 32]),
        packed_cache([4, 2, 1, 600, 12], true),
        packed_cache([2, 1, 37, 50, 96], false),
        packed_cache([1, 1, 6, 7, 272], true),
        case(
            "rows that are packed",
            [floats([7, 100]), exactly(&[0.0, 1e-40, 1.0, 3e30, 1e38, f64::NAN, f64::INFINITY])],
            |x| (x[0] * x[1].unsqueeze(1)).pack_rows(),
        ),
        case("halves that are packed, across memory", [random(I32, [32, 9])], |x| {
            let is_peak = x[0].graph().arange(32).equal(0).unsqueeze(1);
            is_peak.select(127.0, x[0].cast(F32) / 2.0).transpose(0, 1).pack_rows()
        }),
        stored("packed rows", [9, 9], 0, [position(I32, 3), floats([2, 32]), floats([1])], |[x, _]| x.pack_rows()),
        case("a cache of f16, and a mask", [floats([2, 1, 16]), random(F16, [1, 40, 16]), random(Bool, [40])], |x| {
            x[0].attention(x[1], x[1], &Attention::default().mask(x[2])).cast(F32)
        }),
    ]
}
