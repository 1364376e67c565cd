//! f64, which shaders compute on the bits. What IEEE 754 defines must match the host's to the last one.

use super::*;

fn doubles(values: impl IntoIterator<Item = f64>) -> Argument {
    listed(F64, values.into_iter().map(Scalar::Float))
}

/// Both signs of the ends of the range, of ties, and of the limits of the other dtypes.
fn corners() -> Argument {
    let (tiny, two) = (f64::from_bits(1), |power| 2_f64.powi(power));
    let ends = [0.0, tiny, 3.0 * tiny, f64::MIN_POSITIVE - tiny, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN];
    let ties =
        [0.5, 0.5 - two(-54), 1.0, 1.5, 2.5, two(-53), 1.0 + two(-52), 2.0 - two(-52), two(52) - 0.5, two(52) + 1.0];
    let limits = [127.5, 255.9, 1.0 + two(-24), 1.0 + two(-24) + two(-52), two(31), two(32), two(63), two(128), 1e-30];
    doubles([&ends[..], &ties, &limits, &[0.1, 3.0, 1_750_000_015.25]].concat().into_iter().flat_map(|x| [x, -x]))
}

/// Random digits, at sizes within `span` powers of two of 1.
fn scattered(len: usize, span: i32) -> Argument {
    let mut rng = fastrand::Rng::with_seed(span as u64);
    let draw = |_| f64::from_bits(rng.u64(..) & !(0x7ff << 52) | ((1023 + rng.i32(-span..=span)) as u64) << 52);
    doubles((0..len).map(draw))
}

/// As bits, so that the sign of a zero counts. NaNs may differ in theirs.
fn bits(x: Value<'_>) -> Value<'_> {
    x.equal(x).select(x.reinterpret(I64), 1)
}

pub(in crate::tests) fn double() -> Vec<Case> {
    let seconds = |shape: [usize; 2]| random(F64, shape).between(1.75e9, 1.75e9 + 100.0);
    let mut cases = vec![
        Case::with_outputs("f64 rounding", [corners(), scattered(500, 55)], |g, x| {
            let x = g.concat(0, x.to_vec());
            [x.floor(), x.ceil(), x.round()].map(bits).into()
        }),
        Case::with_outputs("f64 comparisons", [corners()], |_, x| {
            let (a, b) = (x[0].unsqueeze(1), x[0]);
            vec![a.equal(b), a.less(b), a.less_equal(b), a.minimum(b), a.maximum(-b.abs()).relu()]
        })
        .down_to(0.0)
        .exact(),
        Case::with_outputs("casts of f64", [corners(), scattered(500, 70)], |g, x| {
            let x = g.concat(0, x.to_vec());
            // A device may flush an f32 that is subnormal.
            let normal = x.abs().less(1e-37).select(0.0, x);
            [F32, F16, BF16]
                .map(|to| normal.cast(to))
                .into_iter()
                .chain([I8, U8, I32, U32, I64, Bool].map(|to| x.cast(to)))
                .collect()
        })
        .exact(),
        Case::with_outputs("casts to f64", [F32, F16, I8, I32, U32, I64, Bool].map(edges), |g, x| {
            vec![bits(g.concat(0, x.iter().map(|x| x.cast(F64))))]
        }),
        case("minutes from Unix seconds", [random(I64, [9]).between(1.75e9, 1.75e9 + 600.0)], |x| {
            ((x[0].cast(F64) - 1.75e9) / 60.0).cast(F32)
        })
        .exact(),
        Case::with_outputs("f64 sums", [seconds([3, 1001])], |_, x| vec![x[0].sum(1), x[0].mean(0), x[0].cumsum(1)])
            .within(1e-14),
        Case::with_outputs("the order of f64", [seconds([3, 70])], |_, x| vec![x[0].argmax(1), x[0].top_k(1, 5).0])
            .exact(),
        Case::with_outputs("f64 by index", [seconds([70, 6]), indices(I32, &[5], 70.0)], |_, x| {
            vec![x[0].scatter_add(0, x[1].unsqueeze(1).broadcast_to([5, 6]), x[0].gather(0, x[1]))]
        })
        .within(1e-15),
        Case::with_outputs("norms keep the digits of f64 that is far from zero", [seconds([4, 33])], |_, x| {
            vec![x[0].layer_norm(1e-5), x[0].softmax(1)]
        }),
        Case::with_outputs(
            "the range of f64",
            [scattered(300, 1000), random(F64, [300]).between(-700.0, 700.0)],
            |_, x| vec![x[0].sqrt(), x[0].log(), x[1].exp(), (x[1] * 1e-12 + 1.0).log()],
        )
        .down_to(0.0),
        Case::with_outputs("f64 near a pole", [doubles([f64::EPSILON - 1.0, -40.0, 1e-300, 3e-8])], |_, x| {
            vec![x[0].log1p(), (x[0] * 30.0).slice(0, ..3).log_softmax(0)]
        })
        .down_to(0.0),
        Case::with_outputs("far angles in f64", [seconds([1, 300])], |_, x| {
            vec![(x[0] * 1e-3).sin() + (x[0] * 1e-3).cos()]
        }),
        Case::with_outputs("f64 functions", [random(F64, [200]).between(-6.0, 6.0)], |g, x| {
            vec![g.concat(0, OF_FLOATS[5..].iter().step_by(5).map(|(_, function)| function(x[0])))]
        }),
        Case::with_outputs("f64 matmuls", [random(F64, [1, 4, 9, 8]), random(F64, [8, 9]).weight()], |_, x| {
            let product = x[0].matmul(x[1]);
            let depthwise = x[0].conv(x[1].slice(0, ..4).reshape([4, 1, 3, 3]), &Window::default());
            vec![x[0].attention(x[0], x[0], &Attention::default().mask(product)), product, depthwise, x[0].rfft(-1)]
        }),
    ];
    for (name, numbers) in [("corners", corners()), ("near", scattered(70, 30)), ("far", scattered(70, 1022))] {
        cases.push(Case::with_outputs(format!("f64 arithmetic, {name}"), [numbers], |_, x| {
            let (a, b) = (x[0].unsqueeze(1), x[0]);
            [a + b, a - b, a * b, a / b, a % b].map(bits).into()
        }));
    }
    cases
}
