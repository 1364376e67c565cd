//! Fourier transforms, random numbers and sparse matrices, against their definitions and outside answers.

use std::f64::consts::TAU;

use tilewright::{DType, Gpu, Graph, Mel, Random, SparseMatrix, Taper, Tensor, Value};

use crate::{GPU, PORTABLE, evaluate, vector};

fn noise(shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(1);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| rng.f32() - 0.5).collect::<Vec<_>>()).unwrap()
}

#[track_caller]
fn assert_near(got: &Tensor, expected: &[f32]) {
    let (got, largest) = (got.as_slice::<f32>().unwrap(), expected.iter().fold(0.0, |most, x| x.abs().max(most)));
    assert_eq!(got.len(), expected.len());
    let wrong = got.iter().zip(expected).position(|(a, b)| a.is_nan() || (a - b).abs() > 1e-5 * largest);
    assert!(wrong.is_none(), "{:?}", wrong.map(|at| (at, got[at], expected[at])));
}

#[test]
fn a_transform_over_two_axes_is_its_sum() {
    // A prime for Bluestein's method, and a length for two passes.
    for [rows, columns] in [[41, 6], [2, 5120]] {
        let x = noise(&[rows, columns]);
        let bin = |index: usize| {
            let (down, along) = (index / (columns / 2 + 1), index % (columns / 2 + 1));
            x.as_slice::<f32>().unwrap().iter().enumerate().fold([0.0; 2], |[re, im], (at, &own)| {
                let turns = (at / columns * down) as f64 / rows as f64 + (at % columns * along) as f64 / columns as f64;
                let (sine, cosine) = (-TAU * turns).sin_cos();
                [re + f64::from(own) * cosine, im + f64::from(own) * sine]
            })
        };
        let expected: Vec<f32> = (0..rows * (columns / 2 + 1)).flat_map(bin).map(|part| part as f32).collect();
        let spectrum = evaluate(&GPU, &[&x], |_, x| x[0].rfft(..));
        assert_near(&spectrum, &expected);
        assert_near(&evaluate(&GPU, &[&spectrum], |_, x| x[0].irfft(.., columns)), x.as_slice().unwrap());
    }
}

/// The answers are PyTorch's, numpy's and transformers'.
#[test]
fn windows_and_mel_filters() {
    const SLANEY: [f32; 10] = [0.0, 0.0, 0.00087596, 0.000135096, 0.0, 0.000561537, 0.0, 0.000280769, 0.0, 0.0];
    const HTK: [f32; 10] = [0.0, 0.0, 0.896499, 0.103501, 0.0, 0.910076, 0.0, 0.260022, 0.0, 0.0];
    let window = |taper, len, periodic| evaluate(&GPU, &[], |g, _| g.taper(taper, len, periodic));
    assert_near(&window(Taper::Hann, 4, true), &[0.0, 0.5, 1.0, 0.5]);
    assert_near(&window(Taper::Hamming, 4, false), &[0.08, 0.77, 0.77, 0.08]);
    assert_near(&window(Taper::Blackman, 5, false), &[0.0, 0.34, 1.0, 0.34, 0.0]);
    assert_near(&window(Taper::Hann, 1, true), &[1.0]);
    let filters = |mel: Mel| evaluate(&GPU, &[], |g, _| g.mel_filters(8, &mel));
    assert_near(&filters(Mel::new(2, 8000.0)), &SLANEY);
    assert_near(&filters(Mel::new(2, 8000.0).range(300.0, 3400.0).htk(true).normalized(false)), &HTK);
}

const DRAWS: usize = 200_000;

fn drawn(gpu: &Gpu, seed: i64, draw: impl for<'g> Fn(&'g Graph, Random<'g>) -> Value<'g>) -> Vec<f32> {
    evaluate(gpu, &[], |g, _| draw(g, g.random(seed)).cast(DType::F32)).to_vec().unwrap()
}

/// Pearson's test, which a right generator fails for about one seed in a million.
#[track_caller]
fn assert_distributed(bins: impl Iterator<Item = usize>, shares: &[f64]) {
    let mut counts = vec![0.0; shares.len()];
    bins.for_each(|bin| counts[bin] += 1.0);
    let (total, freedom) = (counts.iter().sum::<f64>(), (shares.len() - 1) as f64);
    let squares: f64 =
        counts.iter().zip(shares).map(|(count, own)| (count - total * own).powi(2) / (total * own)).sum();
    assert!(squares < freedom + 5.0 * (2.0 * freedom).sqrt() + 16.0, "{squares} from {counts:?}");
}

