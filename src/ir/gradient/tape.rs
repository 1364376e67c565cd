//! One backward pass: walks the nodes from the last to the first, and adds up the gradient by each value.

use std::collections::HashMap;
use std::ops::Range;

use super::{Backward, CustomRule};
use crate::error::Error;
use crate::ir::{Checked, Graph, Node, NodeId, Op, Value, ValueId, axes};
use crate::support::order::sort_by_key;

pub(super) struct Tape<'g> {
    g: &'g Graph,
    sources: Vec<ValueId>,
    /// The first of their nodes. The lists below start there.
    first: NodeId,
    /// Whether each node follows from a source, through floats.
    depends: Vec<bool>,
    /// Whether each is a norm or a view of one. That is computed again sooner than kept, so that it fuses with its scale.
    is_norm: Vec<bool>,
    terms: HashMap<ValueId, Terms<'g>>,
    /// The nodes that have been recomputed, and their copies.
    copies: HashMap<NodeId, NodeId>,
}

/// What has been added to a gradient.
#[derive(Default)]
struct Terms<'g> {
    whole: Option<Value<'g>>,
    /// Each with its axis and its range. Padding each to the whole would take quadratic time.
    slices: Vec<(usize, Range<usize>, Value<'g>)>,
}

impl<'g> Tape<'g> {
    pub fn new(g: &'g Graph, sources: &[ValueId]) -> Self {
        let len = g.program().nodes.len();
        let first = sources.iter().map(|own| own.node).min().unwrap_or(len);
        let (depends, is_norm, (terms, copies)) =
            (vec![false; len - first], vec![false; len - first], Default::default());
        let mut tape = Self { g, sources: sources.into(), first, depends, is_norm, terms, copies };
        sources.iter().for_each(|own| tape.depends[own.node - first] = true);
        for id in first..len {
            tape.depends[id - first] |= tape.inputs_of(id).iter().any(|&input| tape.wants(input));
            let Node { op, inputs, .. } = &g.program().nodes[id];
            tape.is_norm[id - first] = match op {
                Op::Normalize(own) => own.normalizer.is_norm(),
                Op::View(_) => tape.is_norm(inputs[0].node),
                _ => false,
            };
        }
        tape
    }

