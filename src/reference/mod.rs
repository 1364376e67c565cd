//! Each primitive on the host, in f64 and as plainly as it can be written.
//!
//! This folds small constants, and is the oracle of the tests and of `Session::check`. It never stands in for the GPU.

mod functions;
mod fused;
mod indexing;
mod random;
mod signals;
mod windows;

pub(crate) use fused::{evaluate_fused, interpret};

use crate::error::Result;
use crate::graph::{Causal, Expr, Node, Normalizer, Op, Operand, Program, Reduction, SparsePart, Term};
use crate::tensor::{DType, Scalar, Tensor};

/// The elements of a view of `tensor`, in row-major order.
pub(crate) fn elements(operand: &Operand, tensor: &Tensor) -> Vec<Scalar> {
    let layout = operand.layout.merged();
    (0..layout.len()).map(|index| tensor.get(layout.position(index))).collect()
}

/// The result of a computed node that has no epilogue, given the arrays that its inputs view.
pub(crate) fn evaluate(program: &Program, node: &Node, arrays: &[Tensor]) -> Result<Tensor> {
    if node.len() == 0 {
        return Tensor::from_bytes(node.dtype, &node.shape, &[]);
    }
    let inputs: Vec<Vec<Scalar>> = node.inputs.iter().zip(arrays).map(|(view, array)| elements(view, array)).collect();
    let values = match &node.op {
        Op::Map(expr) => Some(
            (0..node.len()).map(|index| value_of(expr, [Scalar::Int(0); 2], |input| inputs[input][index])).collect(),
        ),
        Op::MatMul => Some(matmul(node, &inputs[0], &inputs[1])),
        Op::Conv(slides) => Some(windows::conv(node, slides, &inputs[0], &inputs[1])),
        Op::Pool(reduction, slides) => Some(windows::pool(node, *reduction, slides, &inputs)),
        Op::Attention { score, causal } => Some(attention(node, score, *causal, &inputs)),
        Op::Sparse(part) => Some(sparse_matmul(node, *part, &inputs)),
        Op::Fourier(transform) => Some(signals::fourier(node, *transform, &inputs)),
        Op::Reduce(reduction) => {
            let length = inputs[0].len() / node.len();
            let row = |index: usize| reduce(*reduction, &inputs[0][index * length..][..length], arrays[0].dtype());
            Some((0..node.len()).map(row).collect())
        }
        Op::Normalize(normalizer) => {
            let rows = inputs[0].chunks(node.shape[node.shape.len() - 1]);
            Some(rows.flat_map(|row| normalize(*normalizer, row)).collect())
        }
        Op::Gather { axis, first, extent, .. } => {
            indexing::gather(node, *axis, *first, *extent, &inputs[0], &inputs[1])
        }
        Op::Pick { axis } => indexing::pick(node, *axis, &inputs[0], &inputs[1]),
        Op::Scatter { axis, join } => indexing::scatter(node, *axis, *join, &inputs),
        Op::Sort { descending, run, ways } => {
            Some(indexing::sort(node, *descending, run.saturating_mul(*ways), &inputs[0]))
        }
        Op::Concat { axis } => Some(indexing::concat(node, *axis, &inputs)),
        Op::Update { axis } => indexing::update(node, *axis, &inputs[0], inputs[1][0].int(), &inputs[2]),
        Op::Input { .. } | Op::State(_) | Op::Constant(_) | Op::Derived(_) => unreachable!("not a computed node"),
        Op::NormedMatMul { .. } => unreachable!("it is made after constants are folded"),
        Op::Custom { .. } => unreachable!("only a device runs WGSL"),
    };
    let values = values.ok_or_else(|| program.range_error(node).expect("only a position can be out of range"))?;
    Ok(Tensor::from_scalars(node.dtype, &node.shape, values.into_iter()))
}

fn value_of(expr: &Expr, [result, neighbour]: [Scalar; 2], input: impl Fn(usize) -> Scalar) -> Scalar {
    let mut values: Vec<Scalar> = Vec::with_capacity(expr.steps.len());
    for step in &expr.steps {
        values.push(match &step.term {
            Term::Result => result,
            Term::Neighbour => neighbour,
            Term::Input(index) => input(*index),
            Term::Scalar(bits) => Scalar::from_bits(*bits, step.dtype),
            Term::Apply(function, arguments) => {
                functions::apply(*function, |n| values[arguments[n]], arguments.len(), step.dtype)
            }
        });
    }
    values[expr.last()]
}

fn sum_of_products(pairs: impl Iterator<Item = (Scalar, Scalar)>, dtype: DType) -> Scalar {
    if dtype.is_float() {
        Scalar::Float(pairs.fold(0.0, |sum, (a, b)| sum + a.float() * b.float()))
    } else {
        Scalar::Int(pairs.fold(0, |sum: i64, (a, b)| sum.wrapping_add(a.int().wrapping_mul(b.int()))))
    }
}

