//! The table of cases. Sizes straddle the edges of vectors, teams and tiles.

mod attention;
mod backward;
mod bytes;
mod decoding;
mod delta_rule;
mod detection;
mod double;
mod experts;
mod narrow;
mod numerics;
mod ordering;
mod packed;
mod recurrent;
mod spellings;
mod windows;

pub(super) use attention::{attention, attention_f16};
pub(super) use backward::{backward, loss_of};
pub(super) use bytes::bytes_products;
pub(super) use decoding::decoding;
pub(super) use delta_rule::delta_rule;
pub(super) use detection::detection;
pub(super) use double::double;
pub(super) use experts::experts;
pub(super) use narrow::narrow;
pub(super) use numerics::{draws, fourier, sparse};
pub(super) use ordering::ordering;
pub(super) use packed::{FORMATS, packed_f16, packed_integer, packed_weights};
pub(super) use recurrent::recurrent;
pub(super) use spellings::{SPELLINGS, spellings};
pub(super) use windows::{conv_f16, convolutions, pools};

use super::harness::{Argument, Case, case, listed, packed, random};
use crate::DType::{self, BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};
use crate::tensor::Scalar;
use crate::{Attention, Border, Format, Interpolation, SparseMatrix, Taper, Value, Window};

/// Calls a macro with the name of every family.
macro_rules! with_families {
    ($then:ident) => {
        $then! {
            matmul, matmul_f16, elementwise, narrow, double, reductions, norms, spellings, indexing, ordering,
            convolutions, conv_f16, pools, attention, attention_f16, packed_weights, packed_f16, packed_integer, decoding,
            recurrent, delta_rule, experts, fourier, draws, sparse, detection, bytes_products, backward
        }
    };
}
pub(super) use with_families;

pub(super) fn all() -> Vec<Case> {
    macro_rules! cases_of {
        ($($family:ident),*) => { [$($family()),*] };
    }
    with_families!(cases_of).into_iter().flatten().collect()
}

fn floats(shape: impl AsRef<[usize]>) -> Argument {
    random(F32, shape)
}

fn indices(dtype: DType, shape: &[usize], size: f64) -> Argument {
    random(dtype, shape).between(if dtype == U32 { 0.0 } else { -size }, size)
}

fn exactly(values: &[f64]) -> Argument {
    listed(F32, values.iter().copied().map(Scalar::Float))
}

pub(super) fn matmul() -> Vec<Case> {
    let mut cases = vec![
        case("batch broadcast", [floats([3, 2, 5, 7]), floats([1, 2, 7, 9])], |x| x[0].matmul(x[1])),
        case("batch by matrix", [floats([3, 2, 5, 7]), floats([7, 9])], |x| x[0].matmul(x[1])),
        case("both broadcast", [floats([3, 1, 8, 12]), floats([2, 12, 8])], |x| x[0].matmul(x[1])),
        case("vector by vector", [floats([33]), floats([33])], |x| x[0].matmul(x[1])),
        case("vector by batch", [floats([20]), floats([3, 20, 8])], |x| x[0].matmul(x[1])),
        case("batch by vector", [floats([3, 9, 20]), floats([20])], |x| x[0].matmul(x[1])),
        case("empty rows", [floats([0, 3]), floats([3, 5])], |x| x[0].matmul(x[1])),
        case("empty k", [floats([6, 0]), floats([0, 5])], |x| x[0].matmul(x[1])),
        case("empty k, one row", [floats([1, 0]), floats([0, 5])], |x| x[0].matmul(x[1]) + 1.0),
        case("itself", [floats([36, 36])], |x| x[0].matmul(x[0])),
        case("misaligned views", [floats([20, 44]), floats([44, 40])], |x| {
            x[0].slice(1, 1..41).matmul(x[1].slice(0, 4..).slice(1, 2..38))
        }),
        case("reversed views", [floats([20, 40]), floats([20, 12])], |x| {
            x[0].step_by(1, -2).matmul(x[1].step_by(1, -1))
        }),
        case("broadcast along k", [floats([9, 1]), floats([1, 12])], |x| {
            x[0].broadcast_to([9, 16]).matmul(x[1].broadcast_to([16, 12]))
        }),
        case("i32", [random(I32, [13, 35]), random(I32, [35, 12])], |x| x[0].matmul(x[1])),
        case("u32 that wraps", [random(U32, [2, 70]).between(0.0, 4e9), random(U32, [9, 70])], |x| {
            x[0].matmul(x[1].transpose(0, 1))
        }),
        case("long k", [floats([64, 100003]), floats([100003, 64])], |x| x[0].matmul(x[1])),
        case("long dot", [floats([3_000_001]).between(0.0, 1.0)], |x| x[0].matmul(x[0])),
        case("derived weight", [floats([9, 80]), floats([80, 70]).weight(), floats([70]).weight()], |x| {
            x[0].matmul(x[1] * x[2].exp())
        }),
        case("attention", [floats([2, 19, 24]), floats([2, 19, 24]), floats([2, 1, 1, 19])], |x| {
            let [q, k] = [x[0], x[1]].map(|x| x.reshape([2, 19, 3, 8]).transpose(1, 2));
            (q.matmul(k.transpose(2, 3)) * 0.35 + x[2]).softmax(-1).matmul(k).transpose(1, 2).reshape([2, 19, 24])
        }),
        Case::with_outputs("a fused value is an output too", [floats([9, 12]), floats([12, 8])], |_, x| {
            let product = x[0].matmul(x[1]);
            vec![product, product.relu()]
        }),
    ];
    cases.extend(matmul_sizes(F32));
    cases
}

