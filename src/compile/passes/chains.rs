//! Merges each map into the one map that reads it.

use std::cmp::Reverse;

use super::prelude::*;
use crate::support::order::sort_indices;

/// An expression this short is worth computing again for each element that it is broadcast to.
const CHEAP: usize = 6;

pub(super) fn run(schedule: &mut Schedule, capabilities: &Capabilities) -> Result<()> {
    let mut uses = schedule.use_counts();
    // From the last map back, so that the branches of a diamond merge before its root does.
    for id in (0..schedule.nodes.len()).rev() {
        let (earlier, rest) = schedule.nodes.split_at_mut(id);
        let Node { op: Op::Map(expr), inputs, fused, .. } = &mut rest[0] else { continue };
        if uses[id] == 0 {
            continue;
        }
        let mut next = Some(Chain::of(expr, inputs));
        while let Some(chain) = next {
            inputs.iter().for_each(|input| uses[input.node] -= 1);
            chain.inputs.iter().for_each(|input| uses[input.node] += 1);
            // A map that was merged away no longer reads anything.
            let mut unread = Vec::from_iter(inputs.iter().map(|input| input.node).filter(|&node| uses[node] == 0));
            sort_indices(&mut unread, |node| node);
            unread.dedup();
            for merged in unread {
                earlier[merged].inputs.iter().for_each(|input| uses[input.node] -= 1);
                fused.splice(..0, earlier[merged].origins());
            }
            (*expr, *inputs) = (chain.expr, chain.inputs);

            let mut candidates: Vec<usize> = (0..inputs.len()).filter(|&index| uses[inputs[index].node] <= 2).collect();
            sort_indices(&mut candidates, |index| Reverse(inputs[index].node));
            next = candidates.into_iter().find_map(|index| {
                let producer = &earlier[inputs[index].node];
                let chain = match uses[inputs[index].node] {
                    1 => Chain::merging(expr, inputs, index, producer),
                    _ => Chain::merging_pairs(expr, inputs, index, producer),
                };
                chain.filter(|chain| map::fits(&chain.expr, chain.inputs.len(), capabilities))
            });
        }
    }
    Ok(())
}

/// An expression that reads each distinct view once.
#[derive(Default)]
struct Chain {
    expr: Expr,
    inputs: Vec<Operand>,
}

impl Chain {
    fn of(expr: &Expr, inputs: &[Operand]) -> Self {
        let mut chain = Self::default();
        chain.append(expr, inputs, None);
        chain
    }

    /// `expr`, with its input `index` computed by the expression of `producer`, if that is a map.
    fn merging(expr: &Expr, inputs: &[Operand], index: usize, producer: &Node) -> Option<Self> {
        let (Op::Map(inner), view) = (&producer.op, &inputs[index].layout) else { return None };
        if view.len() > view.distinct_len() && inner.steps.len() > CHEAP {
            return None;
        }
        let seen = |input: &Operand| Some(input.viewed(view.through(&input.layout)?));
        let mut chain = Self::of(inner, &producer.inputs.iter().map(seen).collect::<Option<Vec<_>>>()?);
        chain.append(expr, inputs, Some((index, chain.expr.steps.len() - 1)));
        Some(chain)
    }

    /// The same, for a short map whose elements are each read with their neighbour, such as a bias before RoPE or a gate.
    /// It is computed for each of the two, so that the whole chain can be one epilogue.
    fn merging_pairs(expr: &Expr, inputs: &[Operand], index: usize, producer: &Node) -> Option<Self> {
        neighbour_of(inputs, index, producer.len())
            .filter(|_| matches!(&producer.op, Op::Map(own) if own.steps.len() <= CHEAP))?;
        let first = Self::merging(expr, inputs, index, producer)?;
        let neighbour = first.inputs.iter().position(|input| input.node == inputs[index].node)?;
        Self::merging(&first.expr, &first.inputs, neighbour, producer)
    }

    /// `computed` names an input that an earlier step stands for.
    fn append(&mut self, expr: &Expr, inputs: &[Operand], computed: Option<(usize, usize)>) {
        self.expr.append(expr, |expr, index, dtype| match computed {
            Some((input, step)) if input == index => step,
            _ => {
                let input = inputs[index].viewed(inputs[index].layout.merged());
                let known = self.inputs.iter().position(|other| *other == input);
                let term = Term::Input(known.unwrap_or(self.inputs.len()));
                self.inputs.extend(known.is_none().then_some(input));
                expr.steps.iter().position(|step| step.term == term).unwrap_or_else(|| expr.push(term, dtype))
            }
        });
    }
}
