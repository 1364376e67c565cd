//! The cases for Fourier transforms, random numbers and sparse matrices.

use std::f64::consts::TAU;

use tilewright::{DType, Graph, Random, SparseMatrix, Tensor, Value};

use super::cases::{Amount, Case, Work};
use super::host::{floats, relative_error, worst};
use crate::Result;
use crate::samples::normal;

const DRAWS: usize = 64 << 20;
const SIDE: usize = 8192;

type Draw = for<'g> fn(&mut Random<'g>) -> Value<'g>;
/// Values, each with the share of the draws that are below it.
type Quantiles = [(f32, f64); 5];

const UNIFORM: Quantiles = [(0.01, 0.01), (0.25, 0.25), (0.5, 0.5), (0.75, 0.75), (0.99, 0.99)];
const NORMAL: Quantiles = [(-2.0, 0.022_750), (-1.0, 0.158_655), (0.0, 0.5), (0.5, 0.691_462), (3.0, 0.998_650)];

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for [rows, length] in [[16384, 2048], [65536, 400], [32, 1 << 20], [2048, 4099]] {
        cases.push(Case::new(format!("fft {rows}x{length}"), move || fft(rows, length)));
    }
    cases.push(Case::new("uniform", || random(|random| random.uniform([DRAWS]), UNIFORM)));
    cases.push(Case::new("normal", || random(|random| random.normal([DRAWS]), NORMAL)));
    for width in [1, 128] {
        for (fill, percent, is_uneven) in [("1%", 1, false), ("5%", 5, false), ("1% uneven", 1, true)] {
            // In an uneven matrix, one row in 200 is full.
            let length = move |row: usize| match is_uneven {
                true if row.is_multiple_of(200) => SIDE,
                _ => SIDE * percent / 100 / (1 + usize::from(is_uneven)),
            };
            cases.push(Case::new(format!("sparse {fill} {SIDE}x{SIDE}x{width}"), move || sparse(length, width)));
        }
    }
    cases
}

fn fft(rows: usize, length: usize) -> Result<Work> {
    const CHECKED_BINS: usize = 64;
    let (graph, shape) = (Graph::new(), [rows, length, 2]);
    graph.output("y", graph.input("x", DType::F32, shape).fft(1));
    // A random mix of the rows' transforms is the transform of that mix of the rows.
    let error = move |x: &Tensor, y: &Tensor| {
        let probe = floats(&normal(&[rows], 2)?)?;
        let mixed = |all: &[f32]| {
            let mut mix = vec![0.0; 2 * length];
            for (row, weight) in all.chunks(2 * length).zip(&probe) {
                mix.iter_mut().zip(row).for_each(|(sum, &own)| *sum += weight * f64::from(own));
            }
            mix
        };
        let (x, y) = (mixed(x.as_slice()?), mixed(y.as_slice()?));
        let roots: Vec<(f64, f64)> = (0..length).map(|at| (-TAU * at as f64 / length as f64).sin_cos()).collect();
        let sum = |bin: usize| {
            x.chunks(2).enumerate().fold([0.0; 2], |[re, im], (at, point)| {
                let (sine, cosine) = roots[at * bin % length];
                [re + point[0] * cosine - point[1] * sine, im + point[0] * sine + point[1] * cosine]
            })
        };
        let bins = || (0..length).step_by((length / CHECKED_BINS) | 1);
        let got: Vec<f64> = bins().flat_map(|bin| [y[2 * bin], y[2 * bin + 1]]).collect();
        Ok(relative_error(&got, &bins().flat_map(sum).collect::<Vec<_>>()))
    };
    let amount = Amount::Bytes((16 * rows * length) as f64);
    Ok(Work { graph, input: normal(&shape, 1)?, amount, error: Box::new(error), tolerance: 1e-5 })
}

/// The input is the seed.
fn random(draw: Draw, quantiles: Quantiles) -> Result<Work> {
    let graph = Graph::new();
    graph.output("y", draw(&mut graph.random(graph.input("x", DType::I64, []))));
    let error = move |_: &Tensor, y: &Tensor| {
        let y = y.as_slice::<f32>()?;
        let share_below = |limit: f32| y.iter().filter(|&&own| own < limit).count() as f64 / DRAWS as f64;
        Ok(worst(quantiles.into_iter().map(|(limit, share)| share_below(limit) - share)))
    };
    // Five standard deviations of a share.
    let (amount, tolerance) = (Amount::Bytes(4.0 * DRAWS as f64), 2.5 / (DRAWS as f64).sqrt());
    Ok(Work { graph, input: Tensor::scalar(1_i64), amount, error: Box::new(error), tolerance })
}

/// `length` gives the mean number of entries in a row.
fn sparse(length: impl Fn(usize) -> usize, width: usize) -> Result<Work> {
    let (mut rng, mut triplets) = (fastrand::Rng::with_seed(2), Vec::new());
    for (row, column) in (0..SIDE * SIDE).map(|at| (at / SIDE, at % SIDE)) {
        triplets.extend((rng.usize(..SIDE) < length(row)).then(|| (row, column, rng.f32() - 0.5)));
    }
    let (graph, matrix) = (Graph::new(), SparseMatrix::from_triplets([SIDE; 2], triplets.iter().copied())?);
    graph.output("y", matrix.matmul(graph.input("x", DType::F32, [SIDE, width])));
    let amount = Amount::Time;
    let error = move |x: &Tensor, y: &Tensor| {
        let (x, mut expected) = (floats(x)?, vec![0.0; SIDE * width]);
        for &(row, column, value) in &triplets {
            let sums = expected[row * width..][..width].iter_mut();
            sums.zip(&x[column * width..]).for_each(|(sum, own)| *sum += f64::from(value) * own);
        }
        Ok(relative_error(&floats(y)?, &expected))
    };
    Ok(Work { graph, input: normal(&[SIDE, width], 1)?, amount, error: Box::new(error), tolerance: 2e-5 })
}
