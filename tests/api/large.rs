//! Sizes past a loop's limit on lavapipe, and past a binding at WebGPU's default limits.

use tilewright::Tensor;

use crate::{PORTABLE, evaluate, vector};

/// Values in 0..1 with no pattern that a kernel's order could follow.
fn noise(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.f32()).collect()
}

#[track_caller]
fn assert_close(got: &Tensor, expected: impl ExactSizeIterator<Item = f64>) {
    let got = got.as_slice::<f32>().unwrap();
    assert_eq!(got.len(), expected.len());
    for (index, (&got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((f64::from(got) - expected).abs() <= 1e-5 * expected.abs(), "element {index} is {got}, not {expected}");
    }
}

#[test]
fn a_row_of_thirty_million() {
    let values = noise(30_000_000);
    let (x, exact) = (vector(values.clone()), || values.iter().map(|&x| f64::from(x)));
    assert_close(&evaluate(&PORTABLE, &[&x], |_, x| x[0].sum(0)), [exact().sum()].into_iter());
    let total: f64 = exact().map(f64::exp).sum();
    assert_close(&evaluate(&PORTABLE, &[&x], |_, x| x[0].softmax(0)), exact().map(|x| x.exp() / total));
}

#[test]
fn a_weight_of_200_mib() {
    let (rows, columns) = (51_200, 1024);
    let values = noise(rows * columns);
    let (weight, row) =
        (Tensor::new([rows, columns], values.clone()).unwrap(), |row: usize| &values[row * columns..][..columns]);
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();

    // As a tied embedding is used: picked from, then multiplied by.
    let logits = evaluate(&PORTABLE, &[&Tensor::scalar(-2)], |g, x| {
        let table = g.constant(&weight);
        table.gather(0, x[0]).matmul(table.transpose(0, 1))
    });
    assert_close(&logits, (0..rows).map(|other| dot(row(rows - 2), row(other))));

    let sums = evaluate(&PORTABLE, &[&vector(vec![1.0_f32; rows])], |g, x| x[0].matmul(g.constant(&weight)));
    assert_close(&sums, (0..columns).map(|column| (0..rows).map(|at| f64::from(row(at)[column])).sum()));
}
