//! Reorders a program so that each output is complete as early as it can be.

use super::{Graph, Op, Program};
use crate::error::Result;

impl Graph {
    /// The same graph, where the views, maps and joins that only lead to outputs come straight after what they read.
    pub(crate) fn hastened(self) -> Result<Self> {
        let mut program = self.finish()?;
        let order = program.hastened_order();
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &id)| places[id] = place);
        program.nodes = order.iter().map(|&id| program.nodes[id].clone()).collect();
        let results = program
            .outputs
            .iter_mut()
            .map(|own| &mut own.1)
            .chain(program.assignments.iter_mut().map(|own| &mut own.1));
        program
            .nodes
            .iter_mut()
            .flat_map(|node| &mut node.inputs)
            .chain(results)
            .for_each(|own| own.node = places[own.node]);
        Ok(Self::continuing(program))
    }
}

impl Program {
    fn hastened_order(&self) -> Vec<usize> {
        let is_light = |op: &Op| {
            matches!(op, Op::View(_) | Op::Elementwise(_) | Op::Number(_) | Op::Concat(_) | Op::Input(_) | Op::State(_))
        };
        let mut stays = Vec::from_iter(self.nodes.iter().map(|node| !is_light(&node.op)));
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if stays[id] {
                node.inputs.iter().for_each(|input| stays[input.node] = true);
            }
        }
        let mut after = Vec::<usize>::new();
        for (id, node) in self.nodes.iter().enumerate() {
            after.push(if stays[id] { id } else { node.inputs.iter().map(|own| after[own.node]).max().unwrap_or(0) });
        }
        let mut order = Vec::from_iter(0..self.nodes.len());
        order.sort_by_key(|&id| after[id]);
        order
    }
}
