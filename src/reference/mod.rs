//! Each primitive on the host, in f64 and as plainly as it can be written.
//!
//! This folds small constants and is the tests' oracle. It never stands in for the GPU.

mod functions;

use crate::error::Result;
use crate::graph::{Expr, Node, Normalizer, Op, Operand, Reduction, Term};
use crate::tensor::{DType, Scalar, Tensor};

/// The elements of a view of `tensor`, in row-major order.
pub(crate) fn elements(operand: &Operand, tensor: &Tensor) -> Vec<Scalar> {
    let layout = operand.layout.merged();
    (0..layout.len()).map(|index| tensor.get(layout.position(index))).collect()
}

/// The result of a computed node that has no epilogue, given the arrays that its inputs view.
pub(crate) fn evaluate(node: &Node, arrays: &[Tensor]) -> Result<Tensor> {
    if node.len() == 0 {
        return Tensor::from_bytes(node.dtype, &node.shape, &[]);
    }
    let inputs: Vec<Vec<Scalar>> = node.inputs.iter().zip(arrays).map(|(view, array)| elements(view, array)).collect();
    let values = match &node.op {
        Op::Map(expr) => Some(map(expr, &inputs, node.len())),
        Op::MatMul => Some(matmul(node, &inputs[0], &inputs[1])),
        Op::Reduce(reduction) => {
            let length = inputs[0].len() / node.len();
            let row = |index: usize| reduce(*reduction, &inputs[0][index * length..][..length], arrays[0].dtype());
            Some((0..node.len()).map(row).collect())
        }
        Op::Normalize(normalizer) => {
            let rows = inputs[0].chunks(node.shape[node.shape.len() - 1]);
            Some(rows.flat_map(|row| normalize(*normalizer, row)).collect())
        }
        Op::Gather { axis, first, extent } => gather(node, *axis, *first, *extent, &inputs[0], &inputs[1]),
        Op::Concat { axis } => Some(concat(node, *axis, &inputs)),
        Op::Update { axis } => update(node, *axis, &inputs[0], inputs[1][0].int(), &inputs[2]),
        Op::Input { .. } | Op::State(_) | Op::Constant(_) | Op::Derived(_) => unreachable!("not a computed node"),
    };
    let values = values.ok_or_else(|| node.range_error().expect("only a position can be out of range"))?;
    Ok(Tensor::from_scalars(node.dtype, &node.shape, values.into_iter()))
}

fn map(expr: &Expr, inputs: &[Vec<Scalar>], len: usize) -> Vec<Scalar> {
    let mut values: Vec<Scalar> = Vec::new();
    let element = |index: usize| {
        values.clear();
        for step in &expr.steps {
            values.push(match &step.term {
                Term::Input(input) => inputs[*input][index],
                Term::Scalar(bits) => Scalar::from_bits(*bits, step.dtype),
                Term::Apply(function, arguments) => {
                    functions::apply(*function, |n| values[arguments[n]], arguments.len(), step.dtype)
                }
                Term::Result => unreachable!("only an epilogue has a result"),
            });
        }
        values[values.len() - 1]
    };
    (0..len).map(element).collect()
}

fn matmul(node: &Node, left: &[Scalar], right: &[Scalar]) -> Vec<Scalar> {
    let rank = node.shape.len();
    let (m, n, k) = (node.shape[rank - 2], node.shape[rank - 1], node.inputs[0].shape()[rank - 1]);
    let element = |index: usize| {
        let (batch, row, column) = (index / (m * n), index / n, index % n);
        let pairs = (0..k).map(|i| (left[row * k + i], right[(batch * k + i) * n + column]));
        if node.dtype.is_float() {
            Scalar::Float(pairs.fold(0.0, |sum, (a, b)| sum + a.float() * b.float()))
        } else {
            Scalar::Int(pairs.fold(0, |sum: i64, (a, b)| sum.wrapping_add(a.int().wrapping_mul(b.int()))))
        }
    };
    (0..node.len()).map(element).collect()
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
        Normalizer::Softmax | Normalizer::LogSoftmax => centred().map(f64::exp).sum(),
        _ => centred().map(|x| x * x).sum(),
    };
    centred().map(move |x| {
        Scalar::Float(match normalizer {
            Normalizer::Softmax => x.exp() / total,
            Normalizer::LogSoftmax => x - total.ln(),
            _ => x / (total / count + f64::from(normalizer.epsilon())).sqrt(),
        })
    })
}

/// The number of elements before an axis, and after it.
fn around(shape: &[usize], axis: usize) -> (usize, usize) {
    (shape[..axis].iter().product(), shape[axis + 1..].iter().product())
}

fn gather(
    node: &Node,
    axis: usize,
    first: usize,
    extent: usize,
    table: &[Scalar],
    indices: &[Scalar],
) -> Option<Vec<Scalar>> {
    let shape = node.inputs[0].shape();
    let (outer, inner) = around(shape, axis);
    let mut picked = Vec::new();
    for block in 0..outer {
        for index in indices.iter().map(|index| index.int()) {
            let from_start = if index < 0 { index + extent as i64 } else { index };
            let row = usize::try_from(from_start).ok().filter(|&row| row < extent)?;
            match row.checked_sub(first).filter(|&row| row < shape[axis]) {
                Some(row) => picked.extend(&table[(block * shape[axis] + row) * inner..][..inner]),
                None => picked.extend(std::iter::repeat_n(Scalar::Int(0), inner)),
            }
        }
    }
    Some(picked)
}

fn concat(node: &Node, axis: usize, inputs: &[Vec<Scalar>]) -> Vec<Scalar> {
    let (outer, _) = around(&node.shape, axis);
    let mut joined = Vec::new();
    for block in 0..outer {
        for input in inputs {
            let len = input.len() / outer;
            joined.extend(&input[block * len..][..len]);
        }
    }
    joined
}

fn update(node: &Node, axis: usize, target: &[Scalar], position: i64, block: &[Scalar]) -> Option<Vec<Scalar>> {
    let (outer, inner) = around(&node.shape, axis);
    let (size, rows) = (node.shape[axis], node.inputs[2].shape()[axis]);
    let position = usize::try_from(position).ok().filter(|&position| position <= size - rows)?;
    let (mut updated, len) = (target.to_vec(), rows * inner);
    for index in 0..outer {
        updated[(index * size + position) * inner..][..len].copy_from_slice(&block[index * len..][..len]);
    }
    Some(updated)
}
