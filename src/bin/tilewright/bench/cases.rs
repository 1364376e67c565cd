//! The cases, each with a check in f64. Their names are those of `benches/measure.py`.

use tilewright::{Attention, DType, Graph, Tensor, Value, Window};

use super::host::{floats, relative_error, widen, worst};
use crate::Result;
use crate::samples::normal;

const ROWS: usize = 16384;
const COLUMNS: usize = 4096;
const EPSILON: f32 = 1e-5;

pub struct Case {
    pub name: String,
    pub make: Box<dyn Fn() -> Result<Work>>,
}

impl Case {
    pub fn new(name: impl Into<String>, make: impl Fn() -> Result<Work> + 'static) -> Self {
        Self { name: name.into(), make: Box::new(make) }
    }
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
    /// The time itself.
    Time,
    /// The time itself, from host to host.
    RoundTrip,
}

type OnDevice = for<'g> fn(Value<'g>) -> Value<'g>;
type OnHost = fn(&[f64]) -> Vec<f64>;

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in [DType::F32, DType::F16] {
        for [m, k, n] in [[4096, 4096, 4096], [1000, 1000, 1000], [128, 768, 3072]] {
            let amount = Amount::Flops(2.0 * m as f64 * k as f64 * n as f64);
            cases.push(Case::new(format!("matmul {dtype} {m}x{k}x{n}"), move || matmul(dtype, [m, k, n], amount)));
        }
        cases.push(Case::new(format!("conv {dtype} 32x128x56x56 3x3"), move || conv(dtype, [32, 128, 56, 3])));
        cases.push(Case::new(format!("attention {dtype} 4x16x2048x64"), move || attention(dtype, [4, 16, 2048, 64])));
    }
    for (dtype, size) in [(DType::F32, 4), (DType::F16, 2)] {
        let amount = Amount::Bytes((size * COLUMNS * COLUMNS) as f64);
        let name = format!("matvec {dtype} {COLUMNS}x{COLUMNS}");
        cases.push(Case::new(name, move || matmul(dtype, [1, COLUMNS, COLUMNS], amount)));
    }
    let by_row: [(&str, OnDevice, OnHost); 4] = [
        ("copy", |x| x, <[f64]>::to_vec),
        ("silu", |x| x.silu(), silu),
        ("softmax", |x| x.softmax(-1), softmax),
        ("layernorm", |x| x.layer_norm(EPSILON), layer_norm),
    ];
    for (name, device, host) in by_row {
        let amount = Amount::Bytes((8 * ROWS * COLUMNS) as f64);
        cases.push(Case::new(name, move || rows([ROWS, COLUMNS], device, host, amount)));
    }
    cases.push(Case::new("round trip", || rows([1, 64], |x| x.silu(), silu, Amount::RoundTrip)));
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
    Ok(Work { graph, input: normal(&shape, 1)?, amount, error: Box::new(error), tolerance: 2e-5 })
}

/// The right operand is a weight.
fn matmul(dtype: DType, [m, k, n]: [usize; 3], amount: Amount) -> Result<Work> {
    let (graph, weight) = (Graph::new(), normal(&[k, n], 2)?.cast(dtype));
    graph.output("y", graph.input("x", dtype, [m, k]).matmul(graph.constant(&weight)));
    // Freivalds' check: y p = x (w p) for random probes p tests every element in quadratic time.
    let error = move |x: &Tensor, y: &Tensor| {
        let [x, y, weight] = [x, y, &weight].map(|matrix| matrix.cast(DType::F32));
        let (mut got, mut expected) = (Vec::new(), Vec::new());
        for seed in 3..7 {
            let probe = widen(normal(&[1, n], seed)?.as_slice()?);
            got.extend(times(&y, &probe)?);
            expected.extend(times(&x, &times(&weight, &probe)?)?);
        }
        Ok(relative_error(&got, &expected))
    };
    let input = normal(&[m, k], 1)?.cast(dtype);
    Ok(Work { graph, input, amount, error: Box::new(error), tolerance: tolerance(dtype) })
}