#[test]
fn each_distribution_has_its_shape() {
    let tenth = |x: f32| (x * 10.0) as usize;
    let uniform = drawn(&GPU, 1, |_, mut random| random.uniform([DRAWS]));
    assert_distributed(uniform.iter().map(|x| (x * 100.0) as usize), &[0.01; 100]);
    assert_distributed(uniform.chunks(2).map(|pair| 10 * tenth(pair[0]) + tenth(pair[1])), &[0.01; 100]);

    // A normal value's place in its distribution is uniform, and so is that of a pair, which share their bits.
    let normal = drawn(&GPU, 2, |_, mut random| random.normal([DRAWS]));
    let places: Vec<f32> = normal.iter().map(|x| (0.5 + 0.5 * libm::erff(x * 0.5_f32.sqrt())).min(0.999_999)).collect();
    assert_distributed(places.chunks(2).map(|pair| 10 * tenth(pair[0]) + tenth(pair[1])), &[0.01; 100]);
    assert_distributed(normal.iter().map(|x| (x.abs() as usize).min(3)), &[0.682_689, 0.271_810, 0.042_801, 0.002_700]);

    let chances = vector([0.0_f32, 0.03, 1.0]);
    let coins = drawn(&GPU, 3, |g, mut random| random.bernoulli(g.constant(&chances).broadcast_to([DRAWS, 3])));
    assert!(coins.chunks(3).all(|row| (row[0], row[2]) == (0.0, 1.0)));
    assert_distributed(coins.chunks(3).map(|row| row[1] as usize), &[0.97, 0.03]);

    let shares = vector([0.5_f32, 0.3, 0.199, 0.001, 0.0]);
    let picks =
        drawn(&GPU, 4, |g, mut random| random.categorical((g.constant(&shares).log() + 9.0).broadcast_to([DRAWS, 5])));
    assert_distributed(picks.iter().map(|&pick| pick as usize), &[0.5, 0.3, 0.199, 0.001]);
}

#[test]
fn a_seed_fixes_the_stream_and_each_draw_and_run_moves_it_on() {
    let session = |gpu: &Gpu| {
        let g = Graph::new();
        let mut random = g.random(g.input("seed", DType::I64, []));
        g.output("a", random.uniform([DRAWS]));
        g.output("b", random.uniform([DRAWS]));
        gpu.compile(g).unwrap()
    };
    let run = |session: &mut tilewright::Session, seed: i64| {
        let outputs = session.run(&[("seed", &Tensor::scalar(seed))]).unwrap();
        ["a", "b"].map(|name| outputs[name].to_vec::<f32>().unwrap())
    };
    let (mut own, mut portable) = (session(&GPU), session(&PORTABLE));
    let (first, second) = (run(&mut own, 7), run(&mut own, 7));
    assert!(first == run(&mut portable, 7) && second == run(&mut portable, 7));
    own.reset_state();
    let other_seed = run(&mut own, 8);
    own.reset_state();
    assert!(first == run(&mut own, 7) && first[0] == drawn(&GPU, 7, |_, mut random| random.uniform([DRAWS])));
    for other in [&first[1], &second[0], &other_seed[0]] {
        let cells = first[0].iter().zip(other).map(|(a, b)| 10 * (a * 10.0) as usize + (b * 10.0) as usize);
        assert_distributed(cells, &[0.01; 100]);
    }
}

#[test]
fn a_draw_fuses_into_its_expression() {
    let (g, x) = (Graph::new(), noise(&[300, 100]));
    let (input, mut random) = (g.input("x", DType::F32, x.shape()), g.random(1));
    g.output("y", random.uniform(x.shape()).less(0.9).select(input.softmax(1) + random.normal(x.shape()), 0.0));
    let mut session = GPU.compile(g).unwrap();
    let plan = session.plan(&[("x", &x)]).unwrap();
    // The other two count the runs.
    assert!(plan.dispatch_count() == 3 && plan.device_bytes() < 2 * 4 * 30_000 + 1000, "{plan}");
}