pub(super) fn matmul_f16() -> Vec<Case> {
    // Sums of f16 would overflow or vanish.
    let far_from_one = [1e-4, 2e-3, 30.0, 600.0, 6e4].map(|bound| {
        let operands = [[64, 96], [96, 64]].map(|shape| random(F16, shape).between(-bound, bound));
        Case::with_outputs(format!("operands up to {bound}"), operands, |g, x| {
            g.set_precision(crate::Precision::F16);
            vec![x[0].cast(F32).matmul(x[1].cast(F32))]
        })
    });
    let outliers = [(f64::NAN, false), (f64::INFINITY, true), (6e4, false)].map(|(outlier, is_transposed)| {
        let arguments = [random(F16, [96, 96]), random(F16, [96, 96]).between(-0.02, 0.02), exactly(&[outlier])];
        Case::with_outputs(format!("a row and a column of {outlier} spoil no other"), arguments, move |g, x| {
            let spoiled = |n: usize, axis| {
                g.concat(axis, [x[2].cast(F16).broadcast_to([96, 96]).slice(axis, ..1), x[n].slice(axis, 1..)])
            };
            let (a, b) = if is_transposed {
                (spoiled(0, 1).transpose(0, 1), spoiled(1, 0).transpose(0, 1))
            } else {
                (spoiled(0, 0), spoiled(1, 1))
            };
            vec![a.matmul(b).slice(0, 1..).slice(1, 1..)]
        })
    });
    matmul_sizes(F16).into_iter().chain(far_from_one).chain(outliers).collect()
}

/// A case for each kernel that a tuning has a choice in. Its sizes fill no tile.
pub(super) fn tunable(dtype: DType) -> Vec<Case> {
    let product = |[m, k, n]: [usize; 3], is_transposed: bool| {
        let arguments = [[m, k], if is_transposed { [n, k] } else { [k, n] }, [1, n]].map(|shape| random(dtype, shape));
        case(format!("{dtype} {m}x{k}x{n}"), arguments, move |x| {
            x[0].matmul(if is_transposed { x[1].transpose(0, 1) } else { x[1] }) + x[2]
        })
    };
    let attention = case(format!("{dtype} attention"), [(); 3].map(|()| random(dtype, [1, 133, 32])), |x| {
        x[0].attention(x[1], x[2], &crate::Attention::default().causal(true))
    });
    let plain = [product([133, 200, 264], false), product([1, 1104, 36], true), product([3, 520, 72], false)];
    let packed = [1, 133].map(|rows| packed::unrounded(Format::Q4_0, [rows, 1120, 72]).within_on_tensor_cores(3e-3));
    let packed = packed.into_iter().filter(|_| dtype == F32);
    plain.into_iter().chain([product([133, 72, 24], false), attention]).chain(packed).collect()
}

