//! Recovers attention: a matmul, any elementwise work on it, a softmax, and a second matmul.

use super::prelude::*;
use crate::ir::fits_flash_attention;

const MOST_MAPS: usize = 8;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    let uses = schedule.use_counts();
    for id in 0..schedule.nodes.len() {
        if let Some(attention) = (Matcher { schedule, uses: &uses }).recover(&schedule.nodes[id]) {
            schedule.fuse(id, attention);
        }
    }
    Ok(())
}

struct Matcher<'p> {
    schedule: &'p Schedule,
    uses: &'p [usize],
}

impl<'p> Matcher<'p> {
    fn recover(&self, node: &'p Node) -> Option<Node> {
        let (Op::MatMul(Gemm { is_of_bytes: false, .. }), [weights, values]) = (&node.op, &node.inputs[..]) else {
            return None;
        };
        let softmax = self.softmax(weights)?;
        let (product, maps) = self.path(&softmax.inputs[0], MOST_MAPS)?;
        let (scores, rank) = (weights.shape(), node.shape.len());
        let (head_dim, matrix) = (*product.inputs[0].shape().last()?, &scores[rank - 2..]);
        let fits = fits_flash_attention([head_dim, node.shape[rank - 1]]) && node.len() > 0;
        if !fits || !product.shape.ends_with(matrix) || softmax.shape.last() != matrix.last() {
            return None;
        }
        let shaped = |operand: &Operand, matrix: &[usize]| {
            Some(operand.viewed(operand.layout.reshaped(&[&scores[..rank - 2], matrix].concat())?))
        };
        let ((queries, query_factor), (keys, key_factor)) =
            (self.unscaled(&product.inputs[0]), self.unscaled(&product.inputs[1]));
        let (queries, keys) = (shaped(&queries, &[matrix[0], head_dim])?, shaped(&keys, &[head_dim, matrix[1]])?);
        let order: Vec<usize> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
        let mut inputs = vec![queries, keys.viewed(keys.layout.permuted(&order)), values.clone()];

        let mut score = Expr::of(Term::Result, DType::F32);
        let factor = score.push_scalar(Scalar::Float(query_factor * key_factor), DType::F32);
        score.apply(Function::Mul, [0, factor], DType::F32);
        for (expr, operands, along) in maps {
            let (before, first) = (score.last(), inputs.len() - 3);
            for (_, mask) in operands.iter().enumerate().filter(|&(index, _)| index != along) {
                inputs.push(shaped(mask, matrix)?);
            }
            score.append(expr, |score, index, dtype| match index == along {
                true => before,
                false => score.push(Term::Input(first + index - usize::from(index > along)), dtype),
            });
        }
        let fused = Node::new(
            FlashAttention { score, causal: None, gives_log_total: false }.into(),
            inputs,
            node.dtype,
            &node.shape,
            node.origin,
        );
        // It is recovered alike on every device.
        Some(fused).filter(|fused| fused.bindings() <= Capabilities::PORTABLE.storage_buffers)
    }

    /// The node that `operand` is all of, if it has no more than `readers`.
    fn private(&self, operand: &Operand, readers: usize) -> Option<&'p Node> {
        whole(self.schedule, operand)
            .filter(|node| self.uses[operand.node] <= readers && node.dtype.widened() == DType::F32)
    }

    /// The softmax that gives `weights`, through casts, and through the zeroing of rows that are all masked.
    fn softmax(&self, mut weights: &'p Operand) -> Option<&'p Node> {
        let mut readers = 1;
        loop {
            let node = self.private(weights, readers)?;
            (weights, readers) = match (&node.op, arguments(node, Function::Cast), arguments(node, Function::Select)) {
                (Op::Normalize(Normalizer::Softmax), ..) => return Some(node),
                (_, Some([Arg::Tensor(x)]), _) => (x, 1),
                (_, _, Some([Arg::Tensor(test), zero, Arg::Tensor(x)])) if zero.is(0.0) && self.is_nan_of(test, x) => {
                    (x, 3)
                }
                _ => return None,
            };
        }
    }

    fn is_nan_of(&self, test: &Operand, x: &Operand) -> bool {
        let is_x = |arg: &Arg| arg.tensor().is_some_and(|own| same(own, x));
        matches!(whole(self.schedule, test).and_then(applied), Some((Function::NotEqual, args)) if args.iter().all(is_x))
    }

    /// The matmul that `scores` come from, and the maps on the way, each with the input that they come by.
    #[allow(clippy::type_complexity)]
    fn path(&self, scores: &Operand, maps: usize) -> Option<(&'p Node, Vec<(&'p Expr, &'p [Operand], usize)>)> {
        let node = self.private(scores, 1)?;
        match &node.op {
            Op::MatMul(Gemm { is_of_bytes: false, .. }) => Some((node, Vec::new())),
            Op::Map(expr) if maps > 0 && expr.loops() == 0 => {
                node.inputs.iter().enumerate().find_map(|(along, input)| {
                    let (product, mut path) = self.path(input, maps - 1)?;
                    path.push((expr, &node.inputs[..], along));
                    Some((product, path))
                })
            }
            _ => None,
        }
    }

    /// Exporters scale the queries and keys, which the kernel does to the scores for nothing.
    fn unscaled(&self, operand: &Operand) -> (Operand, f64) {
        let found = scaled(&self.schedule.nodes[operand.node]).filter(|(_, factor)| (1e-6..1e6).contains(factor));
        found.and_then(|(x, factor)| Some((seen_through(operand, x)?, factor))).unwrap_or((operand.clone(), 1.0))
    }
}
