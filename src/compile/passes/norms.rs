//! Recovers layer norm and RMS norm from the means, squares and roots that exporters spell them as.

use super::prelude::*;

pub(super) fn run(schedule: &mut Schedule, _: &Capabilities) -> Result<()> {
    for id in 0..schedule.nodes.len() {
        if let Some(norm) = recover(schedule, &schedule.nodes[id]) {
            schedule.fuse(id, norm);
        }
    }
    Ok(())
}

fn recover(schedule: &Schedule, node: &Node) -> Option<Node> {
    let rows = Rows { schedule, shape: &node.shape };
    let (x, padded) = match applied(node).filter(|_| node.len() > 0)? {
        (Function::Div, args) => (args[0].tensor()?, rows.root(rows.per_row(args[1])?)?),
        (Function::Mul, args) => {
            let scaled = |x: usize| Some((args[x].tensor()?, rows.inverse_root(rows.per_row(args[1 - x])?)?));
            scaled(0).or_else(|| scaled(1))?
        }
        _ => return None,
    };
    let (variance, epsilon) = with_number(padded, Function::Add)?;
    let squares = whole(schedule, rows.mean(whole(schedule, variance)?)?)?;
    let squared = match arguments(squares, Function::Mul) {
        Some([Arg::Tensor(a), Arg::Tensor(b)]) if same(a, b) => a,
        _ => with_number(squares, Function::Pow).filter(|&(_, power)| power == 2.0)?.0,
    };
    let epsilon = (epsilon as f32).to_bits();
    // Some exporters take the mean off twice, once for the variance and once for the result.
    let (input, normalizer) = match (rows.centred(x), rows.centred(squared)) {
        (Some(x), Some(squared)) if same(x, squared) => (x, Normalizer::LayerNorm { epsilon }),
        _ if same(x, squared) => (x, Normalizer::RmsNorm { epsilon }),
        _ => return None,
    };
    let input = input.viewed(input.layout.reshaped(&node.shape)?);
    Some(Node::new(Op::Normalize(normalizer), vec![input], node.dtype, &node.shape, node.origin))
}

/// Matches work on the last axis of `shape`.
struct Rows<'p> {
    schedule: &'p Schedule,
    shape: &'p [usize],
}

impl<'p> Rows<'p> {
    /// The node that `arg` repeats along each row.
    fn per_row(&self, arg: Arg<'_>) -> Option<&'p Node> {
        let (operand, &length) = (arg.tensor()?, self.shape.last()?);
        let node = &self.schedule.nodes[operand.node];
        (operand.layout.merged() == Layout::from_axes([(node.len(), 1), (length, 0)], 0).merged()).then_some(node)
    }

    fn argument(&self, node: &'p Node, function: Function) -> Option<&'p Node> {
        let [x] = arguments(node, function)?;
        whole(self.schedule, x.tensor()?)
    }

    fn root(&self, node: &'p Node) -> Option<&'p Node> {
        self.argument(node, Function::Sqrt)
    }

    fn inverse_root(&self, node: &'p Node) -> Option<&'p Node> {
        match arguments(node, Function::Div) {
            Some([one, Arg::Tensor(root)]) if one.is(1.0) => self.root(whole(self.schedule, root)?),
            _ => self.argument(node, Function::Rsqrt),
        }
    }

    /// What `node` is the mean of each row of.
    fn mean(&self, node: &'p Node) -> Option<&'p Operand> {
        let (sum, count) = with_number(self.argument(node, Function::Cast).unwrap_or(node), Function::Div)?;
        let (sum, &length) = (whole(self.schedule, sum)?, self.shape.last()?);
        let is_mean = matches!(sum.op, Op::Reduce(Reduction::Sum)) && count == length as f64;
        sum.inputs.first().filter(|rows| is_mean && rows.layout.len() == sum.len() * length)
    }

    /// What `operand` is, before each row's mean is taken off.
    fn centred(&self, operand: &Operand) -> Option<&'p Operand> {
        let [x, mean] = arguments(whole(self.schedule, operand)?, Function::Sub)?;
        x.tensor().filter(|x| self.per_row(mean).and_then(|mean| self.mean(mean)).is_some_and(|rows| same(rows, x)))
    }
}