fn matmul_sizes(dtype: DType) -> Vec<Case> {
    let mut cases = vec![case("batch", [random(dtype, [5, 24, 16]), random(dtype, [5, 16, 40])], |x| {
        x[0].matmul(x[1]).transpose(0, 2)
    })];
    let few_rows = [[129, 100, 1], [1, 100, 129], [3, 33, 31], [4, 4100, 12], [1, 2052, 260]];
    let ragged = [[5, 1, 129], [7, 33, 3], [31, 48, 33], [65, 33, 63], [127, 17, 255], [12, 1030, 20]];
    let aligned =
        [[32, 80, 64], [8, 2056, 24], [128, 192, 64], [72, 160, 64], [136, 96, 264], [120, 4128, 56], [248, 40, 504]];
    for [m, k, n] in few_rows.into_iter().chain(ragged).chain(aligned) {
        cases.push(case(format!("{m}x{k}x{n}"), [random(dtype, [m, k]), random(dtype, [k, n]).weight()], |x| {
            x[0].matmul(x[1])
        }));
    }
    for [m, k, n] in [[1, 136, 40], [3, 37, 21], [40, 36, 2], [37, 21, 35], [44, 20, 36], [120, 72, 248]] {
        let arguments = [random(dtype, [k, m]), random(dtype, [n, k])];
        cases.push(case(format!("transposed {m}x{k}x{n}"), arguments, |x| {
            x[0].transpose(0, 1).matmul(x[1].transpose(0, 1))
        }));
    }
    for [m, k, n] in [[1, 64, 24], [40, 24, 72], [9, 1100, 13]] {
        let arguments = [[m, k], [n, k], [1, n], [m, n], [m, 1]].map(|shape| random(dtype, shape));
        cases.push(case(format!("epilogue {m}x{k}x{n}"), arguments, |x| {
            (x[0].matmul(x[1].transpose(0, 1)) + x[2]).gelu() * x[4] + x[3]
        }));
    }
    // Where a load is moved to the edge it may find an infinity, which must not become a NaN.
    let ends_in_infinity = listed(dtype, (0..72).map(|i| Scalar::Float(if i == 71 { f64::INFINITY } else { 1.0 })));
    cases.push(case("infinity at the edge", [ends_in_infinity, random(dtype, [9, 8])], |x| {
        x[0].reshape([8, 9]).matmul(x[1])
    }));
    cases
}

type Unary = for<'g> fn(Value<'g>) -> Value<'g>;
type Binary = for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>;

const OF_FLOATS: [(&str, Unary); 21] = [
    ("neg", |x| -x),
    ("abs", |x| x.abs()),
    ("exp", |x| x.exp()),
    ("log", |x| x.log()),
    ("sqrt", |x| x.sqrt()),
    ("rsqrt", |x| x.rsqrt()),
    ("erf", |x| x.erf()),
    ("floor", |x| x.floor()),
    ("ceil", |x| x.ceil()),
    ("round", |x| x.round()),
    ("relu", |x| x.relu()),
    ("leaky_relu", |x| x.leaky_relu(0.1)),
    ("gelu", |x| x.gelu()),
    ("gelu_tanh", |x| x.gelu_tanh()),
    ("silu", |x| x.silu()),
    ("sigmoid", |x| x.sigmoid()),
    ("tanh", |x| x.tanh()),
    ("elu", |x| x.elu(1.5)),
    ("softplus", |x| x.softplus()),
    ("mish", |x| x.mish()),
    ("hard_swish", |x| x.hard_swish()),
];

