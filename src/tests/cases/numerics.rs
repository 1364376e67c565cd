//! Fourier transforms, random numbers and sparse matrices.

use super::*;

pub(in crate::tests) fn fourier() -> Vec<Case> {
    let mut cases = vec![
        case("down columns", [floats([2, 40, 7, 2])], |x| x[0].fft(1)),
        case("two axes, from real", [floats([3, 12, 10])], |x| x[0].rfft([1, 2])),
        case("two axes, to real", [floats([12, 5, 2])], |x| x[0].irfft(.., 9)),
        case("to real, from too few bins", [floats([3, 3, 2])], |x| x[0].irfft(1, 10)),
        case("parts that lie apart", [floats([2, 5, 12])], |x| x[0].permute([1, 2, 0]).step_by(1, -1).ifft(1)),
        case("f16, with an epilogue", [random(F16, [5, 12, 2]), random(F16, [12, 1])], |x| x[0].fft(1) * x[1]),
        case("no rows", [floats([0, 8, 2])], |x| x[0].fft(1)),
        case("a prime", [floats([3, 37, 2])], |x| x[0].ifft(1)),
        case("two passes", [floats([1, 5120])], |x| x[0].rfft(1)),
        case("columns past a binding", [floats([40, 70, 2])], |x| x[0].fft(0)),
        case("a power spectrogram", [floats([2, 3000])], |x| {
            let spectra = x[0].stft(x[0].graph().taper(Taper::Hann, 400, true), 160);
            let [re, im] = [0, 1].map(|part| spectra.at(-1, part));
            re * re + im * im
        }),
        case("the longest", [floats([2, 4096, 2])], |x| x[0].fft(1)).large(),
    ];
    for [rows, length] in [[3, 1], [200, 2], [9, 31], [5, 77], [3, 1170]] {
        cases.push(case(format!("{rows} of {length}"), [floats([rows, length, 2])], |x| x[0].fft(1)));
    }
    cases
}

pub(in crate::tests) fn draws() -> Vec<Case> {
    let seed = || random(I64, []).between(-9e18, 9e18);
    vec![
        Case::with_outputs("bits and uniform values", [seed()], |g, x| {
            let mut random = g.random(x[0]);
            vec![random.bits([3, 7]), random.uniform([9000]), random.uniform([0]), random.uniform([])]
        })
        .exact(),
        case("normal values", [seed()], |x| x[0].graph().random(x[0]).normal([50, 100])).down_to(0.1),
        case("a view of a draw", [floats([9, 6])], |x| {
            x[0] + x[0].graph().random(5).normal([7, 9]).slice(0, 1..).transpose(0, 1)
        }),
        case("dropout in an epilogue", [floats([20, 8]), floats([8, 12])], |x| {
            x[0].graph().random(1).uniform([20, 12]).less(0.5).select(x[0].matmul(x[1]), 0.0)
        }),
        Case::with_outputs("choices", [random(F32, [33, 5]).between(0.0, 1.0)], |g, x| {
            vec![g.random(2).bernoulli(x[0]), g.random(3).categorical(x[0])]
        }),
        Case::with_outputs("a long count", [], |g, _| vec![g.arange(9001), g.arange(8000).step_by(0, -3).sum(0)]),
    ]
}

type Length = fn(usize) -> usize;

/// A matrix whose row `r` has `length(r)` entries, some of them at one place.
fn matrix(shape: [usize; 2], length: Length) -> SparseMatrix {
    let mut rng = fastrand::Rng::with_seed(3);
    let rows = (0..shape[0]).flat_map(|row| std::iter::repeat_n(row, length(row)));
    SparseMatrix::from_triplets(shape, rows.map(|row| (row, rng.usize(..shape[1]), rng.f32() - 0.5))).unwrap()
}

pub(in crate::tests) fn sparse() -> Vec<Case> {
    let mut cases = vec![
        case("no entries", [floats([5, 3])], |x| matrix([4, 5], |_| 0).matmul(x[0]) + 1.0),
        case("no columns on the right", [floats([5, 0])], |x| matrix([4, 5], |_| 2).matmul(x[0])),
        case("a batch", [floats([2, 3, 30, 4])], |x| matrix([9, 30], |row| row).matmul(x[0])),
        case("transposed f16", [random(F16, [8, 30])], |x| matrix([9, 30], |_| 5).matmul(x[0].transpose(0, 1))),
        case("an epilogue", [floats([30, 8]), floats([9, 1]), floats([8, 9])], |x| {
            (matrix([9, 30], |_| 5).matmul(x[0]) + x[1]).relu().transpose(0, 1) + x[2]
        }),
        case("cut three times", [floats([100_000])], |x| {
            matrix([300, 100_000], |row| if row == 7 { 40_000 } else { 0 }).matmul(x[0])
        })
        .large(),
    ];
    for width in [1, 3, 4, 33, 132] {
        let lengths: [(&str, Length); 2] =
            [("short", |row| row % 4), ("uneven", |row| if row % 50 == 9 { 900 } else { row % 3 * 9 })];
        for (rows, length) in lengths {
            let name = format!("{rows} rows by {width}");
            cases.push(case(name, [floats([701, width])], move |x| matrix([259, 701], length).matmul(x[0])));
        }
    }
    cases
}
