//! The cases, each with a check in f64. Their names are those of `benches/measure.py`.

use tilewright::{DType, Graph, Tensor, Value};

use crate::Result;

const ROWS: usize = 16384;
const COLUMNS: usize = 4096;
const EPSILON: f32 = 1e-5;

pub struct Case {
    pub name: String,
    pub make: Box<dyn Fn() -> Result<Work>>,
}

/// A graph from "x" to "y".
pub struct Work {
    pub graph: Graph,
    pub input: Tensor,
    pub amount: Amount,
    pub error: Box<Check>,
    pub tolerance: f64,
}

/// From an input and its output to the output's relative error.
type Check = dyn Fn(&Tensor, &Tensor) -> Result<f64>;

#[derive(Clone, Copy)]
pub enum Amount {
    Flops(f64),
    /// Read and written.
    Bytes(f64),
    /// The time itself, from host to host.
    RoundTrip,
}

type OnDevice = for<'g> fn(Value<'g>) -> Value<'g>;
type OnHost = fn(&[f64]) -> Vec<f64>;

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |name: String, make: Box<dyn Fn() -> Result<Work>>| cases.push(Case { name, make });
    for dtype in [DType::F32, DType::F16] {
        for [m, k, n] in [[4096, 4096, 4096], [1000, 1000, 1000], [128, 768, 3072]] {
            let amount = Amount::Flops(2.0 * m as f64 * k as f64 * n as f64);
            add(format!("matmul {dtype} {m}x{k}x{n}"), Box::new(move || matmul(dtype, [m, k, n], amount)));
        }
    }
    for (dtype, size) in [(DType::F32, 4), (DType::F16, 2)] {
        let amount = Amount::Bytes((size * COLUMNS * COLUMNS) as f64);
        add(
            format!("matvec {dtype} {COLUMNS}x{COLUMNS}"),
            Box::new(move || matmul(dtype, [1, COLUMNS, COLUMNS], amount)),
        );
    }
    let by_row: [(&str, OnDevice, OnHost); 4] = [
        ("copy", |x| x, <[f64]>::to_vec),
        ("silu", |x| x.silu(), silu),
        ("softmax", |x| x.softmax(-1), softmax),
        ("layernorm", |x| x.layer_norm(EPSILON), layer_norm),
    ];
    for (name, device, host) in by_row {
        let amount = Amount::Bytes((8 * ROWS * COLUMNS) as f64);
        add(name.into(), Box::new(move || rows([ROWS, COLUMNS], device, host, amount)));
    }
    add("round trip".into(), Box::new(|| rows([1, 64], |x| x.silu(), silu, Amount::RoundTrip)));
    cases
}

fn silu(row: &[f64]) -> Vec<f64> {
    row.iter().map(|x| x / (1.0 + (-x).exp())).collect()
}

fn softmax(row: &[f64]) -> Vec<f64> {
    let powers: Vec<f64> = row.iter().map(|x| x.exp()).collect();
    let total: f64 = powers.iter().sum();
    powers.iter().map(|power| power / total).collect()
}

fn layer_norm(row: &[f64]) -> Vec<f64> {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    row.iter().map(|x| (x - mean) / (variance + f64::from(EPSILON)).sqrt()).collect()
}

fn rows(shape: [usize; 2], device: OnDevice, host: OnHost, amount: Amount) -> Result<Work> {
    let graph = Graph::new();
    graph.output("y", device(graph.input("x", DType::F32, shape)));
    let error = move |x: &Tensor, y: &Tensor| {
        let pairs = x.as_slice::<f32>()?.chunks(shape[1]).zip(y.as_slice::<f32>()?.chunks(shape[1]));
        Ok(worst(pairs.map(|(x, y)| relative_error(&widen(y), &host(&widen(x))))))
    };
    Ok(Work { graph, input: normal(shape, 1)?, amount, error: Box::new(error), tolerance: 2e-5 })
}

/// The right side is a weight.
fn matmul(dtype: DType, [m, k, n]: [usize; 3], amount: Amount) -> Result<Work> {
    let (graph, weight) = (Graph::new(), normal([k, n], 2)?.cast(dtype));
    graph.output("y", graph.input("x", dtype, [m, k]).matmul(graph.constant(&weight)));
    // Freivalds' check: y p = x (w p) for random probes p tests every element in quadratic time.
    let error = move |x: &Tensor, y: &Tensor| {
        let [x, y, weight] = [x, y, &weight].map(|matrix| matrix.cast(DType::F32));
        let (mut got, mut expected) = (Vec::new(), Vec::new());
        for seed in 3..7 {
            let probe = widen(normal([1, n], seed)?.as_slice()?);
            got.extend(times(&y, &probe)?);
            expected.extend(times(&x, &times(&weight, &probe)?)?);
        }
        Ok(relative_error(&got, &expected))
    };
    let tolerance = if dtype == DType::F16 { 2e-3 } else { 2e-5 };
    Ok(Work { graph, input: normal([m, k], 1)?.cast(dtype), amount, error: Box::new(error), tolerance })
}

fn times(matrix: &Tensor, vector: &[f64]) -> Result<Vec<f64>> {
    let dot = |row: &[f32]| row.iter().zip(vector).map(|(&a, b)| f64::from(a) * b).sum();
    Ok(matrix.as_slice()?.chunks(vector.len()).map(dot).collect())
}

/// Standard normal values, like the peers': a GPU's speed depends on its data.
fn normal(shape: [usize; 2], seed: u64) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let draw = |_| (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos();
    Ok(Tensor::new(shape, (0..shape[0] * shape[1]).map(draw).collect::<Vec<f32>>())?)
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// The largest error, over the root mean square of what is expected.
fn relative_error(got: &[f64], expected: &[f64]) -> f64 {
    let scale = (expected.iter().map(|x| x * x).sum::<f64>() / expected.len() as f64).sqrt();
    worst(got.iter().zip(expected).map(|(got, expected)| (got - expected).abs())) / scale
}

/// A NaN is the worst of all.
fn worst(errors: impl Iterator<Item = f64>) -> f64 {
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}