const OF_NUMBERS: [Binary; 12] = [
    |a, b| a + b,
    |a, b| a - b,
    |a, b| a * b,
    |a, b| a / b,
    |a, b| a.pow(b),
    |a, b| a.minimum(b),
    |a, b| a.maximum(b),
    |a, b| a.equal(b),
    |a, b| a.not_equal(b),
    |a, b| a.greater(b),
    |a, b| a.less_equal(b),
    |a, b| a.less(b).select(-a.abs(), b.relu()),
];

/// The values at which a dtype's arithmetic and casts change their ways.
fn edges(dtype: DType) -> Argument {
    let small = [0, 1, -1, 2, -2, 3, 7, -7, 21, 63, 65537, 16_777_217];
    let large = [
        i32::MAX.into(),
        i32::MIN.into(),
        u32::MAX.into(),
        (1 << 32) + 1,
        -(1 << 40) - 3,
        (1 << 53) + (1 << 29) + 1,
        i64::MAX,
        i64::MIN,
    ];
    let floats =
        [0.0, 1.0, -1.0, 0.5, -2.0, 3.0, 2.5, -1.5, 21.0, 7.0, 33.0, 0.1, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    if dtype.is_float() {
        listed(dtype, floats.map(Scalar::Float))
    } else {
        listed(dtype, small.into_iter().chain(large).map(Scalar::Int))
    }
}

pub(super) fn elementwise() -> Vec<Case> {
    let mut cases = vec![
        case("a transpose in patches", [floats([3, 84, 77])], |x| x[0].transpose(1, 2) + 1.0),
        case("a ragged transpose in patches", [floats([131, 130])], |x| x[0].transpose(0, 1).step_by(0, -1)),
        case("scalars", [floats([]), floats([])], |x| 1.0 - x[0] / x[1]),
        case("empty", [floats([0, 3]), floats([3])], |x| x[0] + x[1]),
        case("one tensor twice", [floats([1025])], |x| x[0] * x[0]),
        case("row and column", [floats([37, 1]), floats([1, 12])], |x| x[0] + x[1]),
        case("vectors of every kind", [floats([6, 8, 12]), floats([12]), floats([8, 1]), floats([12, 8])], |x| {
            x[0] * x[1] + x[2] - x[3].transpose(0, 1)
        }),
        case("rank 8", [floats([2, 1, 3, 2, 1, 2, 3, 2]), floats([2, 1, 1, 3, 1, 3, 1])], |x| {
            (x[0] + x[1]).permute([7, 0, 5, 2, 4, 1, 6, 3])
        }),
        case("a diamond", [floats([5, 7]), floats([7])], |x| {
            let sum = x[0] + x[1];
            sum * sum.sigmoid() - sum.tanh()
        }),
        case("forty inputs", vec![floats([3, 5]); 40], |x| x[1..].iter().fold(x[0], |sum, &x| sum + x)),
        case("a long chain", [floats([100])], |x| (0..80).fold(x[0], |x, _| x * 0.9 + 0.1)),
        case("through views", [floats([6, 10])], |x| {
            (x[0].exp().transpose(0, 1).slice(0, 1..9) + 1.0).reshape([4, 12]).step_by(1, -3).sqrt()
        }),
        case("many workgroups", [floats([301, 333])], |x| x[0].relu()),
        case("a large transpose", [floats([150, 130])], |x| x[0].transpose(0, 1)),
        case("a large broadcast", [floats([150, 1]), floats([130]).weight()], |x| x[0] * x[1]),
        case("logic", [random(Bool, [9, 4]), random(Bool, [4]).weight()], |x| (x[0] & x[1]) | (!x[0] ^ x[1])),
        case("clamp", [floats([50]), floats([1]).weight()], |x| x[0].clamp(-0.5, x[1].abs())),
        case("select bools", [random(Bool, [50])], |x| x[0].select(false, true) & x[0]),
        case("f16 stores round to even", [random(F16, [4000]).between(-300.0, 300.0)], |x| x[0] * x[0]).exact(),
        case("select numbers", [random(Bool, [50])], |x| x[0].select(1, -1) * (1_i64 << 40)),
        case("folded", [floats([4, 6]), floats([4, 5]).weight(), floats([5, 6]).weight()], |x| {
            x[0] + x[1].matmul(x[2]).softmax(0)
        }),
        case("f16 chain", [random(F16, [7, 12]), random(F16, [12]).weight()], |x| (x[0] * x[1] + 0.5).silu()),
        case("f16 odd", [random(F16, [7, 3]), random(F16, [3]).weight()], |x| x[0].maximum(x[1])),
        Case::with_outputs("outputs that are not computed", [floats([3, 4]), floats([5000]).weight()], |_, x| {
            let twice = x[0].exp();
            vec![x[0], x[1], twice, twice, twice.reshape([12]), x[1] * 2.0]
        }),
    ];
    for (name, function) in OF_FLOATS {
        let far_out = exactly(&[
            0.0,
            1e-6,
            -1e-6,
            1e-3,
            -0.3,
            0.49,
            0.51,
            2.5,
            -13.24,
            20.0,
            -20.0,
            45.0,
            -45.0,
            88.0,
            -100.0,
            100.0,
            1e20,
            -1e20,
            f64::NAN,
        ]);
        let arguments = [floats([2000]).between(-6.0, 6.0), far_out];
        cases.push(
            Case::with_outputs(name, arguments, move |g, x| vec![function(g.concat(0, [x[0], x[1]]))]).down_to(0.05),
        );
    }
    let no_numbers = exactly(&[f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -2.0, -1.0, 0.0]);
    cases.push(Case::with_outputs("where there is no number", [no_numbers], |_, x| {
        [Value::exp, Value::expm1, Value::log, Value::log1p, Value::sigmoid, Value::tanh].map(|own| own(x[0])).into()
    }));
    for dtype in [F32, I32, U32, I64] {
        cases.push(
            Case::with_outputs(format!("{dtype} arithmetic"), [edges(dtype)], |_, x| {
                OF_NUMBERS.map(|function| function(x[0].unsqueeze(1), x[0])).into()
            })
            .down_to(1e-30),
        );
    }
    let far = [
        2049.0,
        2051.0,
        65519.0,
        65520.0,
        6e-8,
        2.9e-8,
        -3e-5,
        2147483648.0,
        -2147483904.0,
        4294967296.0,
        1e12,
        -1e12,
        1e19,
        -1e19,
    ];
    for from in [edges(F32), exactly(&far), edges(F16), edges(I32), edges(U32), edges(I64), edges(Bool)] {
        cases.push(
            Case::with_outputs("casts", [from], |_, x| {
                let through_f16 = x[0].cast(F16).cast(F32);
                [F32, I32, U32, I64, Bool].map(|to| x[0].cast(to)).into_iter().chain([through_f16]).collect()
            })
            .exact(),
        );
    }
    cases
}

pub(super) fn reductions() -> Vec<Case> {
    let ties = |len: usize, at: [usize; 2], value: f64| {
        exactly(&(0..len).map(|i| if at.contains(&i) { value } else { 1.0 }).collect::<Vec<_>>())
    };
    let mut cases = vec![
        case("sum of nothing", [floats([0, 3])], |x| x[0].sum(0)),
        case("no sums", [floats([0, 3])], |x| x[0].sum(1)),
        case("max of nothing", [floats([2, 0])], |x| x[0].max(1)),
        case("no axes", [floats([2, 3])], |x| x[0].sum([])),
        case("a scalar", [floats([])], |x| x[0].mean(..)),
        case("axes apart", [floats([3, 5, 7, 9])], |x| x[0].mean([0, 2])),
        case("a broadcast", [floats([5, 1])], |x| x[0].broadcast_to([5, 300]).sum(1)),
        case("product", [floats([4, 300]).between(0.9, 1.1)], |x| x[0].product(-1)),
        case("with an epilogue", [floats([12, 50]), floats([12])], |x| (x[0].max(1) * x[1]).tanh()),
        case("a long f16 sum", [random(F16, [100_000]).between(0.5, 2.0)], |x| x[0].mean(0)),
        case("any", [random(Bool, [40, 2])], |x| x[0].max(1)),
        case("all", [random(Bool, [40, 2])], |x| x[0].min(1)),
        case("tied", [exactly(&[5.0, 1.0, 5.0])], |x| x[0].argmax(0)),
        case("tied far apart", [ties(4000, [500, 3500], 5.0)], |x| x[0].argmax(0)),
        case("tied in different runs", [ties(300_001, [70_000, 290_000], -5.0)], |x| x[0].argmin(0)),
        case("all least", [exactly(&[f64::NEG_INFINITY; 9])], |x| x[0].argmax(0)),
        case("argmax over two axes", [random(I32, [4, 5, 6])], |x| x[0].argmax([0, 2])),
        case("argmax down long columns", [floats([3000, 5])], |x| x[0].argmax(0)),
        case("argmax of f16", [random(F16, [9, 700])], |x| x[0].argmax(1).cast(F32) * 2.0),
        Case::with_outputs("NaN", [ties(3000, [1200, 2000], f64::NAN)], |_, x| {
            vec![x[0].argmax(0), x[0].argmin(0), x[0].max(0), x[0].sum(0)]
        }),
    ];
    for shape in [[1, 1], [7, 3], [300, 9], [33, 257], [3, 2049], [2, 40_001], [40_001, 2], [700, 130], [2, 600_000]] {
        cases.push(Case::with_outputs(format!("{shape:?}"), [floats(shape).between(-1.0, 2.0)], |_, x| {
            vec![x[0].sum(0), x[0].sum(1), x[0].min(1), x[0].sum(..)]
        }));
    }
    for (dtype, bound) in [(I32, 2e9), (U32, 2e9), (I64, 9e18)] {
        let argument = random(dtype, [3, 700]).between(-bound, bound);
        cases.push(Case::with_outputs(format!("{dtype}"), [argument], |_, x| {
            vec![x[0].sum(1), x[0].max(0), x[0].argmin(1), x[0].slice(1, ..5).product(1)]
        }));
    }
    cases
}

pub(super) fn norms() -> Vec<Case> {
    let late: Vec<f64> = (0..5001).map(|i| if i == 5000 { 1000.0 } else { 0.0 }).collect();
    let mut cases = vec![
        case("a late maximum", [exactly(&late)], |x| x[0].softmax(0)),
        case("masked", [exactly(&[f64::NEG_INFINITY, 1.0, f64::NEG_INFINITY, 2.0, -3e38])], |x| x[0].softmax(0)),
        case("all least", [exactly(&[f32::MIN.into(); 7])], |x| x[0].softmax(0)),
        Case::with_outputs("NaN", [exactly(&[1.0, f64::NAN, 2.0])], |_, x| vec![x[0].softmax(0), x[0].log_softmax(0)]),
        case("far from zero", [floats([3, 1000]).between(40000.0, 40004.0)], |x| x[0].layer_norm(1e-5)),
        case("long and far from zero", [floats([20_000]).between(40000.0, 40004.0)], |x| x[0].layer_norm(1e-5)),
        case("constant", [exactly(&[3.0; 6])], |x| x[0].layer_norm(1e-12)),
        case("integer powers after a long row", [floats([16384]), listed(I64, [Scalar::Int(i64::MAX)])], |x| {
            (0..17).fold(x[0].softmax(0).cast(I64) + 3, |power, _| power.pow(x[1]))
        }),
        case("many short rows", [floats([100_000, 2])], |x| x[0].softmax(1)),
        case("down columns", [floats([3, 70, 45])], |x| x[0].softmax(1)),
        case("a first axis", [floats([5, 3, 4])], |x| x[0].log_softmax(0)),
        case("misaligned", [floats([5, 20])], |x| x[0].slice(1, 1..17).rms_norm(1e-6)),
        case("empty", [floats([0, 3])], |x| x[0].softmax(0) + x[0].softmax(1)),
    ];
    let shapes = [
        (F32, [3, 1]),
        (F32, [130, 17]),
        (F32, [9, 384]),
        (F32, [5, 513]),
        (F32, [3, 4096]),
        (F32, [2, 4100]),
        (F32, [2, 16384]),
        (F32, [2, 16385]),
        (F16, [9, 64]),
        (F16, [3, 301]),
        (F16, [2, 20_000]),
    ];
    for (dtype, shape) in shapes {
        let arguments = [
            random(dtype, shape).between(-3.0, 5.0),
            random(dtype, [shape[1]]).weight(),
            random(dtype, [shape[1]]).weight(),
        ];
        cases.push(Case::with_outputs(format!("{dtype} {shape:?}"), arguments, |_, x| {
            vec![
                x[0].softmax(-1),
                x[0].log_softmax(-1),
                x[0].layer_norm(1e-5) * x[1] + x[2],
                x[0].rms_norm(1e-5) * x[1],
            ]
        }));
    }
    cases
}

pub(super) fn indexing() -> Vec<Case> {
    let concat = |name: &str, axis, parts: Vec<Argument>| {
        Case::with_outputs(name, parts, move |g, x| vec![g.concat(axis, x.to_vec())])
    };
    let mut cases = vec![
        case("one index", [floats([5, 3]), indices(I32, &[], 5.0)], |x| x[0].gather(0, x[1])),
        case("no indices", [floats([5, 3]), indices(I64, &[0], 5.0)], |x| x[0].gather(0, x[1])),
        case("a last axis", [floats([4, 9]), indices(U32, &[2, 4], 9.0)], |x| x[0].gather(-1, x[1])),
        case("rank 6", [floats([2, 3, 4, 2, 3, 4]), indices(I64, &[2, 3], 2.0)], |x| {
            x[0].transpose(0, 4).gather(3, x[1].transpose(0, 1))
        }),
        case("rank 8", [floats([2, 1, 3, 2, 2, 1, 3, 2]), indices(I32, &[5], 3.0)], |x| x[0].gather(-2, x[1])),
        case("a padded table", [floats([9, 10]), indices(I32, &[4], 9.0)], |x| x[0].slice(1, ..8).gather(0, x[1])),
        case("a large table", [floats([700, 36]).weight(), indices(I64, &[3, 50], 700.0), floats([50, 36])], |x| {
            x[0].gather(0, x[1]) + x[2]
        }),
        case("columns of a large table", [floats([700, 36]), indices(I32, &[5], 36.0)], |x| x[0].gather(1, x[1])),
        case("many indices", [random(Bool, [9000]), indices(I64, &[5000], 9000.0)], |x| x[0].gather(0, x[1])),
        case("an update", [floats([3, 10, 4]), random(I64, []).between(2.0, 7.0), floats([4, 3, 3])], |x| {
            x[0].update(1, x[1], x[2].transpose(0, 2))
        }),
        case("an empty update", [floats([3, 4]), random(I32, [1]).between(3.0, 4.0), floats([0, 4])], |x| {
            x[0].update(0, x[1], x[2])
        }),
        concat("forty parts", 1, (0..40).map(|n| floats([3, n % 5])).collect()),
        concat("empty parts", 0, vec![floats([0, 3]), floats([2, 3]), floats([0, 3])]),
        concat("nothing", 0, vec![floats([0, 3]); 2]),
        concat("large parts", 1, vec![floats([90, 70]), floats([90, 52]).weight()]),
        concat("long parts", 0, vec![floats([5001]), floats([3]), floats([7000])]),
        Case::with_outputs("one tensor twice", [floats([2, 8])], |g, x| {
            vec![g.concat(-1, [x[0], x[0].step_by(0, -1), x[0]])]
        }),
    ];
    for dtype in [F32, F16, I64, Bool] {
        let arguments = [random(dtype, [11, 8]).weight(), indices(I64, &[2, 3], 11.0)];
        cases.push(case(format!("{dtype} gather"), arguments, |x| x[0].gather(0, x[1])));
        cases.push(concat(&format!("{dtype} concat"), 1, vec![random(dtype, [3, 4]), random(dtype, [3, 8]).weight()]));
        cases.push(concat(
            &format!("{dtype} odd concat"),
            1,
            vec![random(dtype, [3, 1]), random(dtype, [3, 2]).weight()],
        ));
    }
    cases
}