fn times(matrix: &Tensor, vector: &[f64]) -> Result<Vec<f64>> {
    let dot = |row: &[f32]| row.iter().zip(vector).map(|(&a, b)| f64::from(a) * b).sum();
    Ok(matrix.as_slice()?.chunks(vector.len()).map(dot).collect())
}

fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F16 { 2e-3 } else { 2e-5 }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Square images with their channels last, as the peer's are, and as many filters as channels.
fn conv(dtype: DType, [batch, channels, side, taps]: [usize; 4]) -> Result<Work> {
    let (graph, weight) = (Graph::new(), normal(&[channels, channels, taps, taps], 2)?.cast(dtype));
    let (shape, window) = ([batch, side, side, channels], Window::default().padding([taps / 2]));
    let image = graph.input("x", dtype, shape).permute([0, 3, 1, 2]);
    graph.output("y", image.conv(graph.constant(&weight), &window).permute([0, 2, 3, 1]));
    // As for a matmul: a random mix of each pixel's results is the convolution with that mix of filters.
    let error = move |x: &Tensor, y: &Tensor| {
        let (x, weight, probe) = (floats(x)?, floats(&weight)?, floats(&normal(&[channels], 3)?)?);
        let mix = |tap: usize, channel: usize| {
            (0..channels).map(|filter| probe[filter] * weight[(filter * channels + channel) * taps * taps + tap]).sum()
        };
        let mixed: Vec<Vec<f64>> =
            (0..taps * taps).map(|tap| (0..channels).map(|channel| mix(tap, channel)).collect()).collect();
        let term = |pixel: usize, tap: usize| {
            let inside = |at: usize| at.checked_sub(taps / 2).filter(|&at| at < side);
            let (row, column) = (inside(pixel / side % side + tap / taps)?, inside(pixel % side + tap % taps)?);
            Some(dot(&x[((pixel / side / side * side + row) * side + column) * channels..], &mixed[tap]))
        };
        let expected: Vec<f64> =
            (0..batch * side * side).map(|pixel| (0..taps * taps).filter_map(|tap| term(pixel, tap)).sum()).collect();
        Ok(relative_error(&times(&y.cast(DType::F32), &probe)?, &expected))
    };
    let amount = Amount::Flops(2.0 * (batch * side * side * channels) as f64 * (channels * taps * taps) as f64);
    let input = normal(&shape, 1)?.cast(dtype);
    Ok(Work { graph, input, amount, error: Box::new(error), tolerance: tolerance(dtype) })
}

/// One tensor is the queries, keys and values, as for the peer.
fn attention(dtype: DType, shape @ [batch, heads, length, head_dim]: [usize; 4]) -> Result<Work> {
    /// A prime, so that the rows which are checked fall on every place in a tile.
    const ROWS_APART: usize = 61;
    let graph = Graph::new();
    let x = graph.input("x", dtype, shape);
    graph.output("y", x.attention(x, x, &Attention::default()));
    let error = move |x: &Tensor, y: &Tensor| {
        let (x, y, mut got, mut expected) = (floats(x)?, floats(y)?, Vec::new(), Vec::new());
        for row in (0..batch * heads * length).step_by(ROWS_APART) {
            let head = || x[row / length * length * head_dim..].chunks(head_dim).take(length);
            let (query, scale) = (&x[row * head_dim..], (head_dim as f64).sqrt());
            let weights = softmax(&head().map(|key| dot(key, query) / scale).collect::<Vec<_>>());
            let mean = |column: usize| head().zip(&weights).map(|(value, weight)| value[column] * weight).sum::<f64>();
            expected.extend((0..head_dim).map(mean));
            got.extend(&y[row * head_dim..][..head_dim]);
        }
        Ok(relative_error(&got, &expected))
    };
    let amount = Amount::Flops(4.0 * (batch * heads * length * head_dim) as f64 * length as f64);
    let input = normal(&shape, 1)?.cast(dtype);
    Ok(Work { graph, input, amount, error: Box::new(error), tolerance: 2.0 * tolerance(dtype) })
}
