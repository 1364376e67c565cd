//! A model's own functions, and how large it is once they are inlined.

use std::collections::HashMap;

use crate::io::onnx::fault::Outcome;
use crate::io::onnx::limits::{MOST_INLINED_BYTES, at_most, check_nodes};
use crate::io::onnx::{operators, proto};

/// Each one's number, by its domain, name and overload.
pub(super) struct Functions<'m> {
    all: &'m [proto::Function],
    numbers: HashMap<(&'m str, &'m str, &'m str), usize>,
}

/// Nodes, and bytes of functions.
type Size = [usize; 2];

impl<'m> Functions<'m> {
    /// A built-in operator comes before a function of its name.
    pub fn of(model: &'m proto::Model) -> Self {
        let needed = model.functions.iter().zip(0..).filter(|(f, _)| operators::named(&f.domain, &f.name).1.is_none());
        let numbers = needed.map(|(f, number)| ((&*f.domain, &*f.name, &*f.overload), number)).collect();
        Self { all: &model.functions, numbers }
    }

    pub fn called_by(&self, node: &proto::Node) -> Option<&'m proto::Function> {
        Some(&self.all[self.number(node)?])
    }

    fn number(&self, node: &proto::Node) -> Option<usize> {
        self.numbers.get(&(&*node.domain, &*node.operator, &*node.overload)).copied()
    }

    /// A few functions that each call the next twice make billions of nodes. `bytes` has each function's own.
    pub fn check_size(&self, graph: &proto::Graph, bytes: &[usize]) -> Outcome<()> {
        self.size(&graph.nodes, 0, bytes, &mut vec![None; self.all.len()]).map(drop)
    }

    fn size(&self, nodes: &[proto::Node], depth: usize, bytes: &[usize], known: &mut [Option<Size>]) -> Outcome<Size> {
        let mut total = [nodes.len(), 0];
        let mut add = |[nodes, bytes]: Size| {
            total = [total[0] + nodes, total[1].saturating_add(bytes)];
            check_nodes(total[0], depth)?;
            at_most(total[1], MOST_INLINED_BYTES, "bytes of inlined functions")
        };
        add([0, 0])?;
        for node in nodes {
            for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref()) {
                add(self.size(&graph.nodes, depth + 1, bytes, known)?)?;
            }
            if let Some(number) = self.number(node) {
                let size =
                    known[number].map_or_else(|| self.size(&self.all[number].nodes, depth + 1, bytes, known), Ok)?;
                known[number] = Some(size);
                add([size[0], size[1].saturating_add(bytes[number])])?;
            }
        }
        Ok(total)
    }
}