    /// The gradient by each source, given that by each of some results.
    pub fn run(mut self, seeds: &[(Value<'g>, Value<'g>)]) -> Checked<Vec<Option<Value<'g>>>> {
        let (g, mut totals) = (self.g, HashMap::new());
        for &(result, gradient) in seeds {
            self.add(result.id()?, gradient);
        }
        for id in (self.first..self.first + self.depends.len()).rev() {
            let (origin, count) = (g.program().nodes[id].origin, g.program().nodes[id].results.len());
            let results = Vec::from_iter((0..count).map(|result| ValueId { node: id, result }));
            if !results.iter().any(|result| self.terms.contains_key(result)) {
                continue;
            }
            g.on_behalf_of(origin, || {
                totals.extend(results.iter().filter_map(|&result| Some((result, self.total(result)?))));
                let total = |result| totals.get(result).copied().unwrap_or_else(|| g.value(*result).zeros_like());
                let outcome = self.step_back(id, &results, results.iter().map(total).collect());
                outcome.map_err(|why| {
                    Error::unsupported(format!("the gradient of {}", g.program().labels.name(origin)), why)
                })
            })?;
        }
        Ok(self.sources.iter().map(|source| totals.get(source).copied()).collect())
    }

    fn step_back(&mut self, id: NodeId, results: &[ValueId], gradients: Vec<Value<'g>>) -> Checked<()> {
        let (g, targets) = (self.g, self.inputs_of(id));
        if !targets.iter().any(|&target| self.wants(target)) {
            return Ok(());
        }
        if self.original_of(id).is_some() {
            targets.into_iter().zip(gradients).for_each(|(target, gradient)| self.add(target, gradient));
            return Ok(());
        }
        let [inputs, results] =
            [&targets[..], results].map(|all| Vec::from_iter(all.iter().map(|&own| self.forward_value(own, id))));
        let (op, custom) = (g.program().nodes[id].op.clone(), g.annotations().rules.get(&id).cloned());
        let mut at = Backward { tape: self, targets, inputs, results, gradients };
        let Some(CustomRule { rule, .. }) = custom else { return op.gradient(&mut at) };
        for (input, gradient) in rule(at.gradients[0], &at.inputs).into_iter().enumerate() {
            match at.inputs.get(input).map(|own| own.of()) {
                _ if !std::ptr::eq(gradient.graph, g) => return Err("its rule gives a value of another graph".into()),
                Some(wanted) if wanted.shape == gradient.shape() => at.give(input, || gradient)?,
                Some(wanted) => return Err(format!("its rule gives {} for input {input}, {wanted}", gradient.of())),
                None => return Err(format!("its rule gives more gradients than its {input} inputs")),
            }
        }
        Ok(())
    }

    /// Those that a gradient may flow to.
    fn inputs_of(&self, id: NodeId) -> Vec<ValueId> {
        if let Some(node) = self.original_of(id) {
            return (0..self.g.program().nodes[node].results.len()).map(|result| ValueId { node, result }).collect();
        }
        let custom = self.g.annotations().rules.get(&id).map(|own| own.inputs.clone());
        custom.unwrap_or_else(|| self.g.program().nodes[id].inputs.clone())
    }

    /// What an earlier pass has recomputed as this node. That takes its gradient, since it may be a source.
    fn original_of(&self, id: NodeId) -> Option<NodeId> {
        self.g.annotations().originals.get(&id).copied().filter(|&own| own >= self.first)
    }

    pub fn wants(&self, value: ValueId) -> bool {
        let (program, place) = (self.g.program(), value.node.checked_sub(self.first));
        let of = program.type_of(value);
        place.is_some_and(|place| self.depends[place]) && of.dtype.is_float() && of.len() > 0
    }

    fn is_norm(&self, node: NodeId) -> bool {
        node.checked_sub(self.first).is_some_and(|place| self.is_norm[place])
    }

    pub fn add(&mut self, target: ValueId, gradient: Value<'g>) {
        if self.wants(target) {
            let (of, whole) = (self.g.value(target).of(), &mut self.terms.entry(target).or_default().whole);
            let gradient = if gradient.shape() == of.shape { gradient } else { gradient.sum_to(&of.shape) };
            let gradient = gradient.cast(of.dtype);
            *whole = Some(whole.map_or(gradient, |earlier| earlier + gradient));
        }
    }

    pub fn add_slice(&mut self, target: ValueId, axis: usize, range: Range<usize>, gradient: Value<'g>) {
        self.terms.entry(target).or_default().slices.push((axis, range, gradient));
    }

    /// Slices that lie side by side are joined, with zeros between them.
    fn total(&mut self, value: ValueId) -> Option<Value<'g>> {
        let (Terms { whole, mut slices }, of) = (self.terms.remove(&value)?, self.g.value(value).of());
        let gap = |axis, len| (len > 0).then(|| self.g.zeros(of.dtype, axes::resized(&of.shape, axis, len)));
        sort_by_key(&mut slices, |(_, range, _)| range.start);
        // Each has its axis, how far it has come, and its parts.
        let mut rows: Vec<(usize, usize, Vec<Value<'g>>)> = Vec::new();
        for (axis, range, gradient) in slices {
            let row = rows.iter().position(|row| row.0 == axis && row.1 <= range.start).unwrap_or(rows.len());
            rows.extend((row == rows.len()).then(|| (axis, 0, Vec::new())));
            let (_, end, parts) = &mut rows[row];
            parts.extend(gap(axis, range.start - std::mem::replace(end, range.end)).into_iter().chain([gradient]));
        }
        let joined = rows.into_iter().map(|(axis, end, mut parts)| {
            parts.extend(gap(axis, of.shape[axis] - end));
            if let [only] = parts[..] { only } else { self.g.concat(axis as isize, parts) }
        });
        whole.into_iter().chain(joined).reduce(|a, b| a + b)
    }

    /// A value of the forward pass as the rule of `reader` gets it, which is a copy if it is to be recomputed. Nodes run in
    /// their order, so the copy is made only then.
    fn forward_value(&mut self, value: ValueId, reader: NodeId) -> Value<'g> {
        let g = self.g;
        let layers = {
            let ranges = &g.annotations().recomputed;
            ranges.get(ranges.partition_point(|own| own.end <= reader)).filter(|own| own.contains(&reader)).cloned()
        };
        let is_due = |tape: &Self, node: NodeId| {
            let is_recomputed = tape.is_norm(node) || layers.as_ref().is_some_and(|own| own.contains(&node));
            is_recomputed && !tape.copies.contains_key(&node) && !g.program().nodes[node].inputs.is_empty()
        };
        let copy_of =
            |tape: &Self, own: ValueId| ValueId { node: *tape.copies.get(&own.node).unwrap_or(&own.node), ..own };
        let mut waiting = vec![value.node];
        while let Some(id) = waiting.pop() {
            if !is_due(self, id) {
                continue;
            }
            let mut node = g.program().nodes[id].clone();
            let lacking = Vec::from_iter(node.inputs.iter().map(|own| own.node).filter(|&own| is_due(self, own)));
            if !lacking.is_empty() {
                waiting.extend([id].into_iter().chain(lacking.into_iter().rev()));
                continue;
            }
            node.inputs.iter_mut().for_each(|input| *input = copy_of(self, *input));
            let (copy, rule) = (g.program().nodes.len(), g.annotations().rules.get(&id).cloned());
            g.program_mut().nodes.push(node);
            g.annotations_mut().rules.extend(rule.map(|rule| (copy, rule)));
            g.annotations_mut().originals.insert(copy, id);
            self.copies.insert(id, copy);
        }
        g.value(copy_of(self, value))
    }
}