/// The answer is scipy's.
#[test]
fn entries_come_in_any_order_and_duplicates_add_up() {
    let triplets = [(3, 2, 1.0), (0, 1, 2.0), (3, 0, 3.0), (0, 1, 4.0), (2, 2, 5.0), (2, 2, -5.0)];
    let matrices = [
        SparseMatrix::from_triplets([5, 3], triplets),
        SparseMatrix::from_csr([5, 3], &[0, 2, 2, 4, 6, 6], &[1, 1, 2, 2, 2, 0], &[2.0, 4.0, 5.0, -5.0, 1.0, 3.0]),
        SparseMatrix::from_dense(&Tensor::new([5, 3], [0, 6, 0, 0, 0, 0, 0, 0, 0, 3, 0, 1, 0, 0, 0]).unwrap()),
    ];
    for (matrix, count) in matrices.into_iter().map(Result::unwrap).zip([4, 4, 3]) {
        assert_eq!((matrix.shape(), matrix.entry_count()), ([5, 3], count));
        let product = evaluate(&GPU, &[&vector([1.0_f32, 10.0, 100.0])], |_, x| matrix.matmul(x[0]));
        assert_eq!(product, vector([60.0_f32, 0.0, 0.0, 103.0, 0.0]));
    }
}

#[test]
fn a_sparse_matrix_may_be_far_larger_than_any_tensor() {
    const SIDE: usize = 1_000_000;
    let first_row = (0..SIDE).map(|column| (0, column, 1.0));
    let matrix = SparseMatrix::from_triplets([SIDE; 2], first_row.chain([(SIDE - 1, 5, 3.0)])).unwrap();
    let product = evaluate(&PORTABLE, &[&vector(vec![2.0_f32; SIDE])], |_, x| matrix.matmul(x[0]));
    let product = product.as_slice::<f32>().unwrap();
    assert_eq!((product[0], product[SIDE - 1], product.iter().sum::<f32>()), (2e6, 6.0, 2e6 + 6.0));
}

#[test]
fn a_bad_sparse_matrix_is_refused() {
    for (refused, cause) in [
        (
            SparseMatrix::from_triplets([2, 3], [(0, 0, 1.0), (1, 3, 1.0)]),
            "entry 1 is at [1, 3], outside a matrix of [2, 3]",
        ),
        (SparseMatrix::from_triplets([1 << 30, 3], []), "rows is past the limit"),
        (SparseMatrix::from_csr([1, 3], &[1, 2], &[0], &[1.0]), "from 0 to 1, not 1 to 2"),
        (SparseMatrix::from_csr([2, 3], &[0, 2, 1], &[0], &[1.0]), "row 1 starts at 2, after the next"),
        (SparseMatrix::from_csr([2, 3], &[], &[0], &[1.0]), "2 rows need a start each and one end, not 0"),
        (SparseMatrix::from_csr([1, 3], &[0, 1], &[0, 1], &[1.0]), "2 columns for 1 values"),
        (SparseMatrix::from_dense(&vector([1.0_f32])), "two axes, not [1]"),
    ] {
        let message = refused.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_weight_that_is_mostly_zeros_is_multiplied_as_a_sparse_matrix() {
    const SIDE: usize = 2048;
    type Product = for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>;
    let products: [Product; 3] =
        [|x, w| x.matmul(w), |x, w| (x.matmul(w.transpose(0, 1)) + x).relu(), |x, w| w.matmul(x.transpose(1, 2))];
    let (x, dense) = (noise(&[2, 16, SIDE]), noise(&[SIDE, SIDE]));
    let pruned = dense.as_slice::<f32>().unwrap().iter().map(|&own| if own.abs() > 0.497 { own } else { 0.0 });
    let pruned = Tensor::new(dense.shape(), pruned.collect::<Vec<_>>()).unwrap();
    for (weight, is_sparse, product) in
        products.map(|own| (&pruned, true, own)).into_iter().chain([(&dense, false, products[0])])
    {
        let g = Graph::new();
        g.output("y", product(g.input("x", DType::F32, x.shape()), g.constant(weight)));
        let mut session = GPU.compile(g).unwrap();
        let plan = session.plan(&[("x", &x)]).unwrap();
        assert_eq!([plan.to_string().contains("sparse"), plan.device_bytes() < 4 << 20], [is_sparse; 2], "{plan}");
        let expected = evaluate(&GPU, &[&x, weight], |_, x| product(x[0], x[1]));
        assert_near(&session.run(&[("x", &x)]).unwrap()["y"], expected.as_slice().unwrap());
    }
}