fn matmul(node: &Node, left: &[Scalar], right: &[Scalar]) -> Vec<Scalar> {
    let rank = node.shape.len();
    let (m, n, k) = (node.shape[rank - 2], node.shape[rank - 1], node.inputs[0].shape()[rank - 1]);
    // Reading down a column would miss the cache at each step.
    let columns: Vec<Scalar> = (0..right.len()).map(|at| right[(at / (k * n) * k + at % k) * n + at / k % n]).collect();
    let element = |index: usize| {
        let (row, column) = (index / n, index / (m * n) * n + index % n);
        let pairs = left[row * k..][..k].iter().copied().zip(columns[column * k..].iter().copied());
        sum_of_products(pairs, node.dtype)
    };
    (0..node.len()).map(element).collect()
}

fn sparse_matmul(node: &Node, part: SparsePart, inputs: &[Vec<Scalar>]) -> Vec<Scalar> {
    let ([bounds, entries, dense], n) = ([&inputs[0], &inputs[1], &inputs[2]], node.shape[1]);
    let element = |index: usize| {
        let [start, end] = [0, 1].map(|side| bounds[index / n * 2 + side].int() as usize);
        let pair = |entry: usize| {
            let own = entries.chunks(2).nth(entry.checked_sub(part.first_entry)?)?;
            let row = (own[0].int() as usize).checked_sub(part.first_row)?;
            Some((Scalar::from_bits(own[1].int() as u64, DType::F32), dense.chunks(n).nth(row)?[index % n]))
        };
        sum_of_products((start..end).filter_map(pair), DType::F32)
    };
    (0..node.len()).map(element).collect()
}

fn attention(node: &Node, score: &Expr, causal: Option<Causal>, inputs: &[Vec<Scalar>]) -> Vec<Scalar> {
    let (&[.., m, width], &[.., n, depth]) = (&node.shape[..], node.inputs[1].shape()) else {
        unreachable!("matrices")
    };
    let mut attended = Vec::new();
    for (row, query) in inputs[0].chunks(depth).enumerate() {
        let first_key = row / m * n;
        let sees = |key: usize, Causal { offset, has_position, window }| {
            let position = if has_position { inputs[inputs.len() - 1][0].int() } else { 0 };
            let age = position.saturating_add((row % m) as i64 + offset as i64 - key as i64);
            age >= 0 && window.is_none_or(|keys| age < keys as i64)
        };
        let seen = (0..n).filter(|&key| causal.is_none_or(|causal| sees(key, causal)));
        let score = |key: usize| {
            let pairs = query.iter().copied().zip(inputs[1][(first_key + key) * depth..].iter().copied());
            value_of(score, [sum_of_products(pairs, DType::F32); 2], |input| inputs[3 + input][row * n + key])
        };
        let mut scores: Vec<Scalar> = seen.clone().map(score).collect();
        if scores.iter().all(|score| score.float() == f64::NEG_INFINITY) {
            scores.clear();
        }
        let weights: Vec<Scalar> = normalize(Normalizer::Softmax, &scores).collect();
        let pairs = |column| {
            let values = seen.clone().map(move |key| inputs[2][(first_key + key) * width + column]);
            weights.iter().copied().zip(values)
        };
        attended.extend((0..width).map(|column| sum_of_products(pairs(column), DType::F32)));
    }
    attended
}

fn reduce(reduction: Reduction, row: &[Scalar], dtype: DType) -> Scalar {
    let join = |a, &b| functions::apply(reduction.function(), |n| [a, b][n], 2, dtype);
    let value = row.iter().fold(reduction.identity(dtype), join);
    if !reduction.finds_index() {
        return value;
    }
    let index = row.iter().position(|&x| x == value || x.float().is_nan());
    Scalar::Int(index.expect("the extreme is one of the elements") as i64)
}

fn normalize(normalizer: Normalizer, row: &[Scalar]) -> impl Iterator<Item = Scalar> {
    let row = || row.iter().map(|x| x.float());
    let count = row().len() as f64;
    let centre = match normalizer {
        Normalizer::Softmax | Normalizer::LogSoftmax => row().fold(f64::NEG_INFINITY, f64::max),
        Normalizer::LayerNorm { .. } => row().sum::<f64>() / count,
        Normalizer::RmsNorm { .. } => 0.0,
    };
    let centred = move || row().map(move |x| x - centre);
    let total: f64 = match normalizer {
        Normalizer::Softmax => centred().map(f64::exp).sum(),
        // This leaves out the largest power, which is 1 and would swallow small ones.
        Normalizer::LogSoftmax => {
            let peak = centred().position(|x| x == 0.0);
            centred().enumerate().filter(|&(at, _)| Some(at) != peak).map(|(_, x)| x.exp()).sum()
        }
        _ => centred().map(|x| x * x).sum(),
    };
    centred().map(move |x| {
        Scalar::Float(match normalizer {
            Normalizer::Softmax => x.exp() / total,
            Normalizer::LogSoftmax => x - total.ln_1p(),
            _ => x / (total / count + f64::from(normalizer.epsilon())).sqrt(),
        })
    })
}
